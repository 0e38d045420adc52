// What lies over a page: messages, the image viewer, the class picker and the list of shortcuts.

let toastTimer;

function toast(message, ...more) {
  const node = document.getElementById("toast");
  fill(node, message && [html("span", {}, message), more]);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(node), 4000);
}

// A failure stays on the page until it is dismissed. A dialog would hide it, so those are closed.
function alertOf(message, retry) {
  closeDialogs();
  const node = html(
    "div.alert",
    {},
    icon("warning"),
    html("p", {}, message),
    retry &&
      button("Try again", () => {
        node.remove();
        retry();
      }),
    button("Dismiss", () => node.remove(), { sign: "close", look: "quiet" }),
  );
  return document.getElementById("alerts").appendChild(node);
}

function dialog(look, label, ...children) {
  const node = html(
    `dialog.${look}`,
    {
      "aria-label": label,
      onclose: () => node.remove(),
      onmousedown: (event) => event.target === node && node.close(),
    },
    html("div.sheet", {}, children),
  );
  document.body.appendChild(node).showModal();
  return node;
}

const closeDialogs = () => document.querySelectorAll("dialog").forEach((node) => node.close());

function moreLikeThis(position) {
  return (
    live &&
    button(
      "More like this",
      () => {
        closeDialogs();
        location.hash = address("similar", { image: position, scene: about.scene });
      },
      { key: "M", look: "quiet" },
    )
  );
}

// Show one of some images as large as the window allows. The arrows go through the others.
function view(positions, first, { prediction, accept } = {}) {
  document.querySelector("dialog.viewer")?.close();
  const body = html("div.viewed"),
    show = slot(body);
  let place = positions.indexOf(first);

  function go(step) {
    place = Math.min(Math.max(place + step, 0), positions.length - 1);
    const position = positions[place];
    const make = () => layout(position);
    show(
      cards.has(position) ? make : () => loadCards(positions.slice(place, place + 60)).then(make),
    ).then(() => node.focus());
    preload(positions.slice(place + 1, place + 3), "originals");
  }

  function layout(position) {
    const context = html("div.context");
    load("context", { image: position }).then(
      (found) => fill(context, comparison(found, cards.get(position))),
      () => {},
    );
    const stage = html(
      "div.stage",
      { onclick: () => stage.classList.toggle("whole") },
      picture(position),
    );
    const title = painted(html("div.title"), position, (card) => [
      html("h2", {}, nameOf(card.label)),
      remark(card),
      prediction
        ? html("span.caption", {}, prediction(card, position))
        : card.predicted &&
          card.predicted !== card.label &&
          !card.suggested &&
          html("span.soft", {}, `predicted as ${nameOf(card.predicted)}`),
    ]);
    const { suggested } = cards.get(position);
    const proposed =
      accept ??
      (suggested && { label: `Relabel as ${nameOf(suggested)}`, labelOf: () => suggested });
    return [
      stage,
      html("div.side", {}, title, facts(cards.get(position)), context),
      html(
        "footer.bar",
        {},
        html(
          "div.group",
          {},
          button("Previous", () => go(-1), { key: "ArrowLeft", sign: "left", repeats: true }),
          button("Next", () => go(1), { key: "ArrowRight", sign: "right", repeats: true }),
          html("span.count", {}, `${number(place + 1)} of ${number(positions.length)}`),
          moreLikeThis(position),
        ),
        live &&
          html(
            "div.group.actions",
            {},
            imageActions(
              () => [position],
              () => go(1),
              proposed,
            ),
          ),
      ),
    ];
  }

  const node = dialog(
    "viewer",
    "Image",
    body,
    button("Close", () => node.close(), { sign: "close", look: "closer" }),
  );
  node.tabIndex = -1;
  go(0);
}

// Ask for a class, or the name of a new one. The `likely` names come first.
function pickClass({ title, note, likely = [], except }, picked) {
  const known = new Set(about.classes);
  const names = [...new Set([...likely, ...about.classes])].filter(
    (name) => name && name !== except,
  );
  const input = html("input", {
    type: "text",
    maxlength: 255,
    placeholder: "Type a class, or a new name",
    role: "combobox",
    "aria-label": title,
    "aria-controls": "picker",
    "aria-expanded": true,
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: false,
  });
  const list = html("div.choices", { id: "picker", role: "listbox" });
  let found, place;

  function pick(name) {
    node.close();
    picked(name);
  }

  function mark(next) {
    place = next;
    [...list.children].forEach((option, at) => option.setAttribute("aria-selected", at === place));
    input.setAttribute("aria-activedescendant", `pick-${place}`);
    list.children[place]?.scrollIntoView({ block: "nearest" });
  }

  function filter() {
    const typed = input.value.trim(),
      wanted = plain(typed);
    const rank = (name) =>
      Math.min(
        ...[plain(name), plain(nameOf(name))].map((text) =>
          text === wanted ? 0 : text.startsWith(wanted) ? 1 : text.includes(wanted) ? 2 : 3,
        ),
      );
    const matches = names
      .map((name) => [rank(name), name])
      .filter(([rank]) => rank < 3)
      .sort(([a], [b]) => a - b)
      .map(([, name]) => name);
    found = matches.slice(0, 100);
    if (typed && typed !== except && !found.includes(typed)) found.push(typed);
    fill(
      list,
      found.map((name, at) =>
        html(
          "div.choice",
          { id: `pick-${at}`, role: "option", onclick: () => pick(name) },
          html("span.name", {}, nameOf(name)),
          nameOf(name) !== name && html("small", {}, name),
          !known.has(name) && badge("New class", "relabelled"),
        ),
      ),
      matches.length > 100 &&
        html("p.soft.none", {}, `Type to search all ${number(matches.length)} classes.`),
    );
    mark(0);
  }

  input.oninput = filter;
  input.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing || !found.length) return;
    if (step) mark((place + step + found.length) % found.length);
    else if (event.key === "Enter") pick(found[place]);
    else return;
    event.preventDefault();
  };
  const node = dialog(
    "picker",
    title,
    html("h2", {}, title),
    note && html("p.soft", {}, note),
    input,
    list,
  );
  filter();
}

const SHORTCUTS = [
  ["A", "Accept what typica proposes"],
  ["K", "Keep: the finding is wrong"],
  ["D", "Drop"],
  ["C", "Choose another class"],
  ["U", "Undo the decision at hand, or else the last one"],
  ["← →", "Go to the previous or the next"],
  ["1 – 9", "Choose the copy to keep"],
  ["E", "Enlarge the image"],
  ["M", "Show more like this"],
  ["G", "Switch between one at a time and the grid"],
  ["Space", "Select in a grid, with Shift and the arrows for a range"],
  ["S", "Select all"],
  ["/", "Search"],
];

function showShortcuts() {
  dialog(
    "picker",
    "Shortcuts",
    html("h2", {}, "Shortcuts"),
    html(
      "dl.shortcuts",
      {},
      SHORTCUTS.map(([key, meaning]) => [
        html("dt", {}, html("kbd", {}, key)),
        html("dd", {}, meaning),
      ]),
    ),
  );
}
