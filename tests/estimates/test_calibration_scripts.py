"""The scripts that compare the time model with measured rows. These rows are made up."""

import csv
import shutil
import sys

import pytest

from meshc.targets import load_target
from meshc.targets.loader import target_file
from support.programs import REPOSITORY, assert_refused, execute, succeed

ACCURACY = REPOSITORY / "benchmarks" / "accuracy.py"

MATMULS = "card,grid_x,grid_y,m,k,n,dtype,fidelity,in0_storage,in1_storage,out_storage,time_ns"
COLLECTIVES = (
    "arch,links_per_direction,link_gbytes_per_s,op,topology,devices,memory,dtype,size_bytes,time_us"
)


OPS = "arch,grid_cores,op,detail,in0_shape,in0_dtype,in0_memory,in1_shape,cores,ns"


def predictions(folder, *lines):
    (folder / "rows.csv").write_text("\n".join(lines))
    succeed(sys.executable, ACCURACY, folder / "rows.csv", "-o", folder / "out.csv")
    with (folder / "out.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == [*lines[0].split(","), "predicted_ns"]
    return [float(row["predicted_ns"]) for row in rows]


def test_matmuls_follow_their_grid_and_ignore_the_measured_time(tmp_path):
    row = "n150,{},2048,2048,2048,bfp8_b,HiFi4,DRAM,DRAM,DRAM,{}"
    rows = row.format("8,8", ""), row.format("8,8", 5), row.format("4,2", "")
    whole, again, eighth = predictions(tmp_path, MATMULS, *rows)

    ideal = 64**3 * 64
    assert whole == again
    assert ideal / 64 < whole < 1.6 * ideal / 64
    assert ideal / 8 < eighth < 1.3 * ideal / 8


def test_a_row_may_use_cores_that_the_firmware_has_since_taken(tmp_path):
    row = "p150,{},10,4160,4160,4160,bfp8_b,HiFi4,DRAM,DRAM,DRAM,"
    before, since = predictions(tmp_path, MATMULS, row.format(13), row.format(11))
    assert before < since


def test_collectives_follow_their_links(tmp_path):
    size = 2**26
    row = "blackhole,{},{},4,DRAM,bf16," + f"{size},"
    cases = [("1,5", "all_gather,line"), ("2,5", "all_gather,ring")]
    cases += [("1,5", "reduce_scatter,line"), ("1,5", "all_reduce,line")]
    line, ring, scatter, both = predictions(tmp_path, COLLECTIVES, *(row.format(*c) for c in cases))

    ideal = 3 / 4 * size / 5
    assert ideal < line < 1.2 * ideal
    assert ideal / 4 < ring < 1.2 * ideal / 4
    assert both == pytest.approx(line + scatter, rel=1e-3)


def test_profiled_ops_follow_their_function_and_their_cores(tmp_path):
    row = "wormhole_b0,64,{},1x1x8192x256,bf16,l1_height_sharded,{},{},"
    rows = [
        row.format("Unary,unary=exp", "", 64),
        row.format("Unary,unary=exp", "", 16),
        row.format("BinaryNg,fn=add", "1x1x8192x256", 64),
        row.format("NeverHeardOf,", "", 64),
    ]
    exp, on_a_quarter, add, unknown = predictions(tmp_path, OPS, *rows)

    cycles = load_target("n150").chip.timing.functions.exp
    assert 32 * cycles < exp < 1.15 * 32 * cycles
    assert on_a_quarter == pytest.approx(4 * exp, rel=0.05)
    assert 0 < unknown <= add < exp / 5


def test_an_odd_row_costs_no_other_its_estimate(tmp_path):
    row = "wormhole_b0,64,Copy,,{},bfp8_b,dram_interleaved,,{},{},{}"
    rows = [
        row.format("2048x32", 64, "", "tile"),
        row.format("2048x32", 0, "n/a", "tile"),
        row.format("2048xN", 64, "", "tile"),
        row.format("2048x32", 64, "", "row_major"),
    ]
    (tmp_path / "rows.csv").write_text("\n".join([f"{OPS},in0_layout", *rows]))
    result = execute(sys.executable, ACCURACY, tmp_path / "rows.csv", "-o", tmp_path / "out.csv")
    assert result.returncode == 0
    assert "row 3 has no estimate" in result.stderr

    with (tmp_path / "out.csv").open() as file:
        usual, without_cores, unusable, by_rows = (x["predicted_ns"] for x in csv.DictReader(file))
    assert (without_cores, unusable) == (usual, "")
    assert float(by_rows) > 0


def test_an_unknown_value_is_refused(tmp_path):
    (tmp_path / "rows.csv").write_text(f"{MATMULS}\nn150,8,8,32,32,32,fp7,LoFi,DRAM,DRAM,DRAM,")
    result = execute(sys.executable, ACCURACY, tmp_path / "rows.csv", "-o", tmp_path / "out.csv")
    assert_refused(result, "fp7")
    assert not (tmp_path / "out.csv").exists()


@pytest.fixture
def fitting(monkeypatch):
    pytest.importorskip("scipy")
    monkeypatch.syspath_prepend(ACCURACY.parent)
    return pytest.importorskip("fit_ops")


def test_the_fit_finds_the_constants_behind_the_rows(fitting, tmp_path):
    """One row is off by half, which neither bends the fit nor hides in the validation."""
    sizes = [2**power for power in range(14, 24)]
    on_link = [3 / 4 * size for size in sizes]
    times = [7000 + 3 * 2500 + min(sent, 3 * 12000) / 10 + sent / (10 * 0.6) for sent in on_link]
    times[5] *= 2
    lines = [
        f"blackhole,1,10,all_gather,line,4,DRAM,bf16,{size},{ns / 1000}"
        for size, ns in zip(sizes, times, strict=True)
    ]
    (tmp_path / "rows.csv").write_text("\n".join([COLLECTIVES, *lines]))

    constants, (validation,) = fitting.calibrate_chips(fitting.samples_in([tmp_path / "rows.csv"]))
    assert constants["Blackhole"]["gather.line_efficiency"] == pytest.approx(0.6, rel=0.03)
    assert validation.errors[5] == pytest.approx(0.5, abs=0.03)
    assert sorted(validation.errors)[-2] < 0.05


def test_constants_are_written_under_their_own_keys(fitting, tmp_path):
    path = shutil.copy(target_file("n150"), tmp_path / "n150.yaml")
    constants = {"overlap": 0.123, "reduce.step_ns": 45600.0}
    pytest.importorskip("fit_time_model").write_constants(path, constants)
    expected = fitting.with_constants(load_target("n150").chip, constants | {"calibrated": False})
    assert load_target(path).chip == expected
