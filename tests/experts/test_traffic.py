"""What `expert_matmul` reads and computes, and what dry runs and the planner expect of it."""

import numpy as np
import pytest

from meshc.execution import Mode
from meshc.report.summary import summarise
from support.experts import Mixture, Product, run
from support.tile_programs import KIB, n150_with

TILE_BYTES, TILE_FLOPS = 4096, 2 * 32**3

both_forms = pytest.mark.parametrize("mixes", [False, True])


def counted(case, mode=Mode.NORMAL, **options):
    (op,) = (op for op in run(case, mode, **options)[1]["ops"] if op["op"] == "expert_matmul")
    return op


@both_forms
@pytest.mark.parametrize("layout", ["dram", "l1:block_sharded:2x2"])
@pytest.mark.parametrize("rows", [33, 200])
def test_each_chosen_expert_is_read_once(mixes, layout, rows):
    chosen = np.array([[1, 6], [6, 4], [1, 6]])[np.arange(rows) % 3]
    case = Product.random(rows, 2, 8, 64, 96, mixes=mixes).choosing(chosen)
    op = counted(case, level=0, layouts={"product": layout})
    assert op["dram_weight_bytes"] == 3 * (2 * 3) * TILE_BYTES


@both_forms
def test_only_the_rows_that_chose_an_expert_are_multiplied(mixes):
    case = Product.random(256, 2, 8, 32, 64, mixes=mixes)
    tile_rows = np.ceil(np.bincount(case.inputs["chosen"].ravel()) / 32).sum()
    flops = counted(case, level=0)["flops"]
    assert flops == pytest.approx(tile_rows * 2 * TILE_FLOPS, rel=0.04)


@pytest.mark.parametrize("level", [0, 1, 2])
@pytest.mark.parametrize("rows", [1, 32])
def test_a_decode_step_moves_little_but_the_weights(level, rows):
    case = Mixture.random(rows, 2, 4, 1024, 512)
    _, stats = run(case, Mode.DRY_RUN, level=level, dtype="bfp8")
    needed = min(4, 2 * rows) * 3 * (32 * 16) * 1088
    assert needed == stats["dram_weight_bytes"] and stats["dram_bytes"] < 1.1 * needed


@both_forms
@pytest.mark.parametrize("rows, chosen", [(2, 2 * np.arange(4)), (70, np.arange(140) % 8)])
def test_a_dry_run_counts_what_even_routing_takes(mixes, rows, chosen):
    case = Product.random(rows, 2, 8, 70, 100, mixes=mixes).choosing(chosen.reshape(rows, 2))
    real, dry = counted(case, level=1), counted(case, Mode.DRY_RUN, level=1)
    for key in ("dram_bytes", "noc_bytes", "busiest_link_bytes", "flops", "device_ns"):
        assert dry[key] == real[key]
    assert dry["assumes_even_routing"] and "assumes_even_routing" not in real


def test_a_report_says_that_it_assumed_even_routing():
    case = Product.random(2, 2, 8, 32, 32)
    assert "even routing" in summarise(run(case, Mode.DRY_RUN, level=0)[1])
    assert "even routing" not in summarise(run(case, level=0)[1])


@pytest.mark.parametrize(
    "rows, options",
    [
        (1, {"level": 2}),
        (32, {"level": 0}),
        (300, {"level": 2, "dtype": "bfp8", "fidelity": "lofi"}),
        (300, {"level": 1, "target": n150_with(usable_l1=100 * KIB)}),
        (64, {"level": 1, "target": "mfma-mesh"}),
    ],
)
def test_the_planner_expects_the_time_of_the_dry_run(rows, options):
    plans = []
    case = Mixture.random(rows, 4, 12, 300, 200)
    _, stats = run(case, Mode.DRY_RUN, on_plan=plans.append, **options)

    decisions = [each for each in plans[0].ops.values() if each.block]
    pairs = [
        pair for pair in zip(decisions, stats["ops"], strict=True) if "expert" in pair[1]["op"]
    ]
    assert len(pairs) == 3
    for decision, op in pairs:
        assert decision.estimate_ns == pytest.approx(op["device_ns"], rel=0.05)
