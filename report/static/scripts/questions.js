// What each kind of finding asks, shows, and means by an answer.
//
// A form has `ask` for the headline, `body` for the pictures, `accept` for the label of that button,
// and `answer`, which turns "accept", "keep", "drop" or "relabel" into decisions.

const named = (label) => html("bdi.named", {}, nameOf(label));
const each = (positions, decision, label = "", kind = "") =>
  positions.map((position) => [position, decision, label, kind]);
const sourceLabel = (card) => card.was ?? card.label;

// Fetched ahead of their turn, so that the next question is drawn in one step.
const contexts = new Map();

function contextOf(image) {
  if (!contexts.has(image)) {
    const coming = load("context", { image }).then(
      (found) => {
        preload([...found.typical.flat(), ...found.neighbours]);
        return (coming.found = found);
      },
      () => void contexts.delete(image),
    );
    contexts.set(image, coming);
    if (contexts.size > 8) contexts.delete(contexts.keys().next().value);
  }
  return contexts.get(image);
}

const imageForm = (ask) => ({
  noun: ["image"],
  selects: true,
  ask: ({ images }) => ask(sourceLabel(cards.get(images[0]))),
  accept: () => "Accept: drop it",
  prefetch: ({ images }) => {
    preload(images, "originals");
    contextOf(images[0]);
  },
  body({ images: [image] }) {
    const context = html("div.context"),
      coming = contextOf(image),
      card = cards.get(image);
    const show = (found) => found && fill(context, comparison(found, card));
    coming.found ? show(coming.found) : coming.then(show);
    const stage = html(
      "button.stage",
      {
        type: "button",
        "aria-label": "Enlarge",
        "aria-keyshortcuts": "E",
        onclick: () => view([image], image),
      },
      picture(image),
    );
    return html(
      "div.single",
      {},
      html("figure", {}, stage, html("figcaption", {}, facts(card), moreLikeThis(image))),
      context,
    );
  },
  answer({ images }, verb, label, kind) {
    if (verb === "keep") return { images: each(images, "keep", "", kind), outcome: "Kept" };
    if (verb === "relabel")
      return { images: each(images, "relabel", label), outcome: `Relabelled as ${nameOf(label)}` };
    return { images: each(images, "drop"), outcome: "Dropped" };
  },
});

const labelForm = {
  ...imageForm(),
  ask: ({ images, suggested }) => [
    "Labelled ",
    named(sourceLabel(cards.get(images[0]))),
    suggested ? [", but ", named(suggested), " is likelier"] : ", which is unlikely",
  ],
  accept: (question) =>
    question?.suggested
      ? `Relabel as ${nameOf(question.suggested)}`
      : question
        ? "Accept: drop it"
        : "Accept",
  answer: (question, verb, label, kind) =>
    verb === "accept" && question.suggested
      ? imageForm().answer(question, "relabel", question.suggested)
      : imageForm().answer(question, verb, label, kind),
};

// A keeper that was dropped for another reason cannot stand for its group.
function keepersOf({ members, keepers, gone = [] }) {
  const left = (positions) =>
    positions.filter((position) => members.includes(position) && !gone.includes(position));
  return left(keepers).length
    ? left(keepers)
    : members.filter((member) => !gone.includes(member)).slice(0, 1);
}

const copiesForm = {
  noun: ["group"],
  selects: true,
  labels: { keep: "Keep all", drop: "Drop all" },
  ask({ images, members, identical, suggested }) {
    const splits = about.splits.filter((split) =>
      images.some((image) => cards.get(image).split === split),
    );
    return [
      `${number(members.length)} ${identical && members.length === images.length ? "exact copies" : "copies of one picture"}`,
      splits.length > 1 && `, in ${splits.join(" and ")}`,
      suggested && [", whose labels conflict: ", named(suggested), " is likeliest"],
    ];
  },
  accept(question) {
    if (!question) return "Accept";
    const { members, suggested } = question,
      keepers = keepersOf(question),
      relabels = suggested && keepers.some((keeper) => cards.get(keeper)?.label !== suggested);
    return `Drop ${counted(members.length - keepers.length, "copy", "copies")}${relabels ? `, relabel as ${nameOf(suggested)}` : ""}`;
  },
  prefetch: ({ images }) => preload(images.slice(0, 4), "originals"),
  body(question, redraw) {
    const keepers = keepersOf(question),
      { images, members } = question;
    const choose = (image) => {
      question.keepers = [image];
      redraw();
    };
    const copies = images.map((image, place) =>
      html(
        `figure.copy.${keepers.includes(image) ? "keeper" : ""}`,
        {},
        html(
          "button.stage",
          {
            type: "button",
            "aria-label": "Enlarge",
            "aria-keyshortcuts": place ? null : "E",
            onclick: () => view(images, image),
          },
          picture(image),
        ),
        painted(html("figcaption"), image, (card) => [
          html(
            "div.title",
            {},
            byLabel(card),
            badge(card.split),
            card.state && remark(card),
            keepers.includes(image)
              ? badge("The one to keep", "kept")
              : live &&
                  button("Keep this one", () => choose(image), {
                    key: place < 9 ? String(place + 1) : undefined,
                    look: "small",
                  }),
          ),
          facts(card),
        ]),
      ),
    );
    return html(
      "div.copies",
      {},
      copies,
      members.length > images.length &&
        html(
          "p.soft",
          {},
          live
            ? button(`Show all ${number(members.length)}`, () =>
                view(members, members[images.length]),
              )
            : `The group has ${number(members.length)} members.`,
        ),
    );
  },
  answer(question, verb, label, kind) {
    // Any decision but a drop would bring back a member that has been dropped in the meantime.
    question.gone = question.members.filter((member) => cards.get(member)?.state === "dropped");
    const members = question.members.filter((member) => !question.gone.includes(member));
    if (verb === "keep") return { images: each(members, "keep", "", kind), outcome: "Kept all" };
    if (verb === "drop") return { images: each(members, "drop"), outcome: "Dropped all" };
    const keepers = keepersOf(question),
      copies = members.filter((member) => !keepers.includes(member));
    const name = verb === "relabel" ? label : question.suggested;
    const mislabelled = name ? keepers.filter((keeper) => cards.get(keeper)?.label !== name) : [];
    return {
      images: [
        ...each(copies, "drop"),
        ...each(keepers.length > 1 ? keepers : [], "keep", "", kind),
        ...each(mislabelled, "relabel", name),
      ],
      outcome: `Dropped ${counted(copies.length, "copy", "copies")}${mislabelled.length ? `, and relabelled the rest as ${nameOf(name)}` : ""}`,
    };
  },
};

const examples = (title, size, positions, more) =>
  html("div", {}, strip(title, [counted(size, "image"), more && [" · ", more]], positions));
const classExamples = (name, size, positions) =>
  examples(named(name), size, positions, link("see all", "classes", { name, tab: "train" }));
const keepClass = ({ classes: [name, other = ""] }, kind) => ({
  classes: [[name, "keep", other, kind]],
  outcome: "Kept as it is",
});

const mixedForm = {
  noun: ["class", "classes"],
  labels: { keep: "It is one class", drop: "Drop the part", relabel: null },
  acceptAsks: true,
  picker: ({ names = [], classes: [name] }) => ({
    title: "Name the smaller part",
    likely: names,
    except: name,
  }),
  ask: ({ classes, names }) => [
    "Is ",
    named(classes[0]),
    " two things?",
    names?.length > 0 && html("span.soft", {}, ` The smaller part may be “${names[0]}”.`),
  ],
  accept: () => "Name the part…",
  body: ({ number: part, classes, sizes, images, others }) =>
    html(
      "div.sides",
      {},
      examples(
        "The smaller part",
        sizes[0],
        images,
        live && link("see all", "part", { part, scene: about.scene }),
      ),
      examples(["The rest of ", named(classes[0])], sizes[1], others),
    ),
  answer(question, verb, label, kind) {
    if (verb === "keep") return keepClass(question, kind);
    const members = question.members.filter((member) => !cards.get(member)?.state);
    if (verb === "drop")
      return {
        images: each(members, "drop"),
        outcome: `Dropped ${counted(members.length, "image")}`,
      };
    return {
      images: each(members, "relabel", label),
      outcome: `Relabelled ${counted(members.length, "image")} as ${nameOf(label)}`,
    };
  },
};

const incoherentForm = {
  noun: ["class", "classes"],
  labels: { keep: "Keep the class", drop: null, relabel: "Merge into…" },
  picker: ({ classes: [name] }) => ({ title: `Merge ${nameOf(name)} into`, except: name }),
  ask: ({ classes }) => ["Is ", named(classes[0]), " a class? Its images have little in common"],
  accept: () => "Drop the class",
  body: ({ classes, sizes, images }) =>
    html("div.sides", {}, classExamples(classes[0], sizes[0], images)),
  answer(question, verb, label, kind) {
    const [name] = question.classes;
    if (verb === "keep") return keepClass(question, kind);
    if (verb === "relabel")
      return { classes: [[name, "relabel", label, ""]], outcome: `Merged into ${nameOf(label)}` };
    return { classes: [[name, "drop", "", ""]], outcome: "Dropped the class" };
  },
};

const overlapForm = {
  noun: ["pair"],
  labels: { keep: "Keep both", drop: null, relabel: "Merge as…" },
  picker: ({ classes }) => ({ title: "Name the merged class", likely: classes }),
  ask: ({ classes }) => ["Are ", named(classes[0]), " and ", named(classes[1]), " one class?"],
  accept: ({ classes }) => `Merge into ${nameOf(classes[1])}`,
  body: ({ classes, sizes, images, others }) =>
    html(
      "div.sides",
      {},
      classExamples(classes[0], sizes[0], images),
      classExamples(classes[1], sizes[1], others),
    ),
  answer(question, verb, label, kind) {
    if (verb === "keep") return keepClass(question, kind);
    const name = verb === "relabel" ? label : question.classes[1];
    return {
      classes: question.classes
        .filter((other) => other !== name)
        .map((other) => [other, "relabel", name, ""]),
      outcome: `Merged into ${nameOf(name)}`,
    };
  },
};

const defect = (title, words, meaning) => ({
  title,
  one: title,
  sign: "image",
  meaning,
  form: imageForm((label) => [
    label ? ["This image of ", named(label)] : "This image",
    ` ${words}`,
  ]),
});

// In the order in which they are best worked through, since a fault of a class explains many others.
const KINDS = {
  incoherent_class: {
    title: "Incoherent classes",
    one: "Its images have little in common",
    sign: "classes",
    form: incoherentForm,
    meaning: "Classes whose images have little in common.",
  },
  overlapping_classes: {
    title: "Overlapping classes",
    one: "Overlaps with another class",
    sign: "overlap",
    form: overlapForm,
    meaning: "Pairs of classes that seem to show the same thing.",
  },
  mixed_class: {
    title: "Mixed classes",
    one: "Mixed class",
    sign: "split",
    form: mixedForm,
    meaning: "Classes that seem to be two things. Each image of a smaller part is a finding.",
  },
  leak: {
    title: "Leaks",
    one: "Leak",
    sign: "leak",
    form: copiesForm,
    meaning: "Images outside train that have a copy in another split, which flatters a test.",
  },
  wrong_label: {
    title: "Wrong labels",
    one: "Wrong label",
    sign: "label",
    form: labelForm,
    meaning: "Images for which another class is likelier than their label.",
  },
  off_topic: {
    title: "Off topic",
    one: "Off topic",
    sign: "stray",
    meaning: "Images that belong to no class of the collection.",
    form: imageForm((label) =>
      label
        ? ["Labelled ", named(label), ", but it seems to belong to no class"]
        : "This image seems to belong to no class",
    ),
  },
  blank: defect("Blank", "shows nothing", "Images that show nothing."),
  dark: defect("Dark", "is very dark", "Images that are far darker than the others."),
  overexposed: defect(
    "Overexposed",
    "is very bright",
    "Images that are far brighter than the others.",
  ),
  blurred: defect("Blurred", "is blurred", "Images that are far less sharp than the others."),
  tiny: defect("Tiny", "is very small", "Images that are far smaller than the others."),
  duplicate: {
    title: "Duplicates",
    one: "Copy",
    sign: "copies",
    form: copiesForm,
    meaning: "Groups of copies of one picture. Each member is a finding.",
  },
};
