// Images on the page: thumbnails, tiles, strips, the large picture, and grids that can be selected in.

const STATES = { dropped: "Dropped", relabelled: "Relabelled", kept: "Kept" };
const pathOf = (card) => `${card.split}/${card.path}`;

function thumbnailUrl(position) {
  if (live) return about.pictures && position !== undefined ? url(`thumbnails/${position}`) : null;
  return position in snapshot.thumbnails
    ? `data:image/jpeg;base64,${snapshot.thumbnails[position]}`
    : null;
}

// Where there is no picture, the path stands in for it.
function thumbnail(position, loading = "lazy") {
  const src = thumbnailUrl(position),
    path = cards.get(position)?.path ?? "";
  const missing = () => html("span.thumbnail.missing", {}, html("span", {}, path));
  return src
    ? html("img.thumbnail", {
        loading,
        src,
        alt: path,
        draggable: false,
        onerror: (event) => event.target.replaceWith(missing()),
      })
    : missing();
}

// Make `node` show an image's card, now and whenever that changes.
function painted(node, position, paint) {
  node.dataset.image = position;
  node.repaint = () => {
    node.dataset.state = cards.get(position).state ?? "";
    return fill(node, paint(cards.get(position)));
  };
  return node.repaint();
}

function remark(card) {
  if (card.state === "relabelled")
    return badge(card.was ? `was ${nameOf(card.was)}` : "Labelled", "relabelled");
  if (card.state) return badge(STATES[card.state], card.state);
  return (
    card.finding &&
    badge(
      card.suggested ? `${nameOf(card.suggested)}?` : KINDS[card.finding].one,
      `finding.${card.finding}`,
    )
  );
}

const byLabel = (card) => html("b", {}, nameOf(card.label));
const byTypicality = (card) =>
  card.typicality !== undefined && html("span.soft", {}, card.typicality.toFixed(2));

function tile(position, caption = byLabel, node = html("div.tile")) {
  const picture = html("span.frame", {}, thumbnail(position));
  return painted(node, position, (card) => [
    picture,
    html("span.caption", {}, caption(card, position), remark(card)),
  ]);
}

function strip(title, note, positions, caption) {
  const tiles = positions.map((position) =>
    tile(
      position,
      caption ?? (() => null),
      html("button.tile", {
        type: "button",
        "aria-label": pathOf(cards.get(position)),
        onclick: () => view(positions, position),
      }),
    ),
  );
  return (
    positions.length > 0 &&
    html(
      "section",
      {},
      subheading(title, note),
      html(`div.strip.${caption ? "" : "bare"}`, {}, tiles),
    )
  );
}

// The thumbnail at once, and the image from the source as soon as it has come.
function picture(position) {
  const card = cards.get(position),
    node = html("div.picture");
  if (card.width) node.style.setProperty("--side", `${Math.max(card.width, card.height)}px`);
  if (!live || !about.pictures) return fill(node, thumbnail(position, "eager"));
  const original = html("img", {
    src: url(`originals/${position}`),
    alt: card.path,
    draggable: false,
  });
  if (original.complete && original.naturalWidth) return fill(node, original);
  original.onload = () => fill(node, original);
  original.onerror = () => node.append(badge("Thumbnail: the source did not give this image"));
  return fill(node, thumbnail(position, "eager"));
}

// The browser forgets a preloaded picture unless something holds on to it.
const preloaded = [];

function preload(positions, folder = "thumbnails") {
  if (!live || !about.pictures) return;
  preloaded.push(
    ...positions.map((position) => html("img", { src: url(`${folder}/${position}`) })),
  );
  preloaded.splice(0, preloaded.length - 200);
}

function facts(card) {
  const parts = [
    card.width && `${card.width} × ${card.height} px`,
    card.bytes && fileSize(card.bytes),
    card.typicality !== undefined && `typicality ${card.typicality.toFixed(2)}`,
  ];
  return html(
    "div.facts",
    {},
    html("bdi.path", {}, pathOf(card)),
    html(
      "span.soft",
      {},
      parts.filter(Boolean).map((part) => html("span", {}, part)),
    ),
  );
}

// An image beside typical images of its classes and its nearest neighbours.
function comparison({ classes, typical, neighbours }, card) {
  const role = (name) =>
    name === (card.was ?? card.label)
      ? "its label"
      : name === card.label
        ? "its new label"
        : card.suggested === name
          ? "the likelier class"
          : "the nearest class";
  return [
    classes.map((name, place) =>
      strip(["Typical ", html("bdi", {}, nameOf(name))], role(name), typical[place]),
    ),
    strip("Nearest neighbours", "in train", neighbours, byLabel),
  ];
}

// A grid with one tab stop, in which the arrows move, Space selects, and Enter opens.
// `prepare` fetches what some `keys` need before `make` turns each into a tile.
function grid({ keys, prepare, make, open, changed }) {
  const tiles = [],
    selected = new Set();
  const list = html("div.grid", {
    role: "listbox",
    "aria-multiselectable": live,
    "aria-label": "Images",
  });
  let cursor = 0,
    anchor = 0,
    extending = null;

  const extend = () =>
    (extending ??= (async () => {
      const some = keys.slice(tiles.length, tiles.length + 60);
      await prepare(some);
      for (const key of some) {
        const place = tiles.length;
        const node = html("div.tile", {
          role: "option",
          tabindex: place === cursor ? 0 : -1,
          "aria-selected": selected.has(key),
          onclick: (event) => click(place, event),
          onfocus: () => moveTo(place),
        });
        tiles.push(list.appendChild(make(key, node)));
      }
      return tiles.length < keys.length;
    })().finally(() => (extending = null)));

  function moveTo(place) {
    tiles[cursor].tabIndex = -1;
    tiles[(cursor = place)].tabIndex = 0;
    changed();
  }

  function select(chosen, on) {
    for (const key of chosen) on ? selected.add(key) : selected.delete(key);
    tiles.forEach((node, place) => node.setAttribute("aria-selected", selected.has(keys[place])));
    list.classList.toggle("selecting", selected.size > 0);
    changed();
  }

  const range = (place) => keys.slice(Math.min(anchor, place), Math.max(anchor, place) + 1);
  const toggle = (place) => select([keys[(anchor = place)]], !selected.has(keys[place]));

  function click(place, event) {
    const box = tiles[place].getBoundingClientRect(),
      onTick = Math.max(event.clientX - box.left, event.clientY - box.top) < 38;
    if (live && event.shiftKey) select(range(place), true);
    else if (live && (onTick || selected.size || event.ctrlKey || event.metaKey)) toggle(place);
    else open(keys[(anchor = place)]);
  }

  list.onkeydown = (event) => {
    const columns = getComputedStyle(list).gridTemplateColumns.split(" ").length;
    const step = {
      ArrowLeft: -1,
      ArrowRight: 1,
      ArrowUp: -columns,
      ArrowDown: columns,
      Home: -Infinity,
      End: Infinity,
    }[event.key];
    if (step) {
      tiles[Math.min(Math.max(cursor + step, 0), tiles.length - 1)].focus();
      if (live && event.shiftKey) select(range(cursor), true);
      else anchor = cursor;
    } else if (event.key === " " && live) toggle(cursor);
    else if (event.key === "Enter") open(keys[cursor]);
    else return;
    event.preventDefault();
  };

  const focused = () => list.contains(document.activeElement);
  list.addEventListener("focusout", () => setTimeout(changed));
  return {
    node: html("div", {}, list, endless(extend)),
    ready: extend(),
    selected,
    select,
    // What an action is about: the selection, or else the tile that has the focus.
    targets: () =>
      selected.size ? keys.filter((key) => selected.has(key)) : focused() ? [keys[cursor]] : [],
    acted() {
      if (selected.size) select([...selected], false);
      else if (focused()) tiles[cursor + 1]?.focus();
    },
    focus: () => tiles[cursor]?.focus({ preventScroll: true }),
  };
}

// The bar of buttons under a grid. `all` gives what "Select all" selects.
function selectionBar(board, all, actions) {
  const count = html("span.count"),
    clear = button("Clear", () => board.select([...board.selected], false), {
      key: "Escape",
      look: "quiet",
    });
  clear.querySelector("kbd").textContent = "Esc";
  const everything = button("Select all", () => board.select(all(), true), {
    key: "S",
    look: "quiet",
  });
  // Pressing a button must not take the focus from the tile that it is about.
  const node = html(
    "footer.bar",
    { onmousedown: (event) => event.preventDefault() },
    html("div.group", {}, count, everything, clear),
    html("div.group.actions", {}, actions),
  );
  node.refresh = () => {
    const { size } = board.selected,
      none = !board.targets().length;
    count.textContent = size ? `${number(size)} selected` : "";
    [everything.hidden, clear.hidden] = [size > 0, !size];
    for (const action of actions)
      if (action && action.getAttribute("aria-keyshortcuts") !== "U") action.disabled = none;
  };
  node.refresh();
  return node;
}

// Keep, drop, relabel and undo for the images that `targets` gives. `accept` is a page's own
// action, as { label, labelOf }, which gives each image the label that the page proposes.
function imageActions(targets, acted, accept) {
  const act = (decision, verb, labelOf = () => "", positions = targets()) => {
    const images = positions.map((position) => [position, decision, labelOf(position), ""]);
    const labels = new Set(images.map(([, , label]) => label)),
      [label] = labels;
    decide({
      images,
      message: `${verb} ${counted(images.length, "image")}${label && labels.size === 1 ? ` as ${nameOf(label)}` : ""}`,
    });
    acted();
  };
  const relabel = (positions = targets()) =>
    pickClass({ title: `Choose the class of ${counted(positions.length, "image")}` }, (label) =>
      act("relabel", "Labelled", () => label, positions),
    );
  const restore = () => {
    const decided = targets().filter(
      (position) => !cards.has(position) || cards.get(position).state,
    );
    decided.length ? act("undo", "Took back the decisions on", undefined, decided) : undo();
  };
  return [
    accept &&
      button(accept.label, () => act("relabel", "Labelled", accept.labelOf), {
        key: "A",
        look: "primary",
      }),
    button("Keep", () => act("keep", "Kept"), { key: "K" }),
    button("Drop", () => act("drop", "Dropped"), { key: "D" }),
    button("Class…", () => relabel(), { key: "C" }),
    button("Undo", restore, { key: "U" }),
  ];
}

// A whole list of images. A `prediction` is a caption that takes the place of the head's own.
async function gallery(
  { total, images },
  { prediction, caption = prediction, accept, empty = "There are no images here." } = {},
) {
  if (!total) return blank("image", empty);
  let bar;
  const board = grid({
    keys: images,
    prepare: loadCards,
    make: (position, node) => tile(position, caption, node),
    open: (position) => view(images, position, { prediction, accept }),
    changed: () => bar?.refresh(),
  });
  await board.ready;
  if (live)
    bar = selectionBar(board, () => images, imageActions(board.targets, board.acted, accept));
  return html("div.gallery", {}, board.node, listEnd(images.length, total, "image"), bar);
}

const listEnd = (shown, total, ...nouns) =>
  html(
    "p.soft.end",
    {},
    shown < total
      ? [
          `The report holds ${number(shown)} of these ${counted(total, ...nouns)}. `,
          code("typica review"),
          " shows them all.",
        ]
      : `${counted(total, ...nouns)} in all.`,
  );
