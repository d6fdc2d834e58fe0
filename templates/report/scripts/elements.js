// Builds elements. Names reach the page only as text nodes and attribute values.

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    element.append(child);
  }
  return element;
}

const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function show(holder, ...children) {
  holder.replaceChildren();
  filled(holder, {}, children);
}

const canvas = (width, height, title, ...children) =>
  svg("svg", { width, height, role: "group", "aria-label": title }, children);

const line = (x1, y1, x2, y2, kind) => svg("line", { x1, y1, x2, y2, class: kind });
const label = (x, y, kind, text) => svg("text", { x, y, class: kind }, text);
const tooltip = (text) => svg("title", {}, text);
const caption = (text) => html("small", { class: "caption" }, text);

const square = (x, y, side, attributes, ...children) =>
  svg(
    "rect",
    { x: x - side / 2, y: y - side / 2, width: side, height: side, rx: side / 7, ...attributes },
    children,
  );

/** Text that may wrap after the marks between a name's parts. */
const breakable = (text, places = /(?<=[./:_])(?=\D)/) =>
  text.split(places).map((part) => [part, html("wbr")]);

/** A line of a list, which selects an op. */
const entry = (number, { name, kind }, amount) =>
  html(
    "button",
    { class: "entry", "data-ops": number },
    html("span", {}, breakable(name), " ", html("small", {}, kind)),
    html("b", {}, amount),
  );

/** Draws at the holder's own width, so that text has the same size on any screen. */
function drawToFit(holder, draw) {
  let drawn = 0;
  const fit = () => {
    if (holder.clientWidth && holder.clientWidth !== drawn) {
      draw((drawn = holder.clientWidth));
    }
  };
  new ResizeObserver(() => requestAnimationFrame(fit)).observe(holder);
  fit();
}
