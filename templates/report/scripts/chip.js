// Heat maps of one chip's cores and NoC links.

const MAP_HEIGHT = 330;

const chipName = ([row, column]) => `chip (${row}, ${column})`;
const heat = (fraction) => `color-mix(in oklab, var(--hot) ${100 * fraction}%, var(--cold))`;
const heatScale = (most) => html("small", { class: "scale" }, "0", html("i"), most);

/** Centres a grid of cells on a map. */
function cellsOf(width, rows, columns, largestPitch) {
  const pitchY = Math.min(MAP_HEIGHT / rows, largestPitch, (1.3 * width) / columns);
  const pitchX = Math.min(width / columns, 1.6 * pitchY);
  return {
    pitchX,
    pitchY,
    pitch: Math.min(pitchX, pitchY),
    height: rows * pitchY,
    x: (column) => width / 2 + (column - (columns - 1) / 2) * pitchX,
    y: (row) => (row + 0.5) * pitchY,
  };
}

/** A link from a cell to its neighbour, beside the link that comes back. */
function link({ x, y, pitch }, [column, row], [dx, dy], length, fraction, title) {
  const aside = 0.09 * pitch;
  return svg(
    "line",
    {
      x1: x(column) + aside * dy,
      y1: y(row) - aside * dx,
      x2: x(column + length * dx) + aside * dy,
      y2: y(row + length * dy) - aside * dx,
      style: `stroke: ${heat(fraction)}; stroke-width: ${0.14 * pitch}`,
    },
    tooltip(title),
  );
}

function coreMap(width, maps, { at, cores }) {
  const columns = maps.core_xs.length;
  const { x, y, pitch, pitchX, pitchY, height } = cellsOf(width, maps.core_ys.length, columns, 80);
  const [most, , mostText] = cores.reduce((a, b) => (b[0] > a[0] ? b : a));

  const cell = ([ns, time, share], core) => {
    const [row, column] = [Math.floor(core / columns), core % columns];
    const [width, height] = [0.94 * pitchX, 0.91 * pitchY];
    const box = { x: x(column) - width / 2, y: y(row) - height / 2, width, height, rx: pitch / 9 };
    const ink = ratio(ns, most) > 0.55 ? "middle on-hot" : "middle on-cold";
    return [
      svg(
        "rect",
        { ...box, style: `fill: ${heat(ratio(ns, most))}` },
        tooltip(`core (${row}, ${column}) computes for ${time}`),
      ),
      pitchX > 32 && pitchY > 16 && ns > 0 ? label(x(column), y(row), ink, share) : [],
    ];
  };
  return [
    canvas(width, height, "Heat map of the cores", cores.map(cell)),
    heatScale(mostText),
    caption(`The cores of ${chipName(at)}.`),
  ];
}

function nocMap(width, maps, { links }) {
  const [rows, columns] = maps.noc;
  const cells = cellsOf(width, rows, columns, 80);
  const [most, mostText] = links.at(-1)?.slice(-2) ?? [0, "0"];

  // A link that wraps round is a stub that leaves the grid.
  const nocLink = ([noc, x, y, axis, bytes, text]) => {
    const way = noc === 0 ? 1 : -1;
    const [dx, dy] = axis === "x" ? [way, 0] : [0, way];
    const wraps = x + dx < 0 || x + dx >= columns || y + dy < 0 || y + dy >= rows;
    const title = `NoC ${noc} from x=${x} y=${y} along ${axis}: ${text}`;
    return link(cells, [x, y], [dx, dy], wraps ? 0.5 : 1, ratio(bytes, most), title);
  };
  const node = ([x, y], kind, name) =>
    square(cells.x(x), cells.y(y), 0.42 * cells.pitch, { class: kind }, tooltip(name));

  const cores = maps.core_ys.map((y, row) =>
    maps.core_xs.map((x, column) => node([x, y], "node", `core (${row}, ${column})`)),
  );
  const others = maps.isArray
    ? maps.core_xs.map((x) => [
        node([x, 0], "filled dram", `shim tile (${x}, 0)`),
        node([x, 1], "filled launch", `memory tile (${x}, 1)`),
      ])
    : [
        maps.dram_banks.map((at, bank) => node(at, "filled dram", `DRAM bank ${bank}`)),
        node(maps.pcie, "filled pcie", "PCIe"),
      ];

  return [
    canvas(width, cells.height, "Heat map of the NoC links", links.map(nocLink), cores, others),
    heatScale(mostText),
    caption(
      maps.isArray
        ? "Shim tiles, which reach DRAM, are orange, and memory tiles grey."
        : "Reads run right and down, writes up and left. DRAM is orange and PCIe pink.",
    ),
  ];
}
