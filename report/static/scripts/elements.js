// Building blocks. Users' text enters the page as text nodes and attribute values, never as markup.
"use strict";

// `tag` may have classes, as in "p.soft". An attribute that begins with "on" is a listener.
const maker =
  (namespace) =>
  (tag, attributes = {}, ...children) => {
    const [name, ...classes] = tag.split(".");
    const node = document.createElementNS(`http://www.w3.org/${namespace}`, name);
    node.classList.add(...classes.filter(Boolean));
    for (const [key, value] of Object.entries(attributes)) {
      if (value === undefined || value === null) continue;
      if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
      else node.setAttribute(key, value);
    }
    return fill(node, children);
  };
const html = maker("1999/xhtml");
const svg = maker("2000/svg");

function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return node;
}

const number = (value) => value.toLocaleString("en");
const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;
const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;
const sum = (values) => values.reduce((total, value) => total + value, 0);
const when = (time) =>
  new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });

function fileSize(bytes) {
  if (bytes < 1000) return counted(bytes, "byte");
  return bytes < 1e6 ? `${(bytes / 1e3).toFixed(1)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

// What a search compares: no case, accents, spaces, hyphens or underscores.
const plain = (text) =>
  text
    .normalize("NFKD")
    .toLowerCase()
    .replace(/[\u0300-\u036f\s\p{Pd}_]/gu, "");

const ICONS = {
  overview: "M3 3h7v9H3zM14 3h7v5h-7zM14 12h7v9h-7zM3 16h7v5H3z",
  label: "M3 3h8l10 10-8 8L3 11zM7.5 7.5h.01",
  stray: "M12 3a9 9 0 1 0 .01 0M9.5 9.5a2.5 2.5 0 1 1 3.5 2.3c-.7.4-1 .9-1 1.7M12 17h.01",
  copies: "M9 9h12v12H9zM5 15H3V3h12v2",
  leak: "M3 8h15l-4-4M21 16H6l4 4",
  image: "M3 4h18v16H3zM3 17l5-5 4 4 3-3 6 5M15.5 8.5h.01",
  split: "M12 21v-8L5 5M12 13l7-8M5 10V5h5M19 10V5h-5",
  overlap: "M9 6a6 6 0 1 0 .01 0M15 6a6 6 0 1 0 .01 0",
  classes: "M3 5h6l2 3h10v12H3z",
  map: "M3 6l6-2 6 2 6-2v14l-6 2-6-2-6 2zM9 4v14M15 6v14",
  new: "M12 3a9 9 0 1 0 .01 0M12 8v8M8 12h8",
  unseen: "M12 3l2.4 6.6L21 12l-6.6 2.4L12 21l-2.4-6.6L3 12l6.6-2.4z",
  search: "M10.5 3.5a7 7 0 1 0 .01 0M16 16l5 5",
  check: "M4 12.5l5 5L20 6.5",
  clock: "M12 3a9 9 0 1 0 .01 0M12 7v5l3.5 2",
  warning: "M12 3.5l9.5 17h-19zM12 10v4.5M12 17.5h.01",
  update: "M20 12a8 8 0 1 1-2.5-5.8L20 8.5M20 3.5v5h-5",
  close: "M6 6l12 12M18 6L6 18",
  left: "M15 5l-7 7 7 7",
  right: "M9 5l7 7-7 7",
  menu: "M4 6h16M4 12h16M4 18h16",
};
const icon = (name) =>
  svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": true }, svg("path", { d: ICONS[name] }));

// A key presses the button that names it, so a shortcut can do nothing that a visible button cannot.
function button(label, run, { key, look = "", sign, repeats } = {}) {
  const attributes = {
    type: "button",
    onclick: run,
    "aria-keyshortcuts": key,
    "data-repeats": repeats,
  };
  if (sign)
    return html(
      `button.button.square.${look}`,
      { ...attributes, "aria-label": label, title: label },
      icon(sign),
    );
  return html(
    `button.button.${look}`,
    attributes,
    html("span", {}, label),
    key && html("kbd", { "aria-hidden": true }, key),
  );
}

const address = (page, settings = {}) =>
  `#${page}?${new URLSearchParams(settings)}`.replace(/\?$/, "");
const link = (label, page, settings) => html("a", { href: address(page, settings) }, label);

let drawnAddress = "";

// Keep a page's choices in its address, so that a reload or a bookmark finds them again.
function remember(settings) {
  if (location.hash !== drawnAddress) return; // Another page has been asked for meanwhile.
  const { page, settings: before } = route();
  history.replaceState(null, "", address(page, { ...before, ...settings }));
  drawnAddress = location.hash;
}

function route() {
  const [page, ...query] = location.hash.slice(1).split("?");
  return {
    page: page || "overview",
    settings: Object.fromEntries(new URLSearchParams(query.join("?"))),
  };
}

const heading = (title, note, ...tools) =>
  html(
    "header.heading",
    {},
    html("div", {}, html("h1", {}, title), note && html("p.soft", {}, note)),
    html("div.tools", {}, tools),
  );
const subheading = (title, note) =>
  html("h3", {}, title, note && [" ", html("span.soft", {}, note)]);
const blank = (sign, title, ...more) =>
  html(
    "div.blank",
    {},
    icon(sign),
    html("h2", {}, title),
    more.map((part) => (typeof part === "string" ? html("p.soft", {}, part) : part)),
  );
const badge = (text, look = "") => html(`span.badge.${look}`, {}, text);
const code = (text) => html("code", {}, text);

// One of a few choices, each given as [value, label, count].
function tabs(label, choices, chosen, choose) {
  const node = html(
    "div.tabs",
    { role: "group", "aria-label": label },
    choices.map(([value, text, count]) =>
      html(
        "button",
        {
          type: "button",
          "aria-pressed": value === chosen,
          onclick: (event) => {
            for (const tab of node.children)
              tab.setAttribute("aria-pressed", tab === event.currentTarget);
            choose(value);
          },
        },
        text,
        count !== undefined && html("small", {}, number(count)),
      ),
    ),
  );
  return node;
}

// The first column holds names, which may wrap. The others hold figures, which never do.
const table = (header, rows) =>
  html(
    "div.scroll",
    { tabindex: 0 },
    html(
      "table.figures",
      {},
      html(
        "tr",
        {},
        header.map((cell) => html("th", {}, cell)),
      ),
      rows.map((row) =>
        html(
          "tr",
          {},
          row.map((cell) => html("td", {}, cell)),
        ),
      ),
    ),
  );

// Returns a function that shows in `node` what is being made, unless something later has replaced it.
function slot(node) {
  let latest = 0;
  return async (make) => {
    const own = ++latest;
    node.inert = true;
    const made = await Promise.resolve().then(make).catch(failure);
    if (own === latest) fill(node, made).inert = false;
    return own === latest;
  };
}

function failure(error) {
  if (error instanceof NotInReport)
    return blank(
      "image",
      "This is not in the report",
      "The report is kept small. The command typica review shows everything.",
    );
  return blank("warning", "This could not be shown", error.message, button("Try again", draw));
}

// A mark at the end of a list, which calls `more` whenever it comes near, until that returns false.
function endless(more) {
  const mark = html("div.more");
  const observer = new IntersectionObserver(
    async (entries) => {
      if (!entries.at(-1).isIntersecting) return;
      observer.unobserve(mark);
      try {
        if (await more()) observer.observe(mark);
      } catch (error) {
        fill(
          mark,
          button(`The rest could not be loaded: ${error.message} Try again`, () =>
            observer.observe(fill(mark)),
          ),
        );
      }
    },
    { rootMargin: "600px", scrollMargin: "600px" },
  );
  observer.observe(mark);
  return mark;
}

// A searchable list beside the details of its chosen item. However long it is, it is one tab stop.
// `texts` gives what a search looks in, `row` an item's cells, and `detail` its side of the page.
function browser({ items, chosen, noun, texts, row, detail, tools, note }) {
  const list = html("div.choices", { role: "listbox", tabindex: 0, "aria-label": noun });
  const side = html("section.detail");
  const search = html("input", {
    type: "search",
    placeholder: `Find ${noun}`,
    "aria-label": `Find ${noun}`,
    "data-search": "",
  });
  const show = slot(side);
  let found, options;

  function extend(count = 200) {
    const more = found
      .slice(options.length, options.length + count)
      .map((item) =>
        html("div.choice", { role: "option", onclick: () => choose(item) }, row(item)),
      );
    for (const option of more) {
      option.id = `choice-${options.push(option)}`;
      list.lastChild.before(option);
    }
    return options.length < found.length;
  }

  function mark() {
    const place = found.indexOf(chosen);
    extend(Math.max(place + 20 - options.length, 0));
    list.querySelector("[aria-selected]")?.removeAttribute("aria-selected");
    const option = options[place];
    if (!option) return;
    option.setAttribute("aria-selected", true);
    list.setAttribute("aria-activedescendant", option.id);
    const { offsetTop: top, offsetHeight: height } = option;
    list.scrollTop = Math.min(Math.max(list.scrollTop, top + height - list.clientHeight), top);
  }

  function choose(item) {
    chosen = item;
    mark();
    show(() => detail(item));
  }

  function filter() {
    const wanted = plain(search.value);
    found = items.filter((item) => texts(item).some((text) => plain(text).includes(wanted)));
    options = [];
    fill(
      list,
      found.length
        ? endless(() => extend())
        : html("p.soft.none", {}, `Nothing matches “${search.value.trim()}”.`),
    );
    extend();
    if (found.includes(chosen)) mark();
    else if (found.length) choose(found[0]);
  }

  list.onkeydown = search.onkeydown = (event) => {
    const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10 };
    const step = (event.target === list ? { ...steps, Home: -Infinity, End: Infinity } : steps)[
      event.key
    ];
    if (!step || !found.length) return;
    event.preventDefault();
    choose(found[Math.min(Math.max(found.indexOf(chosen) + step, 0), found.length - 1)]);
  };
  search.oninput = filter;
  chosen ??= items[0];
  filter();
  show(() => detail(chosen));
  requestAnimationFrame(mark);
  const node = html(
    "div.browser",
    {},
    html(
      "aside",
      {},
      html("div.finder", {}, search, tools),
      list,
      note && html("p.soft.none", {}, note),
    ),
    side,
  );
  return Object.assign(node, { filter });
}
