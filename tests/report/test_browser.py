"""The page in Chromium, used as a person would: by pointer and keyboard, at two widths."""

import json
import re
import shutil
from functools import cache

import pytest
from playwright.sync_api import sync_playwright

from meshc.report import render_page
from support.checkpoints import LLAMA_8B, write_config
from support.models import make_model, node, save
from support.programs import REPOSITORY
from support.reports import HOSTILE, LAYERS, Report, layer_node, layered_model

pytestmark = pytest.mark.slow

OPTIONS = {
    "chip": ["--dtype", "bf16", "--layout", "node_addmm_3=l1:block_sharded:2x3:col_major"],
    "uneven": ["--target", "t3000", "--mesh", "2x3@0,1", "--parallel", "tensor"],
    "galaxy": ["--target", "galaxy", "--parallel", "tensor"],
    "array": ["--target", "npu1"],
    "decoder": ["--target", "n300", "--dtype", "bf16", "--batch", 8, "--context", 4096],
}
DECODER = LLAMA_8B | {"num_hidden_layers": 2, "vocab_size": 2048, "intermediate_size": 2048}
UNITS = {"B": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "ns": 1, "µs": 1e3, "ms": 1e6}


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    model = save(layered_model(), tmp_path_factory.mktemp("encoder") / "model.onnx")

    @cache
    def report(name, *more):
        folder = tmp_path_factory.mktemp(name)
        source = write_config(folder, DECODER) if name == "decoder" else model
        return Report.of(source, folder, *OPTIONS[name], *more)

    return report


@pytest.fixture(scope="module")
def tab():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium).new_page(offline=True)
        tab.set_default_timeout(20_000)
        yield tab


@pytest.fixture
def visit(tab, reports):
    """Opens a file or a report, and gives the call that it shows. Any script error is a failure."""

    def open_page(page, width=1280, theme="light"):
        tab.set_viewport_size({"width": width, "height": 900})
        tab.emulate_media(color_scheme=theme)
        tab.goto((reports(page).page if page in OPTIONS else page).as_uri())
        return tab.locator(".call:visible")

    errors = []

    def note(error):
        errors.append(error)

    tab.on("pageerror", note)
    yield open_page
    tab.remove_listener("pageerror", note)
    assert errors == []
    assert not re.search("NaN|Infinity|undefined", tab.inner_html("main"))


def amount(text):
    digits, _, unit = text.lstrip("~").partition(" ")
    return float(digits) * UNITS[unit] if text else 0


def rows_of(call, kind=""):
    """Each row of the table, by the titles of its columns."""
    titles = call.locator(".ops th").all_text_contents()
    cells = call.locator(f".ops tbody tr{kind}").evaluate_all(
        "(rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent))"
    )
    return [dict(zip(titles, row, strict=True)) for row in cells]


def ops_in(elements):
    lists = elements.evaluate_all("(all) => all.map((x) => x.dataset.ops ?? x.dataset.op)")
    return [[int(number) for number in each.split()] for each in lists]


def named(run, name):
    return [number for number, op in enumerate(run["ops"]) if op["name"] == name]


def assert_marked_everywhere(call, number):
    for marks in (".ops tr", ".roofline .dot", ".l1-chart rect", ".choices tr"):
        found = ops_in(call.locator(f"{marks}.marked"))
        assert found and all(number in each for each in found), marks


# One selection


def test_the_filter_marks_an_op_everywhere(visit, tab, reports):
    call = visit("chip")
    (number,) = named(reports("chip").stats, "node_addmm_3")
    tab.fill("#filter", "node_addmm_3")

    assert [row["Node"] for row in rows_of(call)] == ["node_addmm_3"]
    assert_marked_everywhere(call, number)
    assert "During node_addmm_3." in call.locator(".live-tensors").inner_text()

    tab.keyboard.press("Escape")
    assert call.locator(".marked").count() == 0 and tab.input_value("#filter") == ""


@pytest.mark.parametrize("query", ["128x768", "128 \u00d7 768", "128X76"])
def test_the_filter_finds_a_shape(visit, tab, query):
    call = visit("chip")
    tab.fill("#filter", query)
    names = [layer_node(layer, "intermediate_dense") for layer in range(LAYERS)]
    assert [row["Node"] for row in rows_of(call)] == names


@pytest.mark.parametrize("name", ["chip", "uneven"])
def test_the_filter_finds_an_op_that_the_plan_folds_into_others(visit, tab, name):
    call = visit(name)
    folded = call.locator(".choices td.name", has_text="alike").first
    hidden = folded.get_attribute("title").split("\n")[-1].partition("#")[0]
    assert hidden not in folded.inner_text()

    tab.fill("#filter", hidden)
    assert f"among them {hidden}" in folded.inner_text()
    assert call.locator(".choices tbody tr:visible:not(.marked)").count() == 0


@pytest.mark.parametrize("width", [1280, 390])
def test_every_op_of_the_roofline_can_be_pointed_at(visit, tab, reports, width):
    call, run = visit("chip", width), reports("chip").stats
    dots = call.locator(".roofline .dot")
    products = {number for number, op in enumerate(run["ops"]) if op["op"] == "matmul"}
    assert products <= {number for each in ops_in(dots) for number in each}

    for dot, numbers in zip(dots.all(), ops_in(dots), strict=True):
        dot.click()  # This fails if another element is on top.
        assert sorted(x for (x,) in ops_in(call.locator(".l1-chart .marked"))) == sorted(numbers)

    (number,) = named(run, layer_node(2, "output_dense"))
    tab.keyboard.press("Escape")
    call.locator(f'.dot[data-ops~="{number}"]').press("Enter")
    call.locator(f'.details [data-ops="{number}"]').click()
    assert_marked_everywhere(call, number)


def test_a_click_pins_the_list_of_live_tensors(visit):
    call = visit("chip")
    chart, live = call.locator(".l1-chart"), call.locator(".live-tensors p b")
    early, late = ({"position": {"x": x, "y": 100}} for x in (200, 600))

    chart.hover(**late)
    later = live.inner_text()
    chart.click(**early)
    pinned = live.inner_text()
    chart.hover(**late)
    assert live.inner_text() == pinned != later
    assert [row["Node"] for row in rows_of(call, ".marked")] == [pinned]

    ((number,),) = ops_in(call.locator(".ops .marked"))
    chart.press("ArrowRight")
    assert ops_in(call.locator(".ops .marked")) == [[number + 1]]


def test_the_table_the_plan_and_the_bounds_select_too(visit, reports):
    call, run = visit("chip"), reports("chip").stats
    (number,) = named(run, "node_addmm_30")
    for source in (".ops", ".choices"):
        call.page.keyboard.press("Escape")
        call.locator(".grouping").select_option("nothing")
        call.locator(f'{source} tr[data-ops="{number}"] button').press("Enter")
        assert_marked_everywhere(call, number)

    call.locator(".legend .launch button").click()
    marked = [number for (number,) in ops_in(call.locator(".ops .marked"))]
    assert marked == [number for number, op in enumerate(run["ops"]) if op["bound"] == "launch"]


# Groups


@pytest.mark.parametrize(
    ("name", "grouping", "label", "pattern"),
    [
        ("uneven", "layer", "layer.2", r"layer\.2/"),
        ("uneven", "layer", "head", "node_addmm"),
        ("uneven", "module", "output_dense", "output_dense"),
        ("decoder", "layer", "layers.1", r"layers\.1\."),
        ("decoder", "module", "mlp", r"\.mlp\."),
    ],
)
def test_a_group_has_the_subtotals_of_its_ops(visit, reports, name, grouping, label, pattern):
    call = visit(name)
    call.locator(".grouping").select_option(grouping)
    if call.locator(".unfold").inner_text() == "Unfold all":
        call.locator(".unfold").click()
    ops = [op for op in reports(name).stats["ops"] if re.search(pattern, op["name"])]
    (row,) = (x for x in rows_of(call, ".group") if x["Node"].split(" (")[0] == label)

    assert row["Op"] == f"{len(ops)} ops"
    assert len(rows_of(call, ".op")) == len(reports(name).stats["ops"])
    columns = {"Est. time": "device_ns", "DRAM": "dram_bytes", "Ethernet": "ethernet_bytes"}
    for title, key in columns.items():
        assert amount(row[title]) == pytest.approx(sum(op[key] for op in ops), rel=0.005)
    assert amount(row["L1"]) == pytest.approx(max(op["l1_peak_bytes"] for op in ops), rel=0.005)


def test_a_decoder_shows_both_phases_its_dram_and_its_speeds(visit, tab, reports):
    call, run = visit("decoder"), reports("decoder").stats
    prefill = reports("decoder", "--entry", "prefill").stats
    assert amount(call.locator("dd").first.inner_text().split("\n")[0]) == pytest.approx(
        run["device_ns"], rel=0.005
    )
    times = [amount(text) for text in tab.locator(".phase h3 b").all_inner_texts()]
    expected = [run["first_token_ns"], 1e9 / run["tokens_per_s_per_user"]]
    assert times == pytest.approx(expected, rel=0.005)
    for content in ("weights", "cache", "activations"):
        shown = amount(tab.inner_text(f".phase li.{content} b"))
        assert shown == pytest.approx(run["decoder"]["dram_bytes"][content], rel=0.005)

    dots = "\n".join(tab.locator("#speeds title").all_text_contents())
    speeds = {
        int(tokens): speed for speed, tokens in re.findall(r"(\S+) tokens/s with (\d+)", dots)
    }
    later = reports("decoder", "--prompt-tokens", 3072, "--chunk", 128).stats
    assert list(speeds) == [0, 128, 1024, 2048, 3072, 4095]
    assert speeds[128] == f"{run['tokens_per_s_per_user']:,.1f}" != speeds[3072]
    assert float(speeds[3072]) == pytest.approx(later["tokens_per_s_per_user"], rel=0.01)

    tab.locator(".switch").get_by_text("Prefill").click()
    call.locator(".grouping").select_option("nothing")
    shown = [amount(row["Est. time"]) for row in rows_of(call)]
    assert shown == pytest.approx([op["device_ns"] for op in prefill["ops"]], rel=0.005)


# Readability

CUT_TEXT = """() => [...document.querySelectorAll("td, th, .entry span, h1, dd")]
  .filter((x) => x.offsetParent && x.scrollWidth > x.clientWidth + 1).map((x) => x.textContent)"""

LABELS = """() => [...document.querySelectorAll("svg text")]
  .filter((x) => x.checkVisibility()).map((x) => {
  const [own, chart] = [x, x.ownerSVGElement].map((each) => each.getBoundingClientRect());
  return [own.height, own.left >= chart.left - 1 && own.right <= chart.right + 1, x.textContent];
})"""


@pytest.mark.parametrize("name", OPTIONS)
@pytest.mark.parametrize("width", [1280, 390])
def test_names_and_labels_stay_readable(visit, tab, reports, name, width):
    call = visit(name, width)
    call.locator(".grouping").select_option("nothing")
    rows = rows_of(call)

    assert [row["Node"] for row in rows] == [op["name"] for op in reports(name).stats["ops"]]
    assert all(any(row[title] for row in rows) for title in rows[0])
    assert tab.evaluate(CUT_TEXT) == []
    assert tab.evaluate("document.documentElement.scrollWidth") == width
    labels = tab.evaluate(LABELS)
    assert (
        labels and [text for height, is_whole, text in labels if height < 11 or not is_whole] == []
    )
    if width == 1280:
        assert call.locator(".ops").evaluate("(x) => x.offsetWidth <= x.parentElement.clientWidth")


@pytest.mark.parametrize(("name", "chips", "idle"), [("uneven", 6, 2), ("galaxy", 32, 0)])
def test_the_keyboard_reaches_every_chip(visit, tab, reports, name, chips, idle):
    call, run = visit(name), reports(name).stats
    assert (call.locator(".chip").count(), call.locator(".absent").count()) == (chips, idle)
    rows, columns = (sorted({chip[axis] for chip in run["chips"]}) for axis in (0, 1))

    call.locator(".choices button").last.focus()
    tab.keyboard.press("Tab")
    for row in rows:
        for column in columns:
            assert f"chip ({row}, {column})" in call.locator(".core-map .caption").inner_text()
            links = [x for x in run["links"] if run["chips"][x["chip"]] == [row, column]]
            assert call.locator(".noc-map line").count() == len(links)
            tab.keyboard.press("ArrowRight")
        for key in ["ArrowDown", *["ArrowLeft"] * len(columns)]:
            tab.keyboard.press(key)

    call.locator(".chip").first.click()
    assert f"chip ({rows[0]}, {columns[0]})" in call.locator(".core-map .caption").inner_text()


def test_the_page_names_the_model_and_its_options_and_keeps_names_as_text(visit, tab):
    call = visit("uneven")
    assert re.match(r"encoder\d+/model.onnx on t3000", tab.title())
    assert tab.inner_text(".command").endswith("--target t3000 --mesh 2x3@0,1 --parallel tensor")

    tab.fill("#filter", "onerror")
    assert {row["Node"] for row in rows_of(call)} == {HOSTILE}
    assert tab.locator("img").count() == 0


# One value for each fact


@pytest.mark.parametrize("name", ["chip", "uneven", "galaxy", "decoder"])
def test_the_table_the_plan_and_the_totals_agree(visit, reports, name):
    call, ops = visit(name), reports(name).stats["ops"]
    peak = call.locator(".figures div", has_text="L1 peak").locator("dd").inner_text()
    assert peak.split("\n")[0] == call.locator(".live-tensors h3 small").inner_text()

    call.locator(".grouping").select_option("nothing")
    rows = rows_of(call)
    assert max((row["L1"] for row in rows), key=amount) == peak.split("\n")[0]
    for row, op in zip(rows, ops, strict=True):
        assert amount(row["PCIe"]) == pytest.approx(op["pcie_bytes"], rel=0.005)
        assert amount(row.get("Ethernet", "")) == pytest.approx(op["ethernet_bytes"], rel=0.005)

    plan = call.locator(".choices").last.locator("tbody tr")
    times, chosen = (plan.locator(cell).all_inner_texts() for cell in (".number", ".chosen"))
    for numbers, time, choice in zip(ops_in(plan), times, chosen, strict=True):
        assert numbers and all(rows[x]["Layout"] in choice.split(", ") for x in numbers)
        assert amount(time) == pytest.approx(sum(ops[x]["device_ns"] for x in numbers), rel=0.005)
    assert name != "chip" or "l1:block_sharded:2x3:col_major" in [row["Layout"] for row in rows]


def test_a_tie_is_rounded_the_same_way_everywhere(visit, tab, reports, tmp_path):
    run, peak = reports("chip").stats, 344 * 1024 + 512
    ops = [op | {"l1_peak_bytes": peak} for op in run["ops"]]
    (tmp_path / "tie.html").write_text(render_page(run | {"ops": ops, "l1_peak_bytes": peak}))
    visit(tmp_path / "tie.html")
    assert len(set(re.findall(r"\b34[45] KiB", tab.inner_text("main")))) == 1


@pytest.mark.parametrize("name", ["chip", "galaxy", "decoder"])
def test_the_words_of_the_plan_have_a_key(visit, tab, name):
    text = " ".join(visit(name).locator(".chosen, .rivals").all_inner_texts())
    words = {word for split in re.findall(r"\[(.*?)\]", text) for word in split.split(", ")}
    assert name == "chip" or any("-to-d" in word for word in words)

    words |= set(re.findall(r"(?<=:)[a-z_]+\b|\b[a-z]\w+(?=:)", text))
    assert words and words <= set(tab.locator("#key dt").all_inner_texts())


# Unusual runs


def test_thousands_of_ops_sort_in_the_dark(visit, tab, reports, tmp_path):
    run = reports("chip").stats
    ops = run["ops"] * (2000 // len(run["ops"]) + 1)
    long = run | {"ops": ops, "device_ns": sum(op["device_ns"] for op in ops)}
    (tmp_path / "long.html").write_text(render_page(long))

    call = visit(tmp_path / "long.html", theme="dark")
    call.locator(".grouping").select_option("nothing")
    call.locator(".ops th", has_text="Est. time").click()
    order = [number for (number,) in ops_in(call.locator(".ops .op"))]
    assert order == sorted(range(len(ops)), key=lambda number: -ops[number]["device_ns"])
    assert int(tab.evaluate("getComputedStyle(document.body).backgroundColor")[4:6]) < 50


def test_released_statistics_and_a_model_without_ops_have_pages(visit, tmp_path):
    model = make_model([node("Identity", ["x"], "y")], {"x": ("f4", (4,))}, ["y"])
    runs = [json.loads(x.read_bytes()) for x in REPOSITORY.glob("tests/released/*/statistics.json")]
    runs.append(Report.of(save(model, tmp_path / "m.onnx"), tmp_path).stats)
    runs.append(runs[-1] | {"ops": [], "l1_tensors": [], "links": [], "device_ns": 0})

    for run in runs:
        (tmp_path / "page.html").write_text(render_page(run))
        call = visit(tmp_path / "page.html")
        assert call.locator(".core-map rect").count() > 0
        if run["ops"]:
            call.locator(".grouping").select_option("nothing")
        assert len(rows_of(call)) == len(run["ops"])
