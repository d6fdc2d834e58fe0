// The table of ops. A member of it is an op's number, or a group with members of its own.

/** The costliest groups start open, as long as the table stays this short. */
const OPENING_ROWS = 40;

const isGroup = (member) => typeof member === "object";
const isLongList = (group) => group.members.length > 4 && !group.members.some(isGroup);
const groupsIn = (members) => members.filter(isGroup).flatMap((x) => [x, ...groupsIn(x.members)]);

function openAtFirst(top, { ops, ns }) {
  const timeOf = (group) => group.ops.reduce((sum, number) => sum + ops[number].ns, 0);
  const [open, closed] = [new Set(), top.filter(isGroup)];
  let rows = top.length;
  while (closed.length) {
    const group = closed.sort((a, b) => timeOf(a) - timeOf(b)).pop();
    const hidesMost = timeOf(group) > ns / 2 && group.members.some(isGroup);
    if (hidesMost || (rows + group.members.length <= OPENING_ROWS && !isLongList(group))) {
      open.add(group);
      rows += group.members.length;
      closed.push(...group.members.filter(isGroup));
    }
  }
  return open;
}

function tableRow(member, { ops, columns, ns }) {
  const { cells, bound } = isGroup(member) ? member : ops[member];
  const cell = ([text, value], column) => {
    switch (columns[column]) {
      case "Node":
        return html("td", { class: "name" }, html("button", {}, breakable(text)));
      case "Share":
        return html("td", { class: "number timed", style: `--bar: ${ratio(value, ns)}` }, text);
      case "Bound":
        return html("td", { class: "bound" }, text);
      case "Design":
      case "Intrinsic":
        return html("td", {}, breakable(text));
      default:
        return typeof value === "number"
          ? html("td", { class: "number" }, text)
          : html("td", {}, breakable(text, /(?<=:)/));
    }
  };
  const attributes = isGroup(member)
    ? { class: `group ${bound}`, "data-ops": member.ops.join(" ") }
    : { class: `op ${bound}`, "data-ops": member };
  return html("tr", attributes, cells.map(cell));
}

function drawTable(root, call, selection) {
  const [table, grouping, unfold] = [".ops", ".grouping", ".unfold"].map((x) => root.querySelector(x));
  const [body, rows] = [html("tbody"), new Map()];
  const collator = new Intl.Collator("en", { numeric: true });
  const valueOf = (member, column) => (isGroup(member) ? member : call.ops[member]).cells[column][1];
  const isNumeric = (column) => typeof valueOf(0, column) === "number";
  const top = () => call.groupings[grouping.selectedIndex][1];
  let [open, order] = [new Set(), { column: 0, sign: 1 }];

  function rowOf(member) {
    if (!rows.has(member)) {
      rows.set(member, tableRow(member, call));
      if (isGroup(member)) {
        rows.get(member).querySelector("button").addEventListener("click", (event) => {
          event.stopPropagation();
          open.delete(member) || open.add(member);
          update();
        });
      }
    }
    return rows.get(member);
  }

  function compare(a, b) {
    const [first, second] = [a, b].map((member) => valueOf(member, order.column));
    return order.sign * (isNumeric(order.column) ? first - second : collator.compare(first, second));
  }

  const rowsOf = (members, depth) =>
    members.toSorted(compare).flatMap((member) => {
      const row = rowOf(member);
      const isOpen = open.has(member);
      const own = isGroup(member) ? member.ops : [member];
      row.style.setProperty("--depth", depth);
      row.classList.toggle("marked", !isOpen && selection.hasAny(own));
      if (isGroup(member)) {
        row.querySelector("button").ariaExpanded = isOpen;
      }
      return isOpen ? [row, ...rowsOf(member.members, depth + 1)] : row;
    });

  /** A filter lists its ops without groups, whose subtotals would count others too. */
  function update() {
    const focused = document.activeElement;
    const shown = rowsOf(selection.matches ? [...selection.matches] : top(), 0);
    if (shown.length !== body.rows.length || shown.some((row, at) => row !== body.rows[at])) {
      show(body, shown);
      focused.focus({ preventScroll: true });
    }
    const groups = groupsIn(top());
    unfold.textContent = groups.every((group) => open.has(group)) ? "Fold all" : "Unfold all";
    unfold.disabled = !groups.length || Boolean(selection.matches);
    grouping.disabled = Boolean(selection.matches);
  }

  function follow() {
    if (selection.ops.size === 1) {
      groupsIn(top()).filter((group) => selection.hasAny(group.ops)).forEach((x) => open.add(x));
    }
    update();
    revealMarked(table.parentElement);
  }

  function regroup() {
    open = openAtFirst(top(), call);
    follow();
  }

  const headers = call.columns.map((title, column) => {
    const header = html("th", { class: isNumeric(column) ? "number" : "" }, html("button", {}, title));
    header.classList.toggle("name", title === "Node");
    header.ariaSort = column === 0 ? "ascending" : null;
    header.addEventListener("click", () => {
      const usual = column > 0 && isNumeric(column) ? -1 : 1;
      order = { column, sign: column === order.column ? -order.sign : usual };
      headers.forEach((each) => (each.ariaSort = null));
      header.ariaSort = order.sign > 0 ? "ascending" : "descending";
      update();
    });
    return header;
  });

  unfold.addEventListener("click", () => {
    const groups = groupsIn(top());
    open = new Set(groups.every((group) => open.has(group)) ? [] : groups);
    update();
  });
  grouping.addEventListener("change", regroup);

  show(grouping, call.groupings.map(([name]) => html("option", {}, name)));
  show(table, html("thead", {}, html("tr", {}, headers)), body);
  regroup();
  selection.watch(follow);
}
