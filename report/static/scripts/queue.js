// The queue of one kind of finding, worked one question at a time or as a grid.
// A question that is answered keeps its place, so that one can go back to it.

const SETTLED = { text: "Settled by another decision" };

async function queuePage({ kind, layout }) {
  if (!Object.hasOwn(KINDS, kind)) return blank("warning", "There is no such queue");
  const { title, meaning, form } = KINDS[kind];
  const { total, numbers, questions: first } = await load("queue", { kind });
  const questions = new Map(first.map((question) => [question.number, question])),
    outcomes = new Map();
  const body = html("div.work"),
    meter = html("progress", { max: total, value: 0 }),
    tally = html("span.soft");
  let place = 0,
    board = null,
    redraw;
  contexts.clear();

  const isOpen = (number) => !outcomes.has(number);
  const nextOpen = (from) =>
    [
      numbers.findIndex((number, at) => at >= from && isOpen(number)),
      numbers.findIndex(isOpen),
    ].find((at) => at >= 0) ?? numbers.length;

  async function fetchQuestions(some) {
    const missing = some.filter((number) => !questions.has(number) && isOpen(number));
    if (!missing.length) return;
    for (const question of await load("questions", { kind, numbers: missing })) {
      if (!questions.has(question.number)) questions.set(question.number, question);
    }
    for (const number of missing) if (!questions.has(number)) outcomes.set(number, SETTLED);
  }

  function count() {
    meter.value = outcomes.size;
    tally.textContent = live
      ? `${number(outcomes.size)} of ${counted(total, ...form.noun)} done`
      : counted(total, ...form.noun);
    for (const node of body.querySelectorAll("[data-question]")) node.mark();
  }

  // Answer some questions as one action, in place of any earlier answer to them.
  function answer(some, verb, label) {
    for (const { action } of some.map((number) => outcomes.get(number) ?? {}))
      if (action?.numbers.length === 1) undo(action);
    const answers = some.map((number) => form.answer(questions.get(number), verb, label, kind));
    const [images, classes] = ["images", "classes"].map((part) =>
      answers.flatMap((one) => one[part] ?? []),
    );
    const page = currentPage,
      texts = new Set(answers.map((one) => one.outcome));
    if (!images.length && !classes.length) {
      for (const number of some) outcomes.set(number, SETTLED);
      return advance();
    }
    decide({
      images,
      classes,
      numbers: some,
      message:
        some.length === 1
          ? answers[0].outcome
          : `${texts.size === 1 ? answers[0].outcome : "Accepted"}: ${counted(some.length, ...form.noun)}`,
      applied(action) {
        some.forEach((number, at) =>
          outcomes.set(number, { text: answers[at].outcome, verb, action }),
        );
        if (page === currentPage) advance();
      },
      undone() {
        for (const number of some) outcomes.delete(number);
        board ? count() : showOne(numbers.indexOf(some[0]));
      },
    });
  }

  function advance() {
    if (!board) return showOne(nextOpen(place));
    count();
    board.acted();
  }

  function actions(targets, question) {
    const labels = { keep: "Keep", drop: "Drop", relabel: "Class…", ...form.labels };
    const pick = (some = targets()) =>
      pickClass(
        form.picker?.(question) ?? {
          title: "Choose the class",
          likely: question ? likelyClasses(question) : [],
        },
        (label) => answer(some, "relabel", label),
      );
    const last = () =>
      targets()
        .map((number) => outcomes.get(number)?.action)
        .find((action) => done.includes(action));
    return live
      ? [
          button(
            form.accept(question),
            () => (form.acceptAsks ? pick() : answer(targets(), "accept")),
            { key: "A", look: "primary" },
          ),
          button(labels.keep, () => answer(targets(), "keep"), { key: "K" }),
          labels.drop && button(labels.drop, () => answer(targets(), "drop"), { key: "D" }),
          labels.relabel && button(labels.relabel, () => pick(), { key: "C" }),
          button("Undo", () => undo(last()), { key: "U" }),
        ]
      : [];
  }

  function likelyClasses({ suggested, images }) {
    const near = contexts.get(images[0])?.found?.neighbours ?? images;
    return [suggested, ...near.map((image) => cards.get(image).label)].filter((name) =>
      about.classes.includes(name),
    );
  }

  function showOne(at) {
    [place, board, redraw] = [Math.max(at, 0), null, () => showOne(place)];
    const own = place,
      number = numbers[place],
      question = questions.get(number),
      ahead = numbers.slice(place, place + 48);
    if (place >= numbers.length) fill(body, finished());
    else if (question) fill(body, single(question));
    else {
      fill(body);
      fetchQuestions(ahead).then(
        () => own === place && !board && showOne(questions.has(number) ? own : nextOpen(own)),
        (error) => fill(body, failure(error)),
      );
    }
    count();
    if (question && ahead.slice(0, 16).some((next) => !questions.has(next)))
      fetchQuestions(ahead).catch(() => {});
    for (const next of ahead.slice(1, 4))
      if (questions.has(next)) form.prefetch?.(questions.get(next));
  }

  function single(question) {
    const outcome = outcomes.get(question.number),
      from = Math.max(place - 2, 0);
    const film = numbers
      .slice(from, from + 16)
      .filter((number) => questions.has(number))
      .map((number) =>
        marked(
          number,
          html(
            "button.still",
            {
              type: "button",
              tabindex: -1,
              "aria-current": number === question.number,
              onclick: () => showOne(numbers.indexOf(number)),
            },
            thumbnail(questions.get(number).images[0], "eager"),
          ),
        ),
      );
    const step = (by) => {
      let at = place + by;
      while (outcomes.get(numbers[at]) === SETTLED && !questions.has(numbers[at])) at += by;
      if (at >= 0 && at < numbers.length) showOne(at);
    };
    return [
      html(
        "div.question",
        {},
        html(
          "div.title",
          {},
          html("h2", {}, form.ask(question)),
          outcome
            ? badge(outcome.text, lookOf(outcome))
            : html(
                "span.soft",
                { title: "From 0 to 1, where higher is worse" },
                `score ${question.score.toFixed(2)}`,
              ),
        ),
        form.body(question, redraw),
      ),
      about.pictures && numbers.length > 1 && html("div.film", { "aria-hidden": true }, film),
      html(
        "footer.bar",
        {},
        html(
          "div.group",
          {},
          button("Previous", () => step(-1), { key: "ArrowLeft", sign: "left", repeats: true }),
          button("Next", () => step(1), { key: "ArrowRight", sign: "right", repeats: true }),
          html("span.count", {}, `${number(place + 1)} of ${number(numbers.length)}`),
        ),
        numbers.length < total && listEnd(numbers.length, total, ...form.noun),
        html(
          "div.group.actions",
          {},
          actions(() => [question.number], question),
        ),
      ),
    ];
  }

  const lookOf = ({ text, verb }) =>
    !verb ? "" : verb === "keep" ? "kept" : text.startsWith("Dropped") ? "dropped" : "relabelled";

  function marked(number, node) {
    node.dataset.question = number;
    node.mark = () =>
      (node.dataset.outcome = outcomes.has(number)
        ? lookOf(outcomes.get(number)) || "settled"
        : "");
    node.mark();
    return node;
  }

  function finished() {
    const next = Object.keys(KINDS).find((other) => other !== kind && about.counts[other]);
    return blank(
      "check",
      total ? "This queue is done" : "Nothing is open here",
      total > 0 &&
        "Update the results to apply your decisions. That may bring further findings to light.",
      html(
        "div.group",
        {},
        next &&
          button(
            `Go on to ${KINDS[next].title.toLowerCase()}`,
            () => (location.hash = address("queue", { kind: next })),
            { key: "N", look: "primary" },
          ),
        total > 0 && [
          button("Back", () => showOne(numbers.findLastIndex((number) => questions.has(number))), {
            key: "ArrowLeft",
            sign: "left",
          }),
          button("Undo", () => undo(), { key: "U" }),
        ],
      ),
    );
  }

  function gridTile(key, node) {
    const question = questions.get(key);
    if (!question)
      return fill(node, html("span.frame"), html("span.caption.soft", {}, SETTLED.text));
    const { images, members } = question;
    if (!members) return marked(key, tile(images[0], byLabel, node));
    const note = html("span.caption"),
      pictures = html(
        "span.frame.pair",
        {},
        images.slice(0, 2).map((image) => thumbnail(image)),
      );
    const { mark } = marked(key, fill(node, pictures, note));
    node.mark = () => {
      mark();
      const outcome = outcomes.get(key);
      fill(
        note,
        byLabel(cards.get(images[0])),
        outcome
          ? badge(outcome.text, lookOf(outcome))
          : question.suggested
            ? badge("Labels conflict", "finding")
            : html("span.soft", {}, `${number(members.length)} copies`),
      );
    };
    node.mark();
    return node;
  }

  async function showGrid() {
    let bar;
    const own = (board = grid({
      keys: numbers,
      prepare: fetchQuestions,
      make: gridTile,
      changed: () => bar?.refresh(),
      open: (number) => switchTo("one", numbers.indexOf(number)),
    }));
    redraw = count;
    fill(body);
    await own.ready.catch(() => {});
    if (own !== board) return;
    // Only what has been on the screen can be selected at one stroke.
    const drawn = () =>
      [...body.querySelectorAll(".grid [data-question]")]
        .map((node) => Number(node.dataset.question))
        .filter(isOpen);
    const targets = () => own.targets().filter((number) => questions.has(number));
    if (live) bar = selectionBar(own, drawn, actions(targets));
    fill(
      body,
      html(
        `div.gallery.${form === copiesForm ? "pairs" : ""}`,
        {},
        own.node,
        listEnd(numbers.length, total, ...form.noun),
        bar,
      ),
    );
    count();
    own.focus();
  }

  const switcher = html("div");

  function switchTo(chosen, at = nextOpen(place)) {
    remember({ layout: chosen });
    const choices = tabs(
      "Layout",
      [
        ["one", "One at a time"],
        ["grid", "Grid"],
      ],
      chosen,
      (other) => switchTo(other),
    );
    const other = choices.children[chosen === "grid" ? 0 : 1];
    other.setAttribute("aria-keyshortcuts", "G");
    other.append(html("kbd", { "aria-hidden": true }, "G"));
    fill(switcher, form.selects && total > 0 && choices);
    return chosen === "grid" ? showGrid() : showOne(at);
  }

  await switchTo(layout === "grid" && form.selects && total ? "grid" : "one");
  const node = html(
    "div.page.queue",
    {},
    heading(title, meaning, total > 0 && html("div.meter", {}, tally, live && meter), switcher),
    body,
  );
  node.shown = () => board?.focus();
  // Another decision may have settled questions, or renamed the classes in those that are left.
  node.sync = async () => {
    const current = await load("queue", { kind }),
      open = new Set(current.numbers);
    for (const number of numbers) {
      if (!open.has(number) && isOpen(number)) outcomes.set(number, SETTLED);
      if (open.has(number) && outcomes.get(number) === SETTLED) outcomes.delete(number);
    }
    const stale = numbers
      .slice(0, place + 60)
      .filter((number) => questions.has(number) && isOpen(number));
    for (const question of await load("questions", { kind, numbers: stale })) {
      questions.set(question.number, {
        ...question,
        keepers: questions.get(question.number).keepers,
      });
    }
    contexts.clear();
    redraw();
  };
  return node;
}

async function partPage({ part }) {
  return html(
    "div.page",
    {},
    heading(
      "The smaller part of a mixed class",
      link("Back to the mixed classes", "queue", { kind: "mixed_class" }),
    ),
    await gallery(await load("part", { number: Number(part) })),
  );
}
