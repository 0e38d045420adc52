// The class browser. Only the chosen class is drawn, so a thousand classes stay quick.
// Users' text enters the page as text nodes and attribute values, never as markup.
"use strict";

const classes = JSON.parse(document.getElementById("data").textContent);
const count = (value) => value.toLocaleString("en");
const short = (value) => String(Number(value.toPrecision(3)));

const maker = (namespace) => (tag, attributes = {}, ...children) => {
  const node = document.createElementNS(`http://www.w3.org/${namespace}`, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter((child) => child));
  return node;
};
const html = maker("1999/xhtml");
const svg = maker("2000/svg");

const heading = (title, note) => html("h4", {}, title, html("span", {}, ` · ${note}`));
const thumb = (image) => image.src && html("img", { class: "thumb", src: image.src, alt: image.path });
const describe = (image) =>
  `${image.path}\ntypicality ${image.typicality.toFixed(2)}, semantic value ${short(image.z)}, ` +
  `distance ${short(image.d)}${image.doubt ? `\nlikelier: ${image.doubt}` : ""}`;

function strip(kind, title, note, images) {
  const pictured = images.some((image) => image.src);
  const figures = images.map((image) =>
    html("figure", { title: describe(image) }, thumb(image),
      html("figcaption", { class: `clip ${image.doubt ? "doubt" : ""}` },
        !image.src ? image.path : image.doubt ? `${image.doubt}?` : image.typicality.toFixed(2))));
  return images.length > 0 && html("div", { class: kind }, heading(title, note),
    html("div", { class: `strip ${pictured ? "" : "names"}` }, figures));
}

function axis(values, from, to) {
  const low = Math.min(...values), span = Math.max(...values) - low || 1;
  const rough = span / 6, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((multiple) => multiple * power >= rough);
  const ticks = Array.from({ length: 8 }, (_, i) => (Math.ceil(low / step) + i) * step);
  return {
    at: (value) => from + ((value - low) / span) * (to - from),
    ticks: ticks.filter((tick) => tick <= low + span),
  };
}

function plane(group) {
  const [width, height, left, bottom, size] = [540, 450, 44, 414, 30];
  const all = [...group.points, ...group.images.map((image) => [image.z, image.d])];
  const x = axis([group.centre, ...all.map((point) => point[0])], left + size, width - size);
  const y = axis(all.map((point) => point[1]), bottom - size - 2, size / 2 + 2);
  const label = (value) => String(Number(value.toPrecision(6)));
  const dot = (z, d, kind, ...children) =>
    svg("circle", { class: `dot ${kind}`, cx: x.at(z), cy: y.at(d), r: kind ? 3.5 : 2.4 }, children);

  // A thumbnail that would hide an earlier one stays a dot.
  const placed = [], dots = [], pictures = [];
  for (const image of group.images) {
    const kind = image.doubt ? "doubt" : image.kind;
    const box = { x: x.at(image.z) - size / 2, y: y.at(image.d) - size / 2, width: size, height: size };
    const tip = svg("title", {}, describe(image));
    const hides = (other) => Math.max(Math.abs(other.x - box.x), Math.abs(other.y - box.y)) < size + 2;
    if (!image.src || placed.some(hides)) {
      dots.push(dot(image.z, image.d, kind, tip));
      continue;
    }
    placed.push(box);
    pictures.push(svg("g", {}, tip,
      svg("image", { ...box, href: image.src, preserveAspectRatio: "xMidYMid slice" }),
      svg("rect", { ...box, rx: 2, class: `frame ${kind}` })));
  }
  const centre = x.at(group.centre);
  return html("div", {}, heading("The class as a plane", "semantic value against distance"),
    svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "Scatter plot" },
      x.ticks.map((tick) => [
        svg("path", { class: "grid", d: `M${x.at(tick)} 0V${bottom}` }),
        svg("text", { x: x.at(tick), y: bottom + 14, "text-anchor": "middle" }, label(tick))]),
      y.ticks.map((tick) => [
        svg("path", { class: "grid", d: `M${left} ${y.at(tick)}H${width}` }),
        svg("text", { x: left - 5, y: y.at(tick) + 4, "text-anchor": "end" }, label(tick))]),
      svg("text", { x: (left + width) / 2, y: height - 5, "text-anchor": "middle" },
        "semantic value: how strongly it shows the class"),
      svg("text", { transform: `translate(10 ${bottom / 2}) rotate(-90)`, "text-anchor": "middle" },
        "distance from the prototype"),
      group.points.map(([z, d, doubted]) => dot(z, d, doubted ? "doubt" : "")), dots, pictures,
      svg("path", { class: "prototype", d: `M${centre} ${bottom}l-5 -9h10z` }),
      svg("text", { x: centre + (centre > width / 2 ? -60 : 9), y: bottom - 2 }, "prototype")),
    html("div", { class: "legend" },
      html("span", { class: "typical" }, "most typical"),
      html("span", { class: "atypical" }, "least typical"),
      html("span", { class: "doubt" }, "label in doubt"),
      html("span", {}, group.images.length + group.points.length < group.count ? "a sample of the rest" : "the rest")));
}

function signatures(group) {
  const [left, span, gap, pitch] = [104, 210, 16, 48];
  const rows = group.signatures.map(([title, values], row) => {
    const half = values.length / 2, step = span / half, base = 18 + row * pitch + pitch * 0.7;
    const bars = (kind, start, part) => [
      svg("path", { class: "grid", d: `M${start} ${base}h${span}` }),
      svg("path", {
        class: `bars ${kind}`, "stroke-width": step * 0.78,
        d: part.map((value, i) => `M${start + (i + 0.5) * step} ${base}v${(-value / 100) * pitch * 0.62}`).join(""),
      })];
    return [svg("text", { y: base - 4 }, title),
      bars("typical", left, values.slice(0, half)), bars("atypical", left + span + gap, values.slice(half))];
  });
  return html("div", {}, heading("Signatures", "the halves sum to the semantic value and the distance"),
    svg("svg", { viewBox: `0 0 540 ${34 + rows.length * pitch}`, role: "img", "aria-label": "Bar charts" },
      svg("text", { x: left + span / 2, y: 10, "text-anchor": "middle" }, "meaning"),
      svg("text", { x: left + span * 1.5 + gap, y: 10, "text-anchor": "middle" }, "difference"), rows));
}

function show(group) {
  for (const other of classes) other.button.setAttribute("aria-current", other === group);
  const of = (kind) => group.images.filter((image) => image.kind === kind);
  const facts = [`${count(group.count)} image${group.count === 1 ? "" : "s"}`];
  // A head recognises a mixed or junk class as well as a sound one, so that figure would mislead.
  if (classes.length > 1 && group.faults.length === 0) facts.push(`${Math.round(100 * group.recognised)}% recognised`);
  if (classes.length > 1) facts.push(`${count(group.doubted)} in doubt`);
  if (group.confused) facts.push(`most often taken for ${group.confused}`);
  document.getElementById("detail").replaceChildren(
    html("div", { class: "heading" }, html("h3", {}, group.name),
      group.faults.map((fault) => html("a", { class: "fault doubt", href: "#findings" }, fault)),
      html("span", { class: "soft" }, facts.join(" · "))),
    html("div", { class: "side" },
      strip("typical", "Most typical", "typicality, from 0 to 1", of("typical")),
      strip("atypical", "Least typical", "with the likelier class where the label is in doubt", of("atypical")),
      signatures(group)),
    plane(group));
}

const orders = {
  name: (a, b) => a.name.localeCompare(b.name, "en", { numeric: true }),
  doubted: (a, b) => b.faults.length - a.faults.length || b.doubted - a.doubted,
  recognised: (a, b) => a.recognised - b.recognised,
  count: (a, b) => a.count - b.count,
};
const search = document.getElementById("search"), order = document.getElementById("order");

function list() {
  const wanted = search.value.toLowerCase();
  const found = classes.filter((group) => group.name.toLowerCase().includes(wanted)).sort(orders[order.value]);
  document.getElementById("list").replaceChildren(...found.map((group) => group.button));
  if (found.length > 0) show(found[0]);
}

for (const group of classes) {
  group.button = html("button", { title: group.name }, thumb(group.images[0]),
    html("span", { class: "clip" }, group.name),
    group.faults.length > 0 && html("small", { class: "fault doubt", title: group.faults.join("; ") }, "!"),
    group.doubted > 0 && html("small", { class: "doubt", title: "labels in doubt" }, count(group.doubted)),
    html("small", { title: "images" }, count(group.count)));
  group.button.onclick = () => show(group);
}
search.oninput = order.onchange = list;
list();
