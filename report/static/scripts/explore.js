// The map of the collection, and the images that are like a chosen one.

const WHOLE_MAP = [0, 0, 1, 1];
const bySplit = (card) => [
  byPrediction(card),
  about.splits.length > 1 && html("span.soft", {}, card.split),
];

function hueOf(name) {
  const place = about.classes.indexOf(name);
  return place < 0
    ? "hsl(230 6% 58%)"
    : `hsl(${(place * 137.5 + 235) % 360} ${place % 2 ? 58 : 72}% ${[58, 47, 66][place % 3]}%)`;
}

async function mapPage() {
  let frame = WHOLE_MAP,
    split = "",
    colours = "class",
    box = null,
    start = null;
  let points = await load("map", { box: frame, split });
  const title = "Map";
  if (!points.images.length)
    return html(
      "div.page",
      {},
      heading(title),
      blank("map", "This commit has no map", "Repeat its typica run, which adds one."),
    );
  const canvas = html("canvas", {
    tabindex: 0,
    "aria-label": "Map of the images. The arrows move the selected region.",
  });
  const marquee = html("div.marquee", { hidden: "" }),
    peek = html("div.peek", { hidden: "" }),
    note = html("p.soft");
  const side = html(
      "section.detail",
      {},
      blank(
        "map",
        "Select a region",
        "Drag over the map, or click on it, to see the images there.",
      ),
    ),
    show = slot(side);

  // The frame is drawn into the canvas with a margin, so that no point lies on its edge.
  const margin = 16,
    size = () => [canvas.clientWidth - 2 * margin, canvas.clientHeight - 2 * margin];
  const toScreen = (place, [width, height] = size()) =>
    place.map(
      (value, on) =>
        margin + ((value - frame[on]) / (frame[on + 2] - frame[on])) * (on ? height : width),
    );
  const toMap = (event) =>
    [event.offsetX, event.offsetY].map(
      (value, on) => frame[on] + ((value - margin) / size()[on]) * (frame[on + 2] - frame[on]),
    );

  function paint() {
    const pen = canvas.getContext("2d"),
      style = getComputedStyle(canvas),
      area = size(),
      hues = points.names.map(hueOf);
    [canvas.width, canvas.height] = [canvas.clientWidth, canvas.clientHeight].map(
      (length) => length * devicePixelRatio,
    );
    pen.scale(devicePixelRatio, devicePixelRatio);
    const radius = Math.min(Math.max(area[0] / 6 / Math.sqrt(points.images.length), 1.2), 4.5),
      places = hues.map(() => []);
    const dot = (place, colour, grown = 0) => {
      pen.fillStyle = colour;
      pen.beginPath();
      pen.arc(...place, radius + grown, 0, 7);
      pen.fill();
    };
    pen.globalAlpha = colours === "class" ? 0.8 : 0.35;
    points.images.forEach((_, at) => {
      const place = toScreen([points.x[at], points.y[at]], area);
      places[points.labels[at]].push(place);
      dot(place, colours === "class" ? hues[points.labels[at]] : hueOf(""));
    });
    pen.globalAlpha = 1;
    const warning = style.getPropertyValue("--warning");
    if (colours !== "class")
      points.flagged.forEach(
        (flagged, at) => flagged && dot(toScreen([points.x[at], points.y[at]], area), warning, 0.8),
      );
    paintNames(pen, style, places);
    paintBox();
    note.textContent = `${points.images.length < points.total ? `${number(points.images.length)} of ` : ""}${counted(points.total, "image")}. Alike images lie close together.`;
  }

  // Each class that lies together is named at its median, or above it if the name would hide it.
  function paintNames(pen, style, places) {
    Object.assign(pen, {
      font: `600 12px ${style.fontFamily}`,
      textAlign: "center",
      textBaseline: "middle",
      lineJoin: "round",
      lineWidth: 4,
      fillStyle: style.color,
      strokeStyle: style.backgroundColor,
    });
    const written = [],
      largest = points.names
        .map((name, at) => [name, places[at]])
        .sort(([, a], [, b]) => b.length - a.length);
    for (const [name, own] of largest.filter(([name]) => name).slice(0, 60)) {
      const median = (values) => values.sort((a, b) => a - b)[values.length >> 1];
      const [middle, level] = [0, 1].map((on) => median(own.map((place) => place[on])));
      const spread = median(own.map(([x, y]) => Math.hypot(x - middle, y - level)));
      if (spread > canvas.clientWidth / 6 && largest.length > 12) continue;
      const y = Math.max(spread < 12 ? level - spread - 14 : level, 10);
      const half = pen.measureText(nameOf(name)).width / 2 + 4,
        x = Math.min(Math.max(middle, half), canvas.clientWidth - half);
      if (
        written.some(
          (other) => Math.abs(other.x - x) < other.half + half && Math.abs(other.y - y) < 18,
        )
      )
        continue;
      written.push({ x, y, half });
      pen.strokeText(nameOf(name), x, y);
      pen.fillText(nameOf(name), x, y);
    }
  }

  function paintBox() {
    marquee.hidden = zoomIn.disabled = !box;
    zoomOut.disabled = frame === WHOLE_MAP;
    if (!box) return;
    const [left, top] = toScreen(box.slice(0, 2)),
      [right, bottom] = toScreen(box.slice(2));
    Object.assign(marquee.style, {
      left: `${left}px`,
      top: `${top}px`,
      width: `${right - left}px`,
      height: `${bottom - top}px`,
    });
  }

  const around = ([x, y], reach = (frame[2] - frame[0]) / 25) => [
    x - reach,
    y - reach,
    x + reach,
    y + reach,
  ];
  const within = (at, [left, top, right, bottom]) =>
    left <= points.x[at] && points.x[at] <= right && top <= points.y[at] && points.y[at] <= bottom;

  function select(chosen) {
    box = chosen;
    paintBox();
    show(async () => {
      const inReport = points.images.filter((_, at) => within(at, chosen));
      const { inside, images } = live
        ? await load("region", { box: chosen, split })
        : { inside: inReport.length, images: { total: inReport.length, images: inReport } };
      const sampled = live ? images.total < inside : points.images.length < points.total;
      return [
        inside > 0 &&
          subheading(
            counted(inside, "image"),
            sampled
              ? `of which ${live ? `an even sample of ${number(images.total)} is listed` : "the report has pictures, out of more"}`
              : live && "the least typical first",
          ),
        await gallery(images, { caption: bySplit, empty: "There are no images in this region." }),
      ];
    });
  }

  async function reframe(next) {
    points = await load("map", { box: next, split }).catch(
      (error) => alertOf(error.message) && points,
    );
    frame = next;
    paint();
  }

  function hover(event) {
    const near = around(toMap(event), (frame[2] - frame[0]) / 120),
      at = points.images.findIndex((_, place) => within(place, near));
    peek.hidden = at < 0;
    if (at < 0) return;
    fill(
      peek,
      about.pictures && thumbnail(points.images[at], "eager"),
      nameOf(points.names[points.labels[at]]),
    );
    Object.assign(peek.style, {
      left: `${Math.min(event.offsetX + 14, canvas.clientWidth - 112)}px`,
      top: `${Math.min(event.offsetY + 14, canvas.clientHeight - 140)}px`,
    });
  }

  const spanned = (event) =>
    [Math.min, Math.max].flatMap((end) => toMap(event).map((value, on) => end(value, start[on])));
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    [start, peek.hidden] = [toMap(event), true];
  };
  canvas.onpointermove = (event) => {
    if (!start) return hover(event);
    box = spanned(event);
    paintBox();
  };
  canvas.onpointerup = (event) => {
    if (!start) return;
    const chosen = spanned(event),
      clicked =
        Math.min(chosen[2] - chosen[0], chosen[3] - chosen[1]) < (frame[2] - frame[0]) / 200;
    select(clicked ? around(start) : chosen);
    start = null;
  };
  canvas.onpointerleave = () => (peek.hidden = true);
  canvas.onkeydown = (event) => {
    const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[
      event.key
    ];
    if (!step) return;
    event.preventDefault();
    select(
      box?.map((value, at) => value + (step[at % 2] * (box[2 + (at % 2)] - box[at % 2])) / 2) ??
        around([0, 1].map((on) => (frame[on] + frame[on + 2]) / 2)),
    );
  };

  const zoomIn = button("Zoom to region", () => reframe(box)),
    zoomOut = button("Whole map", () => reframe(WHOLE_MAP));
  const splits = [["", "All splits"], ...about.splits.map((name) => [name, name])];
  new ResizeObserver(() => canvas.clientWidth && paint()).observe(canvas);
  return html(
    "div.page",
    {},
    heading(
      title,
      note,
      live &&
        about.splits.length > 1 &&
        tabs("Split", splits, split, async (chosen) => {
          split = chosen;
          await reframe(frame);
          if (box) select(box);
        }),
      tabs(
        "Colour",
        [
          ["class", "Classes"],
          ["findings", "Findings"],
        ],
        colours,
        (chosen) => {
          colours = chosen;
          paint();
        },
      ),
      live && [zoomIn, zoomOut],
    ),
    html("div.atlas", {}, html("div.map", {}, canvas, marquee, peek), side),
  );
}

async function similarPage(settings) {
  const image = Number(settings.image),
    split = about.splits.includes(settings.split) ? settings.split : about.splits[0];
  const { images } = await load("similar", { image, split });
  const choices =
    about.splits.length > 1 &&
    tabs(
      "Split",
      about.splits.map((name) => [name, name]),
      split,
      (chosen) => {
        remember({ split: chosen });
        draw();
      },
    );
  const query = html(
    "div.query",
    {},
    tile(
      image,
      () => null,
      html("button.tile", {
        type: "button",
        "aria-label": "Enlarge",
        onclick: () => view([image], image),
      }),
    ),
    html("div", {}, html("h2", {}, nameOf(cards.get(image).label)), facts(cards.get(image))),
  );
  return html(
    "div.page",
    {},
    heading("More like this", `The nearest images of ${split}, the nearest first.`, choices),
    query,
    await gallery(images, { caption: byPrediction }),
  );
}
