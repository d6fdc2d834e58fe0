// The mesh with its traffic, in which the chip of the heat maps is chosen.

const ARROWS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

const chipAt = (chips, row, column) => chips.findIndex(({ at }) => at[0] === row && at[1] === column);

/** The next chip in use in a direction. Idle ones can leave a row or a column without any. */
function chipTowards(chips, from, [down, right]) {
  const distance = ({ at }) => {
    const [rows, columns] = [at[0] - chips[from].at[0], at[1] - chips[from].at[1]];
    const ahead = rows * down + columns * right;
    return ahead > 0 ? ahead + 1000 * Math.abs(rows * right + columns * down) : Infinity;
  };
  const distances = chips.map(distance);
  const least = Math.min(...distances);
  return least < Infinity ? distances.indexOf(least) : from;
}

function meshMap(width, { mesh: [rows, columns], chips, ethernet }) {
  const cells = cellsOf(width, rows, columns, 110);
  const busiest = ethernet.at(-1);

  // A link that wraps round is a stub at each of its ends.
  const ethernetLink = ({ from, to, bytes, text }) => {
    const apart = [to[1] - from[1], to[0] - from[0]];
    const wraps = Math.abs(apart[0] + apart[1]) > 1;
    const way = apart.map((distance) => Math.sign(distance) * (wraps ? -1 : 1));
    const title = `${chipName(from)} to ${chipName(to)}: ${text}`;
    const stroke = ([row, column], length) =>
      link(cells, [column, row], way, length, ratio(bytes, busiest.bytes), title);
    return wraps ? [stroke(from, 0.5), stroke(to, -0.5)] : stroke(from, 1);
  };

  const chip = (_, place) => {
    const [row, column] = [Math.floor(place / columns), place % columns];
    const [index, name] = [chipAt(chips, row, column), chipName([row, column])];
    const [x, y] = [cells.x(column), cells.y(row)];
    const attributes =
      index < 0 ? { class: "absent" } : { class: "node chip", role: "radio", "data-chip": index };
    return [
      square(x, y, 0.64 * cells.pitch, attributes, tooltip(index < 0 ? `${name} is idle` : name)),
      cells.pitch > 36 ? label(x, y, "middle on-cold", `${row},${column}`) : [],
    ];
  };

  const boxes = Array.from({ length: rows * columns }, chip);
  const chart = canvas(width, cells.height, "The mesh's chips", ethernet.map(ethernetLink), boxes);
  return [
    filled(chart, { role: "radiogroup" }, []),
    busiest ? heatScale(busiest.text) : caption("Nothing travels between chips."),
    chips.length > 1 ? caption("Choose the chip of the heat maps by a click or the arrow keys.") : [],
  ];
}

function drawMaps(root, { maps }) {
  const [cores, noc, mesh] = [".core-map", ".noc-map", ".mesh-map"].map((x) => root.querySelector(x));
  let chosen = 0;

  function choose(index) {
    chosen = index;
    show(cores, coreMap(cores.clientWidth, maps, maps.chips[chosen]));
    show(noc, nocMap(noc.clientWidth, maps, maps.chips[chosen]));
    for (const box of root.querySelectorAll(".chip")) {
      const isChosen = Number(box.dataset.chip) === chosen;
      filled(box, { "aria-checked": isChosen, tabindex: isChosen ? 0 : -1 }, []);
    }
  }

  mesh?.addEventListener("click", ({ target }) => {
    if (target.matches(".chip")) {
      choose(Number(target.dataset.chip));
    }
  });
  mesh?.addEventListener("keydown", (event) => {
    if (event.key in ARROWS) {
      event.preventDefault();
      choose(chipTowards(maps.chips, chosen, ARROWS[event.key]));
      mesh.querySelector('[aria-checked="true"]').focus();
    }
  });
  drawToFit(cores, () => {
    if (mesh) {
      show(mesh, meshMap(mesh.clientWidth, maps));
    }
    choose(chosen);
  });
}
