// Starts the page. A call is drawn when it is first shown, and the toolbar serves the shown one.

const { calls, speeds } = JSON.parse(document.getElementById("data").textContent);
const [filter, status, clear] = ["filter", "status", "clear"].map((id) => document.getElementById(id));
const roots = [...document.querySelectorAll(".call")];
const selections = [];
let shown = roots.findIndex((root) => !root.hidden);

const percent = new Intl.NumberFormat("en", {
  style: "percent",
  minimumFractionDigits: 1,
  roundingMode: "halfEven",
}).format;

function showStatus() {
  const [selection, { ops, ns }] = [selections[shown], calls[shown]];
  const picked = [...selection.ops].map((number) => ops[number]);
  const share = ratio(picked.reduce((sum, op) => sum + op.ns, 0), ns);
  const what = picked.length === 1 ? picked[0].name : `${picked.length} of ${ops.length} ops`;

  status.textContent = selection.isActive ? `${what}: ${percent(share)} of the time` : "";
  clear.hidden = !selection.isActive;
  if (filter.value !== selection.query) {
    filter.value = selection.query;
  }
}

function showCall(index) {
  const [query, root, call] = [filter.value, roots[index], calls[index]];
  shown = index;
  roots.forEach((each) => (each.hidden = each !== root));

  if (!selections[index]) {
    const selection = (selections[index] = new Selection(call.ops));
    const views = call.ops.length ? [drawTable, drawMemory, drawRoofline, drawDetails] : [];
    [linkMarkup, ...views, drawMaps].forEach((draw) => draw(root, call, selection));
    selection.watch(showStatus);
  }
  selections[index].filter(query);
}

filter.addEventListener("input", () => selections[shown].filter(filter.value));
clear.addEventListener("click", () => selections[shown].filter(""));
addEventListener("keydown", ({ key }) => key === "Escape" && selections[shown].filter(""));
for (const radio of document.getElementsByName("call")) {
  radio.addEventListener("change", () => showCall(Number(radio.value)));
}

if (speeds) {
  const holder = document.getElementById("speeds");
  drawToFit(holder, (width) => show(holder, speedChart(width, speeds)));
}
showCall(shown);
