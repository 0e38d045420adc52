// The frame around the pages: the sidebar, the addresses and the keys.

const PAGES = {
  overview: overviewPage,
  queue: queuePage,
  part: partPage,
  classes: classesPage,
  confusions: confusionsPage,
  map: mapPage,
  similar: similarPage,
  search: searchPage,
  batch: batchPage,
  unseen: unseenPage,
  decisions: decisionsPage,
  changes: changesPage,
  failures: failuresPage,
};

const main = document.querySelector("main"),
  sidebar = document.getElementById("sidebar"),
  showPage = slot(main);
const statusLine = html("div.status"),
  links = html("div.links", { onclick: () => sidebar.classList.remove("open") });
const searchBox = html("input", {
  type: "search",
  placeholder: "Search images",
  "aria-label": "Search images",
  maxlength: 300,
  "data-search": "",
  onkeydown(event) {
    if (event.key !== "Enter" || event.isComposing) return;
    sidebar.classList.remove("open");
    searchBox.blur();
    location.hash = address("search", { text: searchBox.value });
  },
});
let currentPage = html("div"),
  keysFrom = 0;

async function draw() {
  drawnAddress = location.hash;
  const { page, settings } = route();
  drawSidebar();
  searchBox.value = (page === "search" && settings.text) || "";
  const shown = await showPage(async () => {
    await saving;
    if (settings.scene && settings.scene !== about.scene) {
      return blank(
        "update",
        "The results have been updated",
        "This address is about an image of the earlier results.",
        link("Go to the overview", "overview"),
      );
    }
    return Object.hasOwn(PAGES, page)
      ? PAGES[page](settings)
      : blank("warning", "There is no such page");
  });
  if (!shown) return;
  currentPage = main.firstChild;
  document.title = [
    main.querySelector("h1")?.textContent,
    page !== "overview" && about.store,
    "typica",
  ]
    .filter(Boolean)
    .join(" · ");
  currentPage.shown?.();
}

function drawSidebar() {
  const { page, settings } = route();
  const entry = (title, sign, target, count, kind) =>
    html(
      "a",
      {
        href: address(target, kind && { kind }),
        "aria-current": page === target && kind === settings.kind ? "page" : null,
      },
      icon(sign),
      html("span", {}, title),
      count !== undefined && html("small", {}, count ? number(count) : icon("check")),
    );
  const queues = Object.entries(KINDS).filter(
    ([kind]) => about.counts[kind] || about.found?.[kind],
  );
  const focused =
    sidebar.contains(document.activeElement) && document.activeElement.getAttribute("href");
  const { scrollTop } = links;
  fill(
    links,
    entry("Overview", "overview", "overview"),
    queues.length > 0 && html("h4", {}, "Findings"),
    queues.map(([kind, { title, sign }]) => entry(title, sign, "queue", about.counts[kind], kind)),
    html("h4", {}, "Explore"),
    entry("Classes", "classes", "classes", about.classes.length || undefined),
    entry("Confusions", "leak", "confusions"),
    entry("Map", "map", "map"),
    about.unlabelled.length > 0 && entry("New images", "new", "batch"),
    about.zeroshot && entry("Zero-shot", "unseen", "unseen"),
    html("h4", {}, "History"),
    entry("Decisions", "check", "decisions"),
    entry("Changes", "clock", "changes"),
    about.failed > 0 && entry("Failed files", "warning", "failures", about.failed),
  );
  links.scrollTop = scrollTop;
  [...links.children].find((node) => focused && node.getAttribute("href") === focused)?.focus();
  drawStatus();
}

function drawStatus() {
  const updating = jobs.update?.running,
    state = JSON.stringify([updating, unsaved.size > 0, about.pending > 0]);
  if (statusLine.dataset.shows === state) return;
  statusLine.dataset.shows = state;
  if (!live)
    return fill(
      statusLine,
      html(
        "p.soft",
        {},
        "This report is read-only. To decide on the findings, run ",
        code("typica review"),
        ".",
      ),
    );
  const update = button(updating ? "Updating…" : "Update results", () => startJob("update"), {
    look: about.pending && !updating ? "accent" : "",
  });
  update.prepend(icon("update"));
  update.disabled = updating;
  update.classList.toggle("busy", Boolean(updating));
  fill(
    statusLine,
    html(
      "p.soft",
      {},
      unsaved.size
        ? "Saving…"
        : about.pending
          ? "Saved, but not in the results yet."
          : "The results are up to date.",
    ),
    update,
    button("Shortcuts", showShortcuts, { key: "?", look: "quiet.keys" }),
  );
}

// Nothing that knows the old positions may outlast the old scene.
async function enterScene() {
  closeDialogs();
  toast();
  await showPage(() => saving.then(() => null));
  const next = await load("about");
  if (live) cards.clear();
  [about, readableNames, done.length] = [next, new Map(next.names), 0];
  contexts.clear();
  fill(
    sidebar,
    html(
      "div.brand",
      {},
      html("b", {}, "typica"),
      html("span.soft", {}, about.store),
      button("Menu", () => sidebar.classList.toggle("open"), { sign: "menu", look: "quiet.menu" }),
    ),
    live && about.pictures && html("div.search", {}, icon("search"), searchBox),
    links,
    statusLine,
  );
  await draw();
  // A key that was meant for the question that has just vanished must not answer its successor.
  if (jobs.update) keysFrom = performance.now() + 600;
}

document.addEventListener("keydown", (event) => {
  const { target, ctrlKey, metaKey, altKey } = event,
    scope = [...document.querySelectorAll("dialog[open]")].at(-1) ?? document;
  // A keyboard with other letters still has these keys.
  const key = (
    /^[ -~]+$/.test(event.key) ? event.key : event.code.replace(/^Key/, "")
  ).toUpperCase();
  if (
    event.defaultPrevented ||
    altKey ||
    target.matches("input, select") ||
    performance.now() < keysFrom
  )
    return;
  if (ctrlKey || metaKey)
    return void (live && key === "Z" && !event.shiftKey && !event.repeat && undo());
  const pressed =
    key === "/"
      ? [...scope.querySelectorAll("[data-search]")].at(-1)
      : [...scope.querySelectorAll("[aria-keyshortcuts]")].find(
          (node) =>
            node.getAttribute("aria-keyshortcuts").toUpperCase() === key &&
            !node.disabled &&
            !node.closest("[hidden], [inert]"),
        );
  if (!pressed) return;
  event.preventDefault();
  if (key === "/") pressed.focus();
  else if (!event.repeat || pressed.dataset.repeats) pressed.click();
});

addEventListener("hashchange", () => {
  closeDialogs();
  draw().then(() => scrollTo(0, 0));
});
addEventListener("beforeunload", (event) => unsaved.size && event.preventDefault());

enterScene()
  .catch((error) => fill(main, failure(error)))
  .then(() => {
    if (live) setInterval(() => document.hidden || follow(), 1500);
  });
