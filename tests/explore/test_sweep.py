"""`meshc sweep` gives what separate reports would, as a table, a CSV file and a page."""

import csv
import html
import json
import re
from itertools import product

import pytest

import meshc
from meshc import pipeline
from meshc.errors import InternalError
from meshc.explore import estimators
from support.checkpoints import FAMILIES, write_config
from support.models import make_model, node, random_floats, save
from support.programs import assert_refused
from support.programs import meshc as command

HOSTILE = '=1+1;@A1</td><img src=x onerror="alert(1)">\x1b[2J'
RATE = "chip.dram_bank_gb_per_s"


def product_model(rows=64):
    nodes = [node("MatMul", [HOSTILE, "w"], "a", HOSTILE), node("Relu", ["a"], "y")]
    return make_model(nodes, {HOSTILE: ("f4", (rows, 512))}, ["y"], {"w": random_floats(512, 512)})


@pytest.fixture
def model(tmp_path):
    return save(product_model(), tmp_path / "m.onnx")


@pytest.fixture
def checkpoint(tmp_path):
    write_config(tmp_path, FAMILIES["llama"] | {"model_type": "llama", "num_hidden_layers": 1})
    return tmp_path


def swept(model, folder, *arguments):
    result = command("sweep", model, *arguments, "-o", folder / "s.csv", "-o", folder / "s.html")
    assert result.exit_code == 0, result.output
    with (folder / "s.csv").open(newline="") as file:
        return list(csv.DictReader(file)), result.stdout, (folder / "s.html").read_text()


def reported(model, folder, *arguments):
    result = command("report", model, *arguments, "--stats", folder / "r.json")
    assert result.exit_code == 0, result.output
    return json.loads((folder / "r.json").read_text())


@pytest.mark.parametrize("jobs", [1, 3])
def test_rows_come_in_order_and_equal_separate_reports(model, tmp_path, jobs):
    vary = ["--vary", "target=n300,n150", "--vary", f"{RATE}=24, 2", "--vary", "dtype=bf16,f32"]
    shared = ["--set", "chip.grid=4x4"]
    rows, _, _ = swept(model, tmp_path, *vary, *shared, "--jobs", jobs)

    combinations = list(product(["n300", "n150"], ["24", "2"], ["bf16", "f32"]))
    assert [(row["target"], row[RATE], row["dtype"]) for row in rows] == combinations
    for row, (target, rate, dtype) in zip(rows, combinations, strict=True):
        own = ["--target", target, "--set", f"{RATE}={rate}", "--dtype", dtype]
        run = reported(model, tmp_path, *own, *shared)
        assert (row["fits"], float(row["device_ns"])) == ("true", run["device_ns"])


def test_a_checkpoint_gives_the_figures_of_its_reports(checkpoint, tmp_path):
    vary = ["--vary", "batch=2,1", "--vary", "context=64,16", "--vary", "precision=performance"]
    rows, table, page = swept(checkpoint, tmp_path, *vary, "--prompt-tokens", 32)

    assert [row["fits"] for row in rows] == ["true", "false"] * 2
    assert "the context holds 16" in rows[1]["reason"]
    assert "Tokens/s in all" in table and page.count("<svg") == 9
    for row in rows[::2]:
        sizes = ["--batch", row["batch"], "--context", 64, "--prompt-tokens", 32]
        run = reported(checkpoint, tmp_path, *sizes, "--precision", "performance")
        for name in ("device_ns", "first_token_ns", "tokens_per_s_per_user", "max_context"):
            assert float(row[name]) == run[name]


def test_points_share_the_import_of_each_shape(monkeypatch):
    imports, load = [], pipeline.load_model
    monkeypatch.setattr(pipeline, "load_model", lambda *a, **k: imports.append(k) or load(*a, **k))
    vary = {"chip.grid": [(1, 1), "2x2"], "dim.Rows": [32, 256], "level": range(2)}
    sweep = meshc.sweep(product_model("Rows"), vary, jobs=1, dtype="bf16")

    assert [each["dims"] for each in imports] == [{"Rows": 32}, {"Rows": 256}]
    times = [row["device_ns"] for row in sweep.rows]
    assert len(times) == 8 and times[0] < times[2]


def test_an_array_and_a_tile_chip_share_a_sweep(model):
    rows = meshc.sweep(model, {"target": ["npu1", "n150"], "weights": ["bf16", "bfp8"]}).rows
    assert [row["fits"] for row in rows] == [True, False, True, True]


def test_a_point_that_does_not_fit_is_a_row_whose_names_stay_text(model, tmp_path):
    rows, table, page = swept(model, tmp_path, "--vary", "chip.l1_bytes=1 KiB,105000,1 MiB")

    assert [row["fits"] for row in rows] == ["false", "false", "true"]
    assert [row["device_ns"] for row in rows[:2]] == ["", ""]
    assert "leaves nothing" in rows[0]["reason"] and "out of L1" in rows[1]["reason"]
    assert rows[1]["reason"].startswith("'=1+1;'@A1")
    assert table.count("does not fit: ") == 2 and "\x1b" not in table
    assert "<img" not in page and "<script" not in page and "<img src=x" in html.unescape(page)


@pytest.mark.parametrize("name", ["=A1", "+A1", "-A1", "@A1", " =A1", "x;=A1", '"><b>,\r=A1'])
def test_keys_values_and_the_model_s_name_stay_text(name, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    model, rules = save(product_model(name), tmp_path / f"{name}.onnx"), f"{name.strip()}.yaml"
    (tmp_path / rules).write_text("version: 1\n")
    vary = {"precision": [rules], f"dim.{name}": [32]}
    sweep = with_times(monkeypatch, model, vary, [100])
    sweep.save("s.csv")
    sweep.save("s.html")

    for delimiter in ",;":
        with (tmp_path / "s.csv").open(newline="") as file:
            rows = list(csv.reader(file, delimiter=delimiter))
        assert len(rows) == 2
        assert not [x for row in rows for x in row if x.lstrip().startswith(tuple("=+-@"))]
    page = (tmp_path / "s.html").read_bytes().decode()
    assert '"><b>,' not in page and f"<td>{rules}</td>" in html.unescape(page)


@pytest.mark.parametrize("fault", [InternalError.at("fc", "a pass", "a slip"), KeyError("a slip")])
@pytest.mark.parametrize(("stage", "jobs"), [("prepare", 1), ("estimate", 1), ("estimate", 2)])
def test_a_fault_of_meshc_s_is_reported_and_loses_no_other_row(
    stage, jobs, fault, model, monkeypatch, tmp_path
):
    expected = meshc.sweep(model, "level=0,2", jobs=1).rows
    sound = getattr(estimators.ModelEstimator, stage)

    def fail(self, request):
        if request.options.level == 1:
            raise fault
        return sound(self, request)

    monkeypatch.setattr(estimators.ModelEstimator, stage, fail)
    with pytest.raises(InternalError, match=r"^at level=1: .*fault in meshc.*a slip") as caught:
        meshc.sweep(model, "level=0,1,2", jobs=jobs)
    assert caught.value.sweep.rows[::2] == expected

    files = ["-o", tmp_path / "s.csv", "-o", tmp_path / "s.html"]
    result = command("sweep", model, "--vary", "level=0,1,2", "--jobs", jobs, *files)
    assert result.exit_code == 2 and "fault in meshc" in result.stderr
    with (tmp_path / "s.csv").open() as file:
        assert [row["fits"] for row in csv.DictReader(file)] == ["true", "", "true"]
    assert "failed: " in result.stdout and "Failed: " in (tmp_path / "s.html").read_text()


@pytest.mark.parametrize("ending", [KeyboardInterrupt, MemoryError])
def test_a_stopped_sweep_keeps_its_rows_and_an_earlier_file(ending, model, monkeypatch, tmp_path):
    expected = meshc.sweep(model, "level=0", jobs=1).rows[0]["device_ns"]
    sound = estimators.ModelEstimator.estimate

    def stop(self, request):
        if request.options.level == 1:
            raise ending
        return sound(self, request)

    monkeypatch.setattr(estimators.ModelEstimator, "estimate", stop)
    (tmp_path / "old.csv").write_text("earlier")
    files = ["-o", tmp_path / "s.csv", "-o", tmp_path / "old.csv"]
    result = command("sweep", model, "--vary", "level=0,1,2", "--jobs", 1, *files)
    assert result.exit_code != 0 and "ended before this point" in result.stdout

    with (tmp_path / "s.csv").open() as file:
        first, *rest = csv.DictReader(file)
    assert float(first["device_ns"]) == expected and [row["fits"] for row in rest] == ["", ""]
    assert (tmp_path / "old.csv").read_text() == "earlier"


def test_a_size_that_no_decoder_takes_is_refused(checkpoint):
    assert_refused(command("sweep", checkpoint, "--vary", "batch=1,0"), "batch=0: give a whole")


def test_a_sweep_in_which_nothing_fits_still_has_rows(model, tmp_path):
    rows, _, page = swept(model, tmp_path, "--vary", "chip.dram_bank_bytes=1 KiB,2 KiB")
    assert [row["fits"] for row in rows] == ["false"] * 2 and "<svg" not in page


def with_times(monkeypatch, model, vary, times, **more):
    runs = ({"device_ns": ns, "ops": [], "hardware": {"calibrated": False}} | more for ns in times)
    figures = estimators._figures
    monkeypatch.setattr(estimators.ModelEstimator, "estimate", lambda *_: figures(next(runs)))
    return meshc.sweep(model, vary, jobs=1)


@pytest.mark.parametrize(
    ("vary", "times", "best"),
    [
        ({RATE: [96, 12, 24, 48]}, [499, 900, 500, 600], [0, 1, 1, 0]),
        ({RATE: [1, 2, 3, 4]}, [1000, 994, 988, 982], [1, 0, 1, 0]),
        ({"chip.grid": ["2x2", "4x4"], RATE: [1, 2]}, [900, 500, 600, 500], [1, 1, 1, 0]),
        ({"level": [0, 1, 2]}, [300, 100, 200], [0, 1, 0]),
        ({"dtype": ["f32", "bf16"], RATE: [1, 2]}, [900, 800, 400, 400], [1, 1, 1, 0]),
        ({"target": ["t3000", "n300"]}, [100, 100], [0, 1]),
    ],
)
def test_the_best_trade_offs_are_marked(vary, times, best, model, monkeypatch, tmp_path):
    sweep = with_times(monkeypatch, model, vary, times)
    sweep.save(tmp_path / "s.html")

    assert [point.best for point in sweep.points] == best
    assert len(re.findall(r"(?m)^\* (?!The best)", str(sweep))) == sum(best)
    assert (tmp_path / "s.html").read_text().count('<tr class="best">') == sum(best)


def test_a_likely_range_gives_two_columns(model, monkeypatch):
    sweep = with_times(monkeypatch, model, "level=1", [100], device_ns_range=[80, 130])

    assert (sweep.rows[0]["device_ns_low"], sweep.rows[0]["device_ns_high"]) == (80, 130)
    assert "80 ns to 130 ns" in str(sweep)


def test_a_point_without_a_range_keeps_its_columns(model):
    sweep = meshc.sweep(model, "target=n150,npu1", jobs=1)
    header, *rows = (re.split(r"  +", line[2:]) for line in str(sweep).splitlines()[2:5])

    assert [row["device_ns_low"] is None for row in sweep.rows] == [False, True]
    assert [len(row) for row in rows] == [len(header)] * 2


def test_commas_inside_a_value_do_not_split_it(model, monkeypatch):
    vary = ["target=t3000", "mesh=1x2@1,2,1x1", "formats=[f32, bf16],[bf16]"]
    sweep = with_times(monkeypatch, model, vary, [1] * 4)
    assert [axis.labels for axis in sweep.axes[1:]] == [
        ("1x2@1,2", "1x1"),
        ("[f32, bf16]", "[bf16]"),
    ]


def test_the_value_default_leaves_an_option_out(model, tmp_path):
    vary = [f"--vary={key}=default" for key in ("level", "links", "data_tiled", "dtype")]
    (row,), _, _ = swept(model, tmp_path, *vary, "-O0", "--dtype", "bf16")
    assert float(row["device_ns"]) == reported(model, tmp_path)["device_ns"]


MANY = ",".join(map(str, range(1, 101)))


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["--vary", "chip.dram_bank_gbps=1,2"], f"did you mean '{RATE}'"),
        (["--vary", "l1_byte=1,2"], "did you mean 'chip.l1_bytes'"),
        (["--vary", "dtyp=f32"], "did you mean 'dtype'"),
        (["--vary", "context=32"], "it is for a checkpoint"),
        (["--vary", "zzz=1"], "dim.NAME"),
        (["--vary", "dtype=f32,bf17"], "did you mean 'bf16'"),
        (["--vary", "arithmetic=ideal,silcon"], "did you mean 'silicon'"),
        (["--vary", "accumulator=f32,bf17"], "did you mean 'bf16'"),
        (["--vary", "target=n150,n15"], "did you mean 'n150'"),
        (["--vary", "chip.grid=2x2,big"], "expected rows and columns"),
        (["--vary", "level=1,x"], "not a whole number"),
        (["--vary", "level=1,9"], "level=9: give a whole number from 0 to 2"),
        (["--vary", "links=1,0"], "links=0: give a whole number from 1"),
        (["--vary", "mesh=1x1,junk"], "mesh=junk: give the rows and columns"),
        (["--vary", "submesh=1x1,1x1@0,0"], "submesh=1x1@0,0: give the rows and columns"),
        (["--vary", "dtype=f32,,bf16"], "none of them empty"),
        (["--vary", "dtype=f32", "--vary", "DTYPE=bf16"], "given twice"),
        (["--vary", f"{RATE}={MANY}", "--vary", f"chip.clock_ghz={MANY}"], "the limit is 4,096"),
        (["--vary", "level=1", "-o", "s.xlsx"], "end its name in .csv or .html"),
        (["--vary", "level=1", "--set", "chip.gird=2x2"], "did you mean 'chip.grid'"),
        (["--vary", "level=1", "--jobs", "0"], "--jobs 0"),
        (["--vary", "level=1", "--save-plan", "p.yaml"], "leave out --save-plan"),
        (["--vary", "level=0,1"], "absent.onnx"),
    ],
)
def test_mistakes_are_refused_before_the_model_is_read(arguments, phrase):
    assert_refused(command("sweep", "absent.onnx", *arguments), phrase)


def test_an_input_is_not_overwritten(model, tmp_path):
    (rules := tmp_path / "rules.csv").write_text("version: 1\n")
    result = command("sweep", model, "--vary", f"precision={rules}", "-o", rules)
    assert_refused(result, "is an input")
