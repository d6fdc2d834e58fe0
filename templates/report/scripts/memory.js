// L1 use along the estimated timeline, and the tensors that are live during one op.

function listLiveTensors(list, { ops, memory }, number, heading, remark) {
  const level = memory.levels[number];
  const live = memory.tensors.filter(({ first, last }) => first <= number && number <= last);
  show(
    list,
    html("h3", {}, heading, html("small", {}, level.allText)),
    html("p", {}, "During ", html("b", {}, breakable(ops[number].name)), `. ${remark}`),
    live.map(({ first, text }) => entry(first, ops[first], text)),
    html("div", { class: "entry" }, html("span", {}, "working buffers"), html("b", {}, level.buffersText)),
  );
}

function memoryChart(width, { ns, memory }, frame, edges) {
  const [capacity, capacityText] = memory.capacity;
  const { left, right, top, bottom } = frame;
  const y = linear(capacity, bottom, top);
  const area = (key, kind) => {
    const steps = memory.levels.map((level, n) => `V${y(level[key])}H${edges[n + 1]}`);
    return svg("path", { class: `filled ${kind}`, d: `M${left} ${bottom}${steps.join("")}V${bottom}Z` });
  };
  return canvas(
    width,
    bottom + 22,
    "L1 use over time",
    yAxis(memory.sizeTicks, y, frame),
    xAxis(memory.timeTicks, linear(ns, left, right), frame),
    area("all", "buffers"),
    area("tensors", "tensors"),
    line(left, top, right, top, "limit"),
    label(right, top - 9, "end", `capacity ${capacityText}`),
  );
}

function drawMemory(root, call, selection) {
  const [holder, list] = [".l1-chart", ".live-tensors"].map((x) => root.querySelector(x));
  const { ops, memory } = call;
  const fullest = (numbers) =>
    numbers.reduce((a, b) => (memory.levels[b].all > memory.levels[a].all ? b : a));
  const [bands, cursor] = [svg("g"), svg("line", { class: "cursor" })];
  let [frame, edges, current] = [{}, [], 0];

  function pointAt(number, heading, remark) {
    const x = (edges[number] + edges[number + 1]) / 2;
    filled(cursor, { x1: x, x2: x, y1: frame.top, y2: frame.bottom }, []);
    listLiveTensors(list, call, (current = number), heading, remark);
  }

  function band(number) {
    const width = Math.max(2, edges[number + 1] - edges[number]);
    const x = (edges[number] + edges[number + 1] - width) / 2;
    const height = frame.bottom - frame.top;
    return svg("rect", { class: "marked", x, y: frame.top, width, height, "data-op": number });
  }

  function follow() {
    const numbers = [...selection.ops];
    show(bands, numbers.map(band));
    if (numbers.length) {
      pointAt(fullest(numbers), "Pinned", numbers.length > 1 ? "It is the fullest of those selected." : "");
    } else {
      pointAt(fullest([...ops.keys()]), "Live at the peak", "Point at the chart for another op.");
    }
  }

  function opUnder({ clientX }) {
    const x = clientX - holder.getBoundingClientRect().left;
    return Math.max(0, edges.slice(0, -1).findLastIndex((edge) => edge <= x));
  }

  holder.addEventListener("pointermove", (event) => {
    if (!selection.ops.size) {
      pointAt(opUnder(event), "Live tensors", "Click to pin it.");
    }
  });
  holder.addEventListener("pointerleave", () => selection.ops.size || follow());
  holder.addEventListener("click", (event) => selection.pick([opUnder(event)]));
  holder.addEventListener("keydown", (event) => {
    const next = current + { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (next in ops) {
      event.preventDefault();
      selection.pick([next]);
    }
  });

  drawToFit(holder, (width) => {
    frame = { left: 66, right: width - 22, top: 18, bottom: 200 };
    const x = linear(call.ns, frame.left, frame.right);
    let now = 0;
    edges = [frame.left, ...ops.map((op) => x((now += op.ns)))];
    show(holder, filled(memoryChart(width, call, frame, edges), {}, [bands, cursor]));
    follow();
  });
  selection.watch(follow);
}
