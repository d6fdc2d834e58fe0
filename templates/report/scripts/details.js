// The panel beside the roofline: the costliest of several ops, or all about a single one.

const LISTED_OPS = 100;

function listOf(numbers, { ops }, title) {
  const costliest = numbers.toSorted((a, b) => ops[b].ns - ops[a].ns).slice(0, LISTED_OPS);
  const cut = numbers.length > LISTED_OPS ? html("small", {}, `the first ${LISTED_OPS}`) : [];
  return [html("h3", {}, title, cut), costliest.map((n) => entry(n, ops[n], ops[n].time))];
}

function detailsOf(number, { ops, roofline }) {
  const op = ops[number];
  const point = roofline.points.find((each) => each.op === number);
  const part = ([bound, name, ns, text]) =>
    html(
      "div",
      { class: `part ${bound}`, style: `--bar: ${ratio(ns, op.ns)}` },
      html("span", {}, name),
      html("i"),
      html("b", {}, text),
    );

  return [
    html("h3", {}, html("span", {}, breakable(op.name)), html("small", {}, op.time)),
    html("p", {}, `${op.kind} ${op.result}`, op.module !== op.name ? ` in ${op.module}` : ""),
    point ? html("p", {}, `${compact(point.gflops)} GFLOP/s per chip`) : [],
    op.parts.map(part),
    op.parts.length ? html("p", {}, "Each resource's time by itself. Most of them overlap.") : [],
    op.plan ? html("p", {}, html("b", {}, "Plan: "), breakable(op.plan)) : [],
  ];
}

function drawDetails(root, call, selection) {
  const panel = root.querySelector(".details");
  selection.watch(() => {
    const numbers = [...selection.ops];
    if (numbers.length === 1) {
      show(panel, detailsOf(numbers[0], call));
    } else if (selection.isActive) {
      show(panel, listOf(numbers, call, "Selected ops"));
    } else {
      show(panel, listOf([...call.ops.keys()], call, "Costliest ops"));
    }
  });
}
