// Each op's estimated rate against its arithmetic per byte of DRAM, under the chip's peaks.

const LARGEST_RADIUS = 10;

/** The powers of ten that enclose some values, as ticks. */
function decades(values) {
  const first = Math.floor(Math.log10(values.reduce((a, b) => Math.min(a, b))));
  const last = Math.max(first + 1, Math.ceil(Math.log10(largest(values))));
  return Array.from({ length: last - first + 1 }, (_, n) => 10 ** (first + n)).map((x) => [x, compact(x)]);
}

/** Ops that would overlap share the dot of the costliest, so every dot can be pointed at. */
function dotsOf(places, ops) {
  const dots = [];
  for (const place of places.toSorted((a, b) => ops[b.op].ns - ops[a.op].ns)) {
    const isNear = (dot) => Math.hypot(dot.x - place.x, dot.y - place.y) < 1.7 * LARGEST_RADIUS;
    const dot = dots.find(isNear) ?? dots[dots.push({ ...place, ops: [], ns: 0 }) - 1];
    dot.ops.push(place.op);
    dot.ns += ops[place.op].ns;
  }
  return dots;
}

function drawDot(dot, longestNs, ops) {
  const count = dot.ops.length;
  const least = count > 9 ? 9 : count > 1 ? 7.5 : 4;
  const r = least + (LARGEST_RADIUS - least) * Math.sqrt(dot.ns / longestNs);
  const others = count > 1 ? `, and ${count - 1} near it` : "";
  const title = `${ops[dot.op].name}: ${compact(dot.gflops)} GFLOP/s${others}`;
  return svg(
    "g",
    { class: `dot ${ops[dot.op].bound}`, "data-ops": dot.ops.join(" "), tabindex: 0, role: "button" },
    tooltip(title),
    svg("circle", { cx: dot.x, cy: dot.y, r }),
    count > 1 ? label(dot.x, dot.y, "middle", count) : [],
  );
}

function rooflineChart(width, { ops, roofline: { points, peaks, bandwidth } }) {
  const frame = { left: 44, right: width - 64, top: 18, bottom: 310 };
  const { left, right, top, bottom } = frame;
  const noDram = right + 36;
  const peak = largest(peaks.map(([, rate]) => rate));

  const intensities = points.map((point) => point.intensity).filter(Boolean);
  const across = decades([1, peak / bandwidth / 4, (4 * peak) / bandwidth, ...intensities]);
  const up = decades([across[0][0] * bandwidth, peak, ...points.map((point) => point.gflops)]);
  const x = logarithmic(across[0][0], across.at(-1)[0], left, right);
  const y = logarithmic(up[0][0], up.at(-1)[0], bottom, top);

  const place = (point) => ({
    ...point,
    x: point.intensity ? x(point.intensity) : noDram,
    y: y(point.gflops),
  });
  const dots = dotsOf(points.map(place), ops);
  const longestNs = largest(dots.map((dot) => dot.ns));
  const ceiling = ([name, rate]) => [
    line(x(rate / bandwidth), y(rate), right, y(rate), "limit"),
    label(x(rate / bandwidth) - 8, y(rate) - 2, "end", name),
  ];

  return canvas(
    width,
    bottom + 42,
    "Roofline",
    xAxis(across, x, frame, 34),
    yAxis(up, y, frame),
    line(left, y(across[0][0] * bandwidth), x(peak / bandwidth), y(peak), "limit"),
    peaks.map(ceiling),
    label(noDram, bottom + 13, "middle", "no"),
    label(noDram, bottom + 26, "middle", "DRAM"),
    label((left + right) / 2, bottom + 33, "middle", "FLOP per byte of DRAM"),
    dots.map((dot) => drawDot(dot, longestNs, ops)),
  );
}

function drawRoofline(root, call, selection) {
  const holder = root.querySelector(".roofline");
  function follow() {
    holder.classList.toggle("has-selection", selection.isActive);
    for (const dot of holder.querySelectorAll(".dot")) {
      dot.classList.toggle("marked", selection.hasAny(opsOf(dot)));
    }
  }

  holder.addEventListener("keydown", (event) => {
    if (["Enter", " "].includes(event.key)) {
      event.preventDefault();
      selection.pick(opsOf(event.target));
    }
  });
  drawToFit(holder, (width) => {
    show(holder, rooflineChart(width, call));
    follow();
  });
  selection.watch(follow);
}
