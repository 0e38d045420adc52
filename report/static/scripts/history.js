// The overview, and what has happened to the collection: decisions, changes and failed files.

async function overviewPage() {
  const { splits, worst } = await load("overview");
  const total = (key) => sum(splits.map((split) => split[key])),
    open = sum(Object.values(about.counts));
  const figure = (value, meaning, ...page) =>
    html(
      "a.figure",
      { href: address(...page) },
      html("b", {}, value),
      html("span.soft", {}, meaning),
    );
  const rated = about.classes.length > 1 && total("known") > 0;
  const queues = Object.entries(KINDS)
    .filter(([kind]) => about.counts[kind])
    .map(([kind, { title, meaning, sign }]) =>
      html(
        "a.entry",
        { href: address("queue", { kind }) },
        html(
          "div.title",
          {},
          icon(sign),
          html("h3", {}, title),
          html("b", {}, number(about.counts[kind])),
        ),
        html("p.soft", {}, meaning),
        about.pictures &&
          html(
            "div.peeks",
            {},
            worst[kind].map((image) => thumbnail(image)),
          ),
      ),
    );
  return html(
    "div.page",
    {},
    heading(
      about.store,
      `Commit ${about.commit} of ${when(about.time)}, with the model ${about.model}.`,
    ),
    html(
      "div.headline",
      {},
      figure(
        number(total("images")),
        splits.length > 1 ? `images in ${splits.length} splits` : "images",
        "map",
      ),
      figure(
        number(about.classes.length),
        about.classes.length === 1 ? "class" : "classes",
        "classes",
      ),
      rated &&
        figure(
          percent(total("recognised") / total("known"), 1),
          "recognised as labelled",
          "confusions",
        ),
      figure(number(open), open === 1 ? "open finding" : "open findings", "queue", {
        kind: Object.keys(KINDS).find((kind) => about.counts[kind]) ?? "wrong_label",
      }),
      about.dropped > 0 && figure(number(about.dropped), "dropped", "decisions"),
      about.failed > 0 &&
        figure(
          number(about.failed),
          about.failed === 1 ? "failed file" : "failed files",
          "failures",
        ),
    ),
    html(
      "section",
      {},
      html("h2", {}, "Findings"),
      !about.found &&
        html(
          "p.soft",
          {},
          "This commit was made before typica stored findings, so only its doubtful labels are here. Repeat its ",
          code("typica run"),
          " to add the rest.",
        ),
      about.classes.length === 1 &&
        html(
          "p.soft",
          {},
          "With one class, no label can be told from another. Look at its least typical images instead.",
        ),
      !about.classes.length &&
        html("p.soft", {}, "The collection has no labels, so it is described as one class."),
      queues.length ? html("div.entries", {}, queues) : blank("check", "No finding is open"),
    ),
    html(
      "section",
      {},
      html("h2", {}, "Splits"),
      table(
        ["Split", "Images", "Without a label", "Recognised", "With a finding"],
        splits.map((split) => [
          split.name,
          number(split.images),
          number(split.unlabelled),
          rated && split.known ? percent(split.recognised / split.known, 1) : "–",
          number(split.flagged),
        ]),
      ),
    ),
  );
}

function classDecision({ name, decision, label, kind, merges, time }, place, all) {
  const said =
    decision === "drop"
      ? ["Dropped ", named(name)]
      : decision === "relabel"
        ? [merges ? "Merged " : "Renamed ", named(name), merges ? " into " : " to ", named(label)]
        : [
            "Kept ",
            named(name),
            label && [" apart from ", named(label)],
            kind && !label && html("span.soft", {}, ` (${KINDS[kind].title.toLowerCase()})`),
          ];
  const several = all.filter((other) => other.name === name).length > 1;
  return html(
    "li",
    {},
    html("span.name", {}, said),
    html("small", {}, when(time)),
    live &&
      button(
        several ? "Undo all on this class" : "Undo",
        () =>
          decide({
            classes: [[name, "undo", "", ""]],
            redraws: true,
            message: `Took back the decisions on ${nameOf(name)}`,
          }),
        { look: "small" },
      ),
  );
}

async function decisionsPage({ tab }) {
  const { images, classes } = await load("decisions"),
    body = html("div.tab"),
    show = slot(body);
  const choices = [
    ...Object.entries(STATES).map(([state, text]) => [state, text, images[state].total]),
    ["classes", "Classes", classes.length],
  ];
  const [chosen] =
    choices.find(([value]) => value === tab) ?? choices.find(([, , count]) => count) ?? choices[0];
  const open = (value) => {
    remember({ tab: value });
    return show(() =>
      value !== "classes"
        ? gallery(images[value], { caption: bySplit, empty: `No image has been ${value}.` })
        : classes.length
          ? html("ul.rows", {}, classes.map(classDecision))
          : blank("classes", "Nothing has been decided about a whole class."),
    );
  };
  await open(chosen);
  return html(
    "div.page",
    {},
    heading(
      "Decisions",
      "All that are in force, the latest first. An image that was dropped with its class comes back only with the class.",
    ),
    html(
      "div.toolbar",
      {},
      tabs("Decision", choices, chosen, (value) => {
        remember({ tab: value });
        draw();
      }),
    ),
    body,
  );
}

// A long table, of which `more` fetches the rows from a given one on.
async function rows(total, nouns, more) {
  const list = html("ul.rows");
  const extend = async () => {
    const fetched = await more(list.children.length);
    list.append(...fetched);
    return live && fetched.length > 0 && list.children.length < total;
  };
  return [
    list,
    (await extend()) && endless(extend),
    listEnd(live ? total : list.children.length, total, ...nouns),
  ];
}

const CHANGES = {
  new: "New",
  edited: "Edited",
  moved: "Moved",
  relabelled: "Relabelled",
  dropped: "Dropped",
  restored: "Restored",
  removed: "Removed",
  unreadable: "Now unreadable",
  outliers: "New outliers",
};

function change({ image, was }, images) {
  const now = cards.get(image),
    from = (before, after) =>
      before === after ? after : [html("s.soft", {}, before), html("span.soft", {}, " → "), after];
  const [label, path] = [(card) => nameOf(card.label), pathOf].map((text) =>
    from(text(was ?? now), text(now ?? was)),
  );
  return html(
    "li",
    {},
    now &&
      about.pictures &&
      html(
        "button.still",
        { type: "button", "aria-label": "Enlarge", onclick: () => view(images, image) },
        thumbnail(image),
      ),
    html("span.name", {}, html("b", {}, label), html("span.path", {}, path)),
    now && html("small", {}, `typicality ${now.typicality.toFixed(2)}`),
  );
}

async function changesPage({ tab }) {
  const found = await load("changes");
  if (!found)
    return html(
      "div.page",
      {},
      heading("Changes"),
      blank(
        "clock",
        "There is nothing to compare with",
        "The store holds no earlier state of the collection.",
      ),
    );
  const classes = [
    ...found.added.map((name) => [name, "is new"]),
    ...found.removed.map((name) => [name, "is gone"]),
    ...found.drifted.map(([name, shift]) => [
      name,
      `has drifted by ${percent(shift)} of its spread`,
    ]),
  ];
  const choices = [
    ...Object.entries(CHANGES).map(([kind, text]) => [kind, text, found.counts[kind]]),
    ["classes", "Classes", classes.length],
  ].filter(([, , count]) => count);
  const title = heading("Changes", `Since commit ${found.since} of ${when(found.time)}.`);
  if (!choices.length)
    return html("div.page", {}, title, blank("check", "No image or label has changed"));
  const body = html("div.tab"),
    show = slot(body),
    [chosen] = choices.find(([value]) => value === tab) ?? choices[0];
  const open = (kind) => {
    remember({ tab: kind });
    return show(() =>
      kind === "classes"
        ? html(
            "ul.rows",
            {},
            classes.map(([name, said]) =>
              html("li", {}, html("span.name", {}, named(name), ` ${said}`)),
            ),
          )
        : rows(found.counts[kind], ["image"], async (start) => {
            const part = await load("changed", { kind, start });
            return part.rows.map((row) => change(row, part.images));
          }),
    );
  };
  await open(chosen);
  return html(
    "div.page",
    {},
    title,
    html("div.toolbar", {}, tabs("Change", choices, chosen, open)),
    body,
  );
}

async function failuresPage() {
  const { listed } = await load("failures", { start: 0 });
  const more = async (start) =>
    (await load("failures", { start })).rows.map(([path, reason]) =>
      html(
        "li",
        {},
        html("span.name", {}, html("bdi.path", {}, path), html("span.soft", {}, reason)),
      ),
    );
  const note = `These files could not be read.${listed < about.failed ? ` The store lists ${number(listed)} of the ${number(about.failed)}.` : ""}`;
  return html(
    "div.page",
    {},
    heading("Failed files", about.failed ? note : ""),
    about.failed ? await rows(listed, ["file"], more) : blank("check", "Every file could be read"),
  );
}
