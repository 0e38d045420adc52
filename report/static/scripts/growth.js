// How a collection grows: new images to label, unseen classes, and the search by text.

const ACCURACIES = [0.9, 0.95, 0.97, 0.99];
const PARTS = {
  labelled: ["Confident labels", "check"],
  unsure: ["Unsure", "stray"],
  alone: ["New, like no other", "new"],
};

async function batchPage(settings) {
  const split = about.unlabelled.includes(settings.split) ? settings.split : about.unlabelled[0];
  const accuracy = ACCURACIES.find((value) => value === Number(settings.accuracy)) ?? 0.97;
  const items = split ? await load("batch", { split, accuracy }) : [],
    choose = (key) => (value) => {
      remember({ [key]: value });
      draw();
    };
  const title = heading(
    "New images",
    split && `The images of ${split} that have no label yet.`,
    about.unlabelled.length > 1 &&
      tabs(
        "Split",
        about.unlabelled.map((name) => [name, name]),
        split,
        choose("split"),
      ),
    live &&
      items.length > 0 && [
        html("span.soft", {}, "Accuracy"),
        tabs(
          "Accuracy",
          ACCURACIES.map((value) => [value, percent(value)]),
          accuracy,
          choose("accuracy"),
        ),
      ],
  );
  if (!items.length)
    return html("div.page", {}, title, blank("check", "No image is waiting for a label"));
  const groups = items.filter((item) => item.names);
  const titleOf = (item) =>
    item.names
      ? item.names.length
        ? `${item.names[0]}?`
        : `Proposed class ${groups.indexOf(item) + 1}`
      : PARTS[item.part][0];

  async function detail(item) {
    const { part, count, names, nearest } = item;
    remember({ part });
    const { images, classes, proposed } = await load("batch_part", { split, accuracy, part });
    const proposals = new Map(proposed.map((proposal, at) => [images.images[at], proposal]));
    const labelOf = (image) => classes[proposals.get(image)[0]] || classes[proposals.get(image)[1]];
    // What has been decided one by one since the list was drawn stays as it is.
    const labelAll = (label, message) => {
      const waiting = images.images.filter((image) => !cards.get(image)?.state);
      if (waiting.length)
        decide({
          images: waiting.map((image) => [image, "relabel", label(image), ""]),
          redraws: true,
          message: message(counted(waiting.length, "image")),
        });
    };
    const nameIt = () =>
      pickClass(
        {
          title: "Name this class",
          likely: names,
          note: "A new name moves these images into train, where the next update makes them a class.",
        },
        (label) =>
          labelAll(
            () => label,
            (some) => `Labelled ${some} as ${nameOf(label)}`,
          ),
      );
    const prediction = (card, image) => {
      const [first, second, confidence] = proposals.get(image);
      return card.label
        ? byLabel(card)
        : [
            html("b", {}, nameOf(classes[first])),
            html("span.soft", {}, percent(confidence)),
            part === "unsure" &&
              classes[second] &&
              html("span.soft", {}, `or ${nameOf(classes[second])}`),
          ];
    };
    const [note, action] = names
      ? [
          `They are like each other, and unlike the known classes${nearest ? `, of which ${nameOf(nearest)} is the nearest` : ""}.`,
          button("Name this class…", nameIt, { key: "N", look: "primary" }),
        ]
      : part === "labelled"
        ? [
            `About ${percent(accuracy)} or more of these labels should be right. The least confident come first.`,
            button(
              `Accept all ${number(count)}`,
              () => labelAll(labelOf, (some) => `Labelled ${some}`),
              { look: "primary" },
            ),
          ]
        : [
            part === "unsure"
              ? "Each has its likeliest class and the runner-up. The least confident come first."
              : "They seem to belong to no known class, and to no proposed one.",
          ];
    return [
      html(
        "header.heading",
        {},
        html("div", {}, html("h2", {}, titleOf(item)), html("p.soft", {}, note)),
        live && action,
      ),
      await gallery(
        images,
        classes.length
          ? { prediction, accept: { label: "Accept the label", labelOf } }
          : { prediction: (card) => card.label && byLabel(card) },
      ),
    ];
  }

  return html(
    "div.page",
    {},
    title,
    browser({
      items,
      chosen: items.find((item) => item.part === settings.part),
      noun: "a group",
      detail,
      texts: (item) => [titleOf(item), ...(item.names ?? [])],
      row: (item) => [
        item.names && about.pictures
          ? thumbnail(item.cover)
          : html("span.thumbnail.sign", {}, icon(PARTS[item.part]?.[1] ?? "new")),
        html("span.name", {}, titleOf(item)),
        html("small", {}, number(item.count)),
      ],
    }),
  );
}

async function unseenPage(settings) {
  const {
      summary,
      notes,
      table: [header, ...figures],
      classes,
      costs,
    } = await load("unseen"),
    body = html("div.tab"),
    show = slot(body);

  async function detail({
    name,
    description,
    relatives,
    labelled,
    accuracy,
    mistaken_for: mistakes,
  }) {
    remember({ name });
    const lists = await load("unseen_images", { name }),
      list = html("div.tab"),
      showList = slot(list);
    const prediction = (card) => [
      card.predicted && html("b", {}, nameOf(card.predicted)),
      card.label &&
        card.label !== card.predicted &&
        badge(`labelled ${nameOf(card.label)}`, "dropped"),
    ];
    const open = (key) =>
      showList(() =>
        gallery(lists[key], {
          prediction,
          empty: key === "missed" ? "None was missed." : "No image is predicted as this class.",
        }),
      );
    const first = lists.predicted.total || !labelled ? "predicted" : "missed";
    await open(first);
    const said = [
      accuracy === null
        ? "No labelled image tests it."
        : `${percent(accuracy)} of its ${counted(labelled, "labelled image")} are recognised.`,
      mistakes.length > 0 &&
        `The others are taken for ${mistakes.map(([other, count]) => `${nameOf(other)} (${number(count)})`).join(", ")}.`,
      relatives.length > 0 && `Its relatives are ${relatives.map(nameOf).join(", ")}.`,
      description && description !== name && `It is described as “${description}”.`,
    ];
    return [
      html(
        "header",
        {},
        html("h2", {}, nameOf(name)),
        html("p.soft", {}, said.filter(Boolean).join(" ")),
      ),
      html(
        "div.toolbar",
        {},
        tabs(
          "Images",
          [
            ["predicted", "Predicted, the surest first", lists.predicted.total],
            ...(labelled ? [["missed", "Missed", lists.missed.total]] : []),
          ],
          first,
          open,
        ),
      ),
      list,
    ];
  }

  const parts = {
    classes: () =>
      browser({
        items: classes,
        chosen: classes.find((item) => item.name === route().settings.name),
        noun: "an unseen class",
        detail,
        texts: ({ name }) => [name, nameOf(name)],
        row: ({ name, covers, accuracy, predicted }) => [
          about.pictures && thumbnail(covers[0]),
          html("span.name", {}, nameOf(name)),
          accuracy !== null && html("span.badge", { title: "Accuracy" }, percent(accuracy)),
          html("small", { title: "Predicted images" }, number(predicted)),
        ],
      }),
    costs: () =>
      table(
        ["Seen class", "Without unseen classes", "With them"],
        costs.map(([name, ...shares]) => [nameOf(name), ...shares.map((share) => percent(share))]),
      ),
    notes: () =>
      html(
        "div.prose",
        {},
        notes.map((note) => html("p", {}, note)),
      ),
  };
  const choices = [
    ["classes", "Unseen classes", classes.length],
    ["costs", "What the seen classes pay", costs.length],
    ["notes", "Notes", notes.length],
  ].filter(([, , count]) => count);
  const [chosen] = choices.find(([value]) => value === settings.tab) ?? choices[0] ?? ["notes"];
  const open = (tab) => {
    remember({ tab });
    return show(parts[tab]);
  };
  await open(chosen);
  return html(
    "div.page",
    {},
    heading("Zero-shot", summary),
    header && table(header, figures),
    html("div.toolbar", {}, tabs("View", choices, chosen, open)),
    body,
  );
}

async function searchPage({ text = "" }) {
  const title = heading(
    "Search",
    text.trim() &&
      about.prepared &&
      `The images of all splits that best match “${text.trim()}”, the best first.`,
  );
  if (!about.prepared) {
    const offer = html("div.page"),
      paint = () =>
        fill(
          offer,
          title,
          jobs.prepare?.running
            ? blank(
                "search",
                "Preparing the search…",
                "This takes a few minutes. You can go on reviewing meanwhile.",
              )
            : blank(
                "search",
                "Find images by describing them",
                "This needs a preparation, once for each store. It downloads an image-and-text model of about 600 MB, and shows it a sample of the images.",
                button("Prepare the search", () => startJob("prepare").then(paint), {
                  look: "primary",
                }),
              ),
        );
    return Object.assign(paint(), { jobEnded: paint });
  }
  return html(
    "div.page",
    {},
    title,
    text.trim()
      ? await gallery(await load("matches", { text }), { caption: bySplit })
      : blank(
          "search",
          "Describe what to find",
          "Type a few words into the search box, such as “a dog on a beach”.",
        ),
  );
}
