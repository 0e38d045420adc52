// The classes, each with the paper's figures and all its images, and the pairs that are confused.

const sizeOf = (item) => sum(item.counts);
const collator = new Intl.Collator("en", { numeric: true });

const CLASS_ORDERS = {
  name: [
    "By name",
    (a, b) => !a.name - !b.name || collator.compare(nameOf(a.name), nameOf(b.name)),
  ],
  flagged: [
    "Most findings first",
    (a, b) => b.faults.length - a.faults.length || b.flagged - a.flagged,
  ],
  recognised: [
    "Least recognised first",
    (a, b) => a.recognised / sizeOf(a) - b.recognised / sizeOf(b),
  ],
  size: ["Smallest first", (a, b) => sizeOf(a) - sizeOf(b)],
};

async function classesPage(settings) {
  const items = [...(await load("classes"))],
    order = Object.hasOwn(CLASS_ORDERS, settings.order) ? settings.order : "name";
  if (!items.length) return blank("classes", "Every image has been dropped");
  const sorter = html(
    "select",
    {
      "aria-label": "Order of the classes",
      onchange() {
        remember({ order: sorter.value });
        items.sort(CLASS_ORDERS[sorter.value][1]);
        list.filter();
      },
    },
    Object.entries(CLASS_ORDERS).map(([value, [text]]) => html("option", { value }, text)),
  );
  sorter.value = order;
  items.sort(CLASS_ORDERS[order][1]);
  const listed = items.filter((item) => item.name).length;
  const list = browser({
    items,
    chosen: items.find((item) => item.name === settings.name),
    noun: "a class",
    tools: sorter,
    detail: classDetail,
    note:
      listed < about.classes.length &&
      `The report holds only the ${number(listed)} classes that are most in doubt.`,
    texts: (item) => [item.name, nameOf(item.name)],
    row: (item) => [
      about.pictures && thumbnail(item.cover),
      html("span.name", {}, nameOf(item.name)),
      item.faults.length > 0 &&
        html("span.fault", { title: "The class itself is in doubt" }, icon("warning")),
      item.flagged > 0 &&
        html("span.badge.finding", { title: "Images with an open finding" }, number(item.flagged)),
      html("small", { title: "Images in all splits" }, number(sizeOf(item))),
    ],
  });
  return html(
    "div.page",
    {},
    heading(
      "Classes",
      "The counts cover all splits. The orange ones count images with an open finding.",
    ),
    list,
  );
}

async function classDetail(item) {
  const { name, counts, faults } = item,
    body = html("div.tab"),
    show = slot(body),
    sorting = html("div");
  const splits = about.splits
    .map((split, place) => [split, split, counts[place]])
    .filter(([, , count]) => count);
  const choices = [
    ...(counts[0] && (name || !about.classes.length) ? [["", "Prototype"]] : []),
    ...splits,
  ];
  const { tab: wanted = "", first = "typical" } = route().settings;
  let order = first === "atypical" ? first : "typical";
  remember({ name });

  function open(tab) {
    remember({ tab, first: order });
    fill(
      sorting,
      tab &&
        tabs(
          "Order",
          [
            ["typical", "Most typical first"],
            ["atypical", "Least typical first"],
          ],
          order,
          (chosen) => {
            order = chosen;
            open(tab);
          },
        ),
    );
    return show(async () =>
      tab
        ? gallery(await load("members", { name, split: tab, order }), {
            caption: name || !about.classes.length ? byTypicality : byPrediction,
          })
        : portrait(await load("portrait", { name })),
    );
  }

  const [chosen] = choices.find(([tab]) => tab === wanted) ?? choices[0];
  await open(chosen);
  // A head recognises a mixed or junk class as well as a sound one, so that figure would mislead.
  const rated = name && counts[0] && about.classes.length > 1 && !faults.length;
  const figures = [
    nameOf(name) !== name && name,
    `${counted(sizeOf(item), "image")}${about.splits.length > 1 ? " in all splits" : ""}`,
    rated && `${percent(item.recognised / sizeOf(item))} recognised`,
    `${number(item.flagged)} with a finding`,
  ];
  return [
    html(
      "header.heading",
      {},
      html(
        "div",
        {},
        html(
          "div.title",
          {},
          html("h2", {}, nameOf(name)),
          faults.map((kind) =>
            html("a.badge.finding", { href: address("queue", { kind }) }, KINDS[kind].one),
          ),
        ),
        html("p.soft", {}, figures.filter(Boolean).join(" · ")),
      ),
      live && name && html("div.tools", {}, classActions(name)),
    ),
    html("div.toolbar", {}, tabs("View", choices, chosen, open), sorting),
    body,
  ];
}

const byPrediction = (card) =>
  card.label
    ? byLabel(card)
    : card.predicted && html("span.soft", {}, `${nameOf(card.predicted)}?`);

function renameClass(name, label) {
  const verb = about.classes.includes(label) ? ["Merged", "into"] : ["Renamed", "to"];
  if (route().page === "classes") remember({ name: label });
  decide({
    classes: [[name, "relabel", label, ""]],
    redraws: true,
    message: `${verb[0]} ${nameOf(name)} ${verb[1]} ${nameOf(label)}`,
  });
}

const classActions = (name) => [
  button("Rename or merge…", () =>
    pickClass(
      {
        title: `Rename ${nameOf(name)}`,
        note: "To choose an existing class merges this one into it.",
        except: name,
      },
      (label) => renameClass(name, label),
    ),
  ),
  button("Drop the class", () =>
    decide({
      classes: [[name, "drop", "", ""]],
      redraws: true,
      message: `Dropped the class ${nameOf(name)}`,
    }),
  ),
];

const portrait = (found) =>
  html(
    "div.portrait",
    {},
    html(
      "div.context",
      {},
      strip("Most typical", "in train, with typicality from 0 to 1", found.typical, byTypicality),
      strip("Least typical", "", found.atypical, byTypicality),
    ),
    html("div.context", {}, found.plane.length > 0 && plane(found), signatures(found.signatures)),
  );

async function confusionsPage(settings) {
  const { total, pairs } = await load("confusions");
  const title = heading(
    "Confusions",
    "Pairs of classes in which images of the first are taken for the second, over all splits.",
  );
  if (!total)
    return html(
      "div.page",
      {},
      title,
      blank(
        "check",
        about.classes.length > 1
          ? "No class is taken for another"
          : "With fewer than two classes, none can be confused",
      ),
    );
  const list = browser({
    items: pairs,
    chosen: pairs.find(
      ([label, predicted]) => label === settings.label && predicted === settings.predicted,
    ),
    noun: "a class",
    note:
      pairs.length < total &&
      `These are the ${number(pairs.length)} commonest of ${number(total)} pairs.`,
    texts: ([label, predicted]) => [label, predicted, nameOf(label), nameOf(predicted)],
    row([label, predicted, count]) {
      const bar = html("span.share");
      bar.style.width = percent(count / pairs[0][2]);
      return [
        html(
          "span.name",
          {},
          html("bdi", {}, nameOf(label)),
          html("span.soft", {}, " → "),
          html("bdi", {}, nameOf(predicted)),
          bar,
        ),
        html("small", {}, number(count)),
      ];
    },
    async detail([label, predicted]) {
      remember({ label, predicted });
      const { images, typical } = await load("confused", { label, predicted });
      return [
        html(
          "header.heading",
          {},
          html("h2", {}, named(label), " taken for ", named(predicted)),
          live &&
            html(
              "div.tools",
              {},
              button(`Merge ${nameOf(label)} into ${nameOf(predicted)}`, () =>
                renameClass(label, predicted),
              ),
            ),
        ),
        html(
          "div.sides.few",
          {},
          [label, predicted].map((name, place) =>
            strip(["Typical ", html("bdi", {}, nameOf(name))], "", typical[place]),
          ),
        ),
        subheading(counted(images.total, "image"), "the most doubtful label first"),
        await gallery(images, {
          accept: { label: `Relabel as ${nameOf(predicted)}`, labelOf: () => predicted },
        }),
      ];
    },
  });
  return html("div.page", {}, title, list);
}
