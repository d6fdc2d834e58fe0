"""Weights in bands of columns, one in each DRAM bank, and the cores next to them that read them."""

from dataclasses import replace

import numpy as np
import pytest

import meshc
from meshc.emitting import compile_to_cpp
from meshc.ir.placement import schedule_of, set_schedule
from meshc.ir.text import print_program
from meshc.ir.tile_layouts import layout_of, spell
from meshc.pipeline import Options, lower
from meshc.targets import load_target
from meshc_dialects import meshc as ops
from meshc_dialects.support import ElementType
from planning.graphs import dry_run, planned
from support.models import make_model, node, random_floats
from support.programs import Executable
from support.tile_programs import N150, Graph, n150_with, op_named

BANDS = "dram:width_sharded"


def projection(rows, depth, width, layers=1):
    """Without values, so that it may be large. Its input and result stay on the chip."""
    graph = Graph()
    x = graph.op("before", ops.ReluOp(graph.input("x", rows, depth)))
    for layer in range(layers):
        weight = ops.ParameterOp(
            shape=(depth, width), element=ElementType.f32, file="absent", offset=layer
        )
        x = graph.op("fc", ops.MatmulOp(x, graph.op("w", weight)))
    return graph.finish(y=graph.op("after", ops.SoftmaxOp(x)))


def decoding(target=N150, shape=(32, 4096, 14336), weight="bfp8"):
    options = {"dtype": "bf16", "fidelity": "hifi2", "forced_layouts": {"w": weight}}
    return planned(projection(*shape), target, **options)


def matmul_in(stats):
    (op,) = (op for op in stats["ops"] if op["op"] == "matmul")
    return op


def weights_of(program):
    return [spell(layout_of(op.result)) for op in program.ops() if isinstance(op, ops.WeightOp)]


def dense(x, weight):
    nodes = [node("MatMul", ["x", "w"], "y", name="fc")]
    return make_model(nodes, {"x": x}, ["y"], {"w": weight})


def small_integers(*shape, seed=0):
    """Every format holds these exactly."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(np.float32)


X, W = small_integers(3, 1024), small_integers(1024, 1500, seed=1)


@pytest.mark.parametrize("format", ["f32", "bf16", "bfp8", "bfp4"])
@pytest.mark.parametrize("shape", [(70, 20), (33, 13 * 32 + 5), (2, 40, 100), (4100, 70)])
def test_values_in_every_format_and_width(shape, format):
    x, weight = small_integers(5, shape[-2]), small_integers(*shape, seed=1)
    model, layouts = dense(x, weight), {"w": f"{BANDS}:{format}"}

    for checked in (False, True):
        with meshc.compile(model, layouts=layouts, level=1, checked=checked) as compiled:
            np.testing.assert_array_equal(compiled(x=x)["y"], x @ weight)
            assert matmul_in(compiled.stats)["dram_weight_bytes"] > 0


@pytest.mark.parametrize("spec", [f"{BANDS}:1x5", f"{BANDS}:row_major", f"{BANDS}:shard_64x320"])
def test_other_bands(spec):
    x, weight = small_integers(5, 50), small_integers(50, 301, seed=1)
    with meshc.compile(dense(x, weight), layouts={"w": spec}, checked=True) as compiled:
        np.testing.assert_array_equal(compiled(x=x)["y"], x @ weight)


@pytest.mark.parametrize("options", [{}, {"target": "n300", "parallel": "tensor"}])
def test_chosen_bands_compute_right_and_a_dry_run_counts_the_same(options):
    program = lower(dense(X, W), Options(**options))
    assert BANDS in weights_of(program)[0]

    with meshc.compile(dense(X, W), **options) as compiled:
        np.testing.assert_array_equal(compiled(x=X)["y"], X @ W)
        assert matmul_in(compiled.stats)["load"] == matmul_in(dry_run(program))["load"]


def test_bands_change_no_bit():
    x, weight = random_floats(*X.shape), random_floats(*W.shape)
    results = []
    for spec in (BANDS, "dram:interleaved"):
        with meshc.compile(dense(x, weight), layouts={"w": spec}, dtype="bfp8") as compiled:
            results.append(compiled(x=x)["y"])
    np.testing.assert_array_equal(*results)


@pytest.mark.slow
def test_the_cpp_back_end(tmp_path):
    compile_to_cpp(dense(X, W), tmp_path, Options())
    run = Executable(tmp_path / "model").run({"x": X}, "--checked")

    np.testing.assert_array_equal(run.outputs["y"], X @ W)
    assert run.stats["device_ns"] == dry_run(lower(dense(X, W), Options()))["device_ns"]


@pytest.mark.parametrize("shape", [(32, 4096, 14336), (1, 14336, 4096), (32, 4096, 4096)])
def test_decoding_streams_weights_as_fast_as_an_n150_does(shape):
    program = decoding(shape=shape, weight=f"{BANDS}:bfp8")
    op, interleaved = (
        matmul_in(dry_run(each)) for each in (program, decoding(shape=shape, weight="dram:bfp8"))
    )

    assert weights_of(program) == [f"{BANDS}:1x12:bfp8"]
    assert op["dram_weight_bytes"] == shape[1] * shape[2] * 17 // 16
    assert 220 < op["dram_weight_bytes"] / op["device_ns"] < 250
    assert (op["bound"], interleaved["bound"]) == ("dram", "noc")
    assert op["device_ns"] < interleaved["device_ns"]


@pytest.mark.parametrize("shape", [(1, 14336, 4096), (32, 4096, 4096)])
def test_the_planner_takes_bands_where_they_win_clearly(shape):
    chosen, interleaved = (decoding(shape=shape, weight=each) for each in ("bfp8", "dram:bfp8"))
    assert weights_of(chosen) == [f"{BANDS}:1x12:bfp8"]
    ns, without = (matmul_in(dry_run(each))["device_ns"] for each in (chosen, interleaved))
    assert ns < 0.96 * without


def test_half_the_dram_rate_nearly_doubles_the_time():
    slow = n150_with(dram_bank_gb_per_s=12.0)
    times = [matmul_in(dry_run(decoding(each)))["device_ns"] for each in (N150, slow)]
    assert 1.85 < times[1] / times[0] < 2


@pytest.mark.parametrize("target", ["n150", "p150"])
@pytest.mark.parametrize("shape", [(1, 1000, 1500), (32, 2048, 5000), (100, 4096, 4096)])
def test_the_planner_expects_what_a_dry_run_counts(target, shape):
    program = decoding(load_target(target), shape, f"{BANDS}:bfp8")
    estimate = program.planning.chosen.ops["fc"].estimate_ns
    assert estimate == pytest.approx(matmul_in(dry_run(program))["device_ns"], rel=0.01)


@pytest.mark.parametrize("shape", [(2048, 4096, 4096), (1, 4096, 64), (1, 64, 512)])
def test_no_bands_for_many_rows_few_columns_or_a_small_weight(shape):
    assert weights_of(decoding(shape=shape)) == ["dram:interleaved:bfp8"]


def test_bands_give_way_where_their_padding_does_not_fit():
    tile, interleaved, banded = 2048, -(-128 * 128 // 12), 128 * 11
    target = n150_with(dram_bank_bytes=tile * (2 * banded + interleaved + 20))

    program = planned(projection(32, 4096, 4096, layers=3), target, dtype="bf16")
    assert [BANDS in each for each in weights_of(program)] == [True, True, False]


def test_two_functions_read_one_copy_of_a_weight():
    inputs = {"prefill": small_integers(512, 1024), "decode": X}
    module = {name: dense(x, W) for name, x in inputs.items()}
    assert weights_of(lower(module, Options())) == [f"{BANDS}:1x12"]

    with meshc.compile(module) as compiled:
        for name, x in inputs.items():
            np.testing.assert_array_equal(compiled.run(name, {"x": x})["y"], x @ W)


def test_the_runtime_refuses_two_blocks_on_one_core():
    program = lower(dense(X, W), Options())
    op = op_named(program, "fc")
    cores = schedule_of(op).cores
    set_schedule(op, replace(schedule_of(op), cores=(cores[1], *cores[1:])))

    with pytest.raises(meshc.MeshcError, match="list a different core for each block"):
        dry_run(program)


def following(folder, entry, **options):
    (folder / "plan.yaml").write_text(f"version: 1\nops:\n  {entry}\n")
    return lower(dense(X, W), Options(plan=folder / "plan.yaml", **options))


@pytest.mark.parametrize("options", [{}, {"level": 1, "layouts": {"w": BANDS}}])
def test_a_saved_plan_gives_the_same_program(tmp_path, options):
    path = tmp_path / "plan.yaml"
    first = lower(dense(X, W), Options(save_plan=path, **options))

    assert "cores: near_banks" in path.read_text()
    assert print_program(lower(dense(X, W), Options(plan=path, **options))) == print_program(first)


@pytest.mark.parametrize(
    ("entry", "level", "weight", "cores"),
    [
        ("{cores: near_banks, block: 1x2}", 0, f"{BANDS}:1x12", 24),
        (f"{{weight: '{BANDS}:1x6'}}", 1, f"{BANDS}:1x6", 47),
        (f"{{weight: '{BANDS}', grid: 1x8}}", 2, f"{BANDS}:1x12", 0),
        ("{weight: dram}", 2, "dram:interleaved", 0),
        ("{block: 1x1}", 2, "dram:interleaved", 0),
    ],
)
def test_a_plan_places_the_weight_and_the_cores(tmp_path, entry, level, weight, cores):
    program = following(tmp_path, f"fc: {entry}", level=level)
    assert weights_of(program) == [weight]
    assert len(schedule_of(op_named(program, "fc")).cores) == cores


@pytest.mark.parametrize(
    ("entry", "layouts", "message"),
    [
        ("x: {weight: dram}", {}, "only a matmul by a constant has a weight"),
        ("fc: {weight: l1}", {}, "a weight lies in dram:interleaved or dram:width_sharded"),
        ("fc: {weight: 'dram:bfp8'}", {}, "cannot change its pages or its format"),
        ("fc: {weight: dram}", {"w": BANDS}, "--layout .* fixes"),
        ("fc: {weight: dram, cores: near_banks}", {}, "has cores near its banks"),
        ("fc: {cores: near_banks, grid: 2x2}", {}, "form no grid"),
        ("fc: {cores: far}", {}, "not one of near_banks"),
    ],
)
def test_refusals(tmp_path, entry, layouts, message):
    with pytest.raises(meshc.MeshcError, match=message):
        following(tmp_path, entry, layouts=layouts)
