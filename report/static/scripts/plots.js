// The prototype paper's plane and signatures. They are drawn at the width that they get, so that
// their text has the same size on any screen.

function responsive(paint) {
  const node = html("div.plot");
  let drawn = 0;
  new ResizeObserver(
    ([
      {
        contentRect: { width },
      },
    ]) => {
      if (width && width !== drawn) requestAnimationFrame(() => fill(node, paint((drawn = width))));
    },
  ).observe(node);
  return node;
}

function axis(values, from, to) {
  const low = Math.min(...values),
    span = Math.max(...values) - low || 1;
  const rough = span / Math.max(Math.abs(to - from) / 70, 3),
    power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((multiple) => multiple * power >= rough);
  const ticks = Array.from({ length: 20 }, (_, place) => (Math.ceil(low / step) + place) * step);
  return {
    at: (value) => from + ((value - low) / span) * (to - from),
    ticks: ticks.filter((tick) => tick <= low + span),
  };
}

function plane({ plane: points, centre, count, typical, atypical, others }) {
  const pictured = new Set([...typical, ...atypical, ...others]);
  const reachable = points.map(([image]) => image).filter((image) => live || cards.has(image));
  const tick = (value) => String(Number(value.toPrecision(6)));

  function paint(width) {
    const height = Math.min(Math.max(width * 0.9, 320), 520),
      [left, bottom, size] = [52, height - 42, width < 420 ? 28 : 36];
    const x = axis([centre, ...points.map((point) => point[1])], left + size, width - size);
    const y = axis(
      points.map((point) => point[2]),
      bottom - size - 4,
      size / 2 + 2,
    );
    const placed = [],
      dots = [],
      pictures = [];
    for (const [image, value, distance, flagged] of points) {
      const kind = flagged
        ? "finding"
        : typical.includes(image)
          ? "typical"
          : atypical.includes(image)
            ? "atypical"
            : "";
      const box = {
        x: x.at(value) - size / 2,
        y: y.at(distance) - size / 2,
        width: size,
        height: size,
      };
      const opens =
        live || cards.has(image) ? { onclick: () => view(reachable, image), "data-opens": "" } : {};
      // A thumbnail that would hide an earlier one stays a dot.
      const hides = (other) =>
        Math.max(Math.abs(other.x - box.x), Math.abs(other.y - box.y)) < size + 2;
      if (pictured.has(image) && thumbnailUrl(image) && !placed.some(hides)) {
        placed.push(box);
        pictures.push(
          svg(
            "g",
            opens,
            svg("image", {
              ...box,
              href: thumbnailUrl(image),
              preserveAspectRatio: "xMidYMid slice",
            }),
            svg(`rect.edge.${kind}`, { ...box, rx: 2 }),
          ),
        );
      } else {
        dots.push(
          svg(`circle.dot.${kind}`, {
            cx: x.at(value),
            cy: y.at(distance),
            r: kind ? 3.5 : 2.5,
            ...opens,
          }),
        );
      }
    }
    const middle = x.at(centre),
      after = middle < width / 2;
    return svg(
      "svg",
      { width, height, role: "img", "aria-label": "The images by semantic value and distance" },
      x.ticks.map((value) => [
        svg("path.rule", { d: `M${x.at(value)} 0V${bottom}` }),
        svg("text", { x: x.at(value), y: bottom + 16, "text-anchor": "middle" }, tick(value)),
      ]),
      y.ticks.map((value) => [
        svg("path.rule", { d: `M${left} ${y.at(value)}H${width}` }),
        svg("text", { x: left - 6, y: y.at(value) + 4, "text-anchor": "end" }, tick(value)),
      ]),
      svg(
        "text",
        { x: (left + width) / 2, y: height - 5, "text-anchor": "middle" },
        "Semantic value: how strongly it shows the class",
      ),
      svg(
        "text",
        { transform: `translate(11 ${bottom / 2}) rotate(-90)`, "text-anchor": "middle" },
        "Distance from the prototype",
      ),
      dots.reverse(),
      pictures,
      svg("path.prototype", { d: `M${middle} ${bottom}l-5 -9h10z` }),
      svg(
        "text",
        { x: middle + (after ? 9 : -9), y: bottom - 2, "text-anchor": after ? "start" : "end" },
        "prototype",
      ),
    );
  }

  const legend = {
    typical: "most typical",
    atypical: "least typical",
    finding: "has a finding",
    "": points.length < count ? "a sample of the rest" : "the rest",
  };
  return html(
    "section",
    {},
    subheading("The class as a plane", "in train"),
    responsive(paint),
    html(
      "div.legend",
      {},
      Object.entries(legend).map(([kind, text]) => html(`span.${kind}`, {}, text)),
    ),
  );
}

function signatures(rows) {
  const [gap, pitch] = [16, 62];
  const paint = (width) =>
    svg(
      "svg",
      { width, height: rows.length * pitch, role: "img", "aria-label": "Signatures as bar charts" },
      rows.map(([title, values], row) => {
        const span = (width - gap) / 2,
          half = values.length / 2,
          step = span / half,
          base = row * pitch + 46;
        const bars = (kind, start, part) => [
          svg("path.rule", { d: `M${start} ${base}h${span}` }),
          svg(`path.bars.${kind}`, {
            "stroke-width": step * 0.75,
            d: part
              .map((value, at) => `M${start + (at + 0.5) * step} ${base}v${-0.28 * value}`)
              .join(""),
          }),
        ];
        return [
          svg("text", { y: row * pitch + 13 }, title),
          bars("typical", 0, values.slice(0, half)),
          bars("atypical", span + gap, values.slice(half)),
        ];
      }),
    );
  return html(
    "section",
    {},
    subheading("Signatures"),
    responsive(paint),
    html(
      "div.legend",
      {},
      html("span.typical", {}, "meaning, which sums to the semantic value"),
      html("span.atypical", {}, "difference, which sums to the distance"),
    ),
  );
}
