// Scales and axes. A frame is a plot's edges in pixels, and a tick is a value with its text.

const largest = (numbers) => numbers.reduce((a, b) => Math.max(a, b), 0);
const ratio = (part, whole) => (whole > 0 ? part / whole : 0);

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;

const linear = (most, from, to) => (value) => from + (to - from) * ratio(value, most);

const logarithmic = (least, most, from, to) => (value) =>
  from + ((to - from) * Math.log(value / least)) / Math.log(most / least);

/** Leaves out as many ticks as would be closer than `gap` pixels. */
function spaced(ticks, scale, gap) {
  const pitch = ticks.length > 1 ? Math.abs(scale(ticks[1][0]) - scale(ticks[0][0])) : gap;
  return ticks.filter((_, index) => index % Math.ceil(gap / pitch) === 0);
}

const xAxis = (ticks, x, { top, bottom }, gap = 64) =>
  spaced(ticks, x, gap).map(([value, text]) => [
    line(x(value), top, x(value), bottom, "rule"),
    label(x(value), bottom + 13, "middle", text),
  ]);

const yAxis = (ticks, y, { left, right }) =>
  spaced(ticks, y, 18).map(([value, text]) => [
    line(left, y(value), right, y(value), "rule"),
    label(left - 8, y(value), "end", text),
  ]);
