"""What the ops on caches move and compute, in real runs, in dry runs and for the planner."""

import json
from dataclasses import replace

import numpy as np
import pytest

from meshc.api import load_lowered
from meshc.errors import MeshcError
from meshc.execution import Mode
from support.caches import STATE, Layer, Step, dry_run, entry
from support.programs import Executable, assert_refused, execute, succeed

MOST_CORES_FOR_A_HEAD = 16
BFP8_TILE = 1088
LLAMA = Layer(users=1, kv_heads=8, group=4, size=128, capacity=65_536)
BATCH = replace(LLAMA, users=32, sequences=32, capacity=2048)
PREFILL = replace(LLAMA, tokens=2048)


def counters(stats):
    ignored = ("host_us", "assumes_even_indices")
    ops = [{key: op[key] for key in op if key not in ignored} for op in stats["ops"]]
    return ops, stats["links"], stats["core_compute_ns"]


@pytest.mark.parametrize(
    ("layer", "position", "options"),
    [
        (Layer(capacity=900), 830, {"level": 2}),
        (Layer(sequences=3, tokens=5, size=8, window=70, soft_cap=1.0), 150, {"dtype": "bfp8"}),
        (Layer(tokens=96, size=80, capacity=1200), 1001, {"level": 1}),
        (Layer(tokens=600, group=3, size=32, capacity=1500, window=700), 960, {}),
        (Layer(tokens=40, size=24, capacity=900), 777, {"target": "mfma-mesh"}),
        (Layer(sequences=40, users=40, size=16, capacity=600), 512, {"target": "p150"}),
    ],
)
def test_a_dry_run_counts_what_a_real_one_does(layer, position, options):
    program = layer.lowered(**options)
    inputs = layer.inputs([position] * layer.sequences, range(layer.sequences))
    real, dry = Step.of(program, inputs, Mode.NORMAL, threads=2).stats, dry_run(program, position)

    assert counters(dry) == counters(real)
    assert dry["assumed_position"] == position
    assert "assumed_position" not in real


@pytest.mark.parametrize("layer", [LLAMA, replace(LLAMA, kv_heads=1), BATCH, PREFILL])
def test_the_live_cache_is_read_once_by_all_cores(layer):
    with load_lowered(layer.lowered(1, dtype="bfp8"), "test", mode=Mode.DRY_RUN) as model:
        for length in (2048, layer.capacity):
            model.assume_position(length - layer.tokens)
            model()
            tiles = layer.sequences * layer.kv_heads * (length // 32) * 4
            assert entry(model.stats)["dram_bytes"] == 2 * tiles * BFP8_TILE
            heads = layer.sequences * layer.kv_heads
            assert entry(model.stats)["cores_used"] == min(64, heads * MOST_CORES_FOR_A_HEAD)


def test_long_keys_of_four_heads_use_the_chip_about_as_well_as_those_of_eight():
    four, eight = (
        entry(dry_run(replace(LLAMA, kv_heads=heads).lowered(1, dtype="bfp8"), 65_535))
        for heads in (4, 8)
    )
    assert four["device_ns"] < eight["device_ns"] * 5 / 8


def test_a_window_bounds_what_is_read():
    stats = dry_run(replace(LLAMA, window=4096).lowered(1, dtype="bfp8"), 50_015)
    assert entry(stats)["dram_bytes"] == 2 * 8 * (4096 // 32) * 4 * BFP8_TILE


def test_a_first_chunk_skips_the_tiles_above_the_diagonal():
    square = 4 * 2048 * 2048 * 32 * 128
    assert 0.5 < entry(dry_run(PREFILL.lowered()))["flops"] / square < 0.55


def test_an_idle_sequence_reads_no_cache():
    layer = Layer()
    stats = Step.of(layer.lowered(1), layer.inputs([-1])).stats
    assert entry(stats)["dram_bytes"] == entry(stats, "cache_update")["dram_bytes"] == 0


@pytest.mark.parametrize(("layer", "position"), [(BATCH, 77), (PREFILL, 4096), (PREFILL, 13)])
def test_an_update_moves_only_its_rows(layer, position):
    counted = entry(dry_run(layer.lowered(1, dtype="bfp8"), position), "cache_update")
    assert counted["dram_bytes"] == layer.sequences * layer.tokens * 8 * 128 * BFP8_TILE // 1024


@pytest.mark.parametrize(
    ("layer", "options"),
    [
        (replace(LLAMA, assumed_position=30_000), {"dtype": "bfp8", "level": 2}),
        (replace(BATCH, assumed_position=1000, window=300), {"dtype": "bf16"}),
        (replace(PREFILL, assumed_position=8192), {"dtype": "bfp8", "level": 1}),
        (Layer(tokens=200, size=80, capacity=900, assumed_position=640), {"target": "mfma-mesh"}),
    ],
)
def test_the_planner_expects_the_time_of_a_dry_run(layer, options):
    plans = []
    program = layer.lowered(on_plan=plans.append, **options)
    stats, launch = dry_run(program), program.target.timing.launch_ns

    assert stats["assumed_position"] == layer.assumed_position
    for node, op in (("attention", "cached_attention"), ("key_update", "cache_update")):
        counted = entry(stats, op)["device_ns"] - launch
        assert plans[0].ops[node].estimate_ns - launch == pytest.approx(counted, rel=0.15)


def test_only_a_dry_run_assumes_a_position_that_can_be_one():
    program = Layer().lowered()
    with pytest.raises(MeshcError, match="give one from 0"):
        dry_run(program, -1)
    with load_lowered(program, "test") as model, pytest.raises(MeshcError, match="only a dry run"):
        model.assume_position(5)


@pytest.mark.slow
def test_the_emitted_program_does_the_same(tmp_path):
    layer = Layer(tokens=40, window=90, soft_cap=2.0)
    inputs = layer.inputs([120], [0])
    model = Executable.compile(layer.program(), tmp_path / "out", state=STATE)
    step = Step.of(layer.lowered(2), inputs)
    np.testing.assert_array_equal(model.run(inputs, "--checked").outputs["y"], step.y)

    succeed(model.path, "--dry-run", "--position", 120, "--stats", tmp_path / "stats.json")
    assert counters(json.loads((tmp_path / "stats.json").read_bytes())) == counters(step.stats)
    assert_refused(execute(model.path, "--dry-run", "--position", "-1"), "from 0 to")
