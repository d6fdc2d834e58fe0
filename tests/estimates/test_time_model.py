"""The runtime's estimates, against times that are worked out by hand for a simple chip."""

import numpy as np
import pytest

import meshc
from meshc import MeshcError, Placeholder, ops
from meshc.targets import load_target
from meshc.targets.estimates import Exchange, Load, collective_ns, op_ns
from meshc_dialects.meshc import Topology
from support.estimates import dry_run, only

TILE_BYTES = 4096


def product(target, **options):
    """2x3 tiles by 3x4 tiles, which is 24 products."""
    run = dry_run(lambda x: x @ Placeholder((96, 128)), target, (64, 96), level=0, **options)
    return only("matmul", run)


@pytest.mark.parametrize(("fidelity", "cycles"), [("lofi", 16), ("hifi2", 32), ("hifi4", 64)])
def test_a_product_costs_its_phases_after_the_launch(target, fidelity, cycles):
    op = product(target({"launch_ns": 100, "product_cycles": 3}), fidelity=fidelity)
    assert op["device_ns"] == pytest.approx(100 + 24 * (cycles + 3) / 2, abs=0.01)
    assert op["bound"] == "compute"


@pytest.mark.parametrize(("dtype", "tile_bytes"), [("f32", 4096), ("bf16", 2048), ("bfp8", 1088)])
def test_wide_formats_wait_for_the_unpacker(target, dtype, tile_bytes):
    op = product(target({"unpack_bytes_per_cycle": 8}), dtype=dtype)
    assert op["device_ns"] == pytest.approx(24 * 2 * tile_bytes / 8 / 2, abs=0.01)


def test_reads_overlap_with_compute_and_writes_follow(target):
    timing = {"overlap": 0.75, "dram_read_efficiency": 0.5, "dram_write_efficiency": 0.25}
    op = product(target(timing, dram_bank_gb_per_s=16))

    reading, writing, computing = 18 * TILE_BYTES / 8, 8 * TILE_BYTES / 4, 24 * 64 / 2
    assert op["device_ns"] == pytest.approx(reading + 0.25 * computing + writing, abs=0.01)
    assert op["bound"] == "dram"


def test_the_busier_data_mover_counts(target):
    # It reads 12 tiles of weights and writes 8, while the other reads 6.
    op = product(target({"transfer_cycles": 1000, "transfer_bytes_per_cycle": 4}))
    assert op["device_ns"] == pytest.approx(20 * (1000 + TILE_BYTES / 4) / 2, abs=0.01)
    assert op["bound"] == "movers"


def test_transfers_go_at_the_slowest_pcie_link_among_the_chips():
    def upload_ns(shape, offset):
        x = meshc.open_mesh("galaxy").submesh(shape, offset).replicate(np.zeros((32, 32), "f4"))
        return meshc.jit(ops.neg).dry_run(x)["ops"][0]["parts_ns"]["pcie"]

    wide = upload_ns((1, 1), (1, 1))
    assert upload_ns((1, 1), (0, 0)) == upload_ns((2, 2), (0, 0)) == pytest.approx(8 * wide)


def test_pcie_has_a_rate_for_each_direction(target):
    chip = target({"upload_efficiency": 0.5, "download_efficiency": 0.125}, pcie_gb_per_s=8)
    times = [op["device_ns"] for op in dry_run(ops.neg, chip, (32, 32))["ops"] if op["pcie_bytes"]]
    assert times == pytest.approx([TILE_BYTES / 4, TILE_BYTES / 1], abs=0.01)


@pytest.mark.parametrize(
    ("chips", "wraps", "steps", "tiles", "efficiency"),
    [(2, [], 1, 1, 0.25), (4, [], 3, 3, 0.5), (4, [1], 2, 1.5, 0.8)],
    ids=["pair", "line", "ring"],
)
def test_a_gather_fills_its_path_and_then_streams(target, chips, wraps, steps, tiles, efficiency):
    mesh = {"shape": [1, chips], "wraps": wraps, "links": 2, "link_gb_per_s": 4, "hop_ns": 70}
    shares = {"pair_efficiency": 0.25, "line_efficiency": 0.5, "ring_efficiency": 0.8}
    timing = {"chunk_bytes": 800, "gather": {"setup_ns": 900, "step_ns": 30, **shares}}
    run = dry_run(lambda x: ops.all_gather(x, axis=0), target(timing, mesh), (32, 32))

    expected = 900 + steps * (70 + 30 + 800 / 8) + tiles * TILE_BYTES / (8 * efficiency)
    assert only("all_gather", run)["device_ns"] == pytest.approx(expected, abs=0.01)


def mixed(x):
    y = ops.softmax(x @ np.eye(512, dtype="f4")[::-1])
    y = ops.all_to_all(y, split_axis=0, concat_axis=1, mesh_axis=0)
    return ops.all_reduce(y, kind="sum", mesh_axis=1) + ops.all_reduce(y, kind="max")


def test_python_estimates_what_the_runtime_does():
    target, run = load_target("t3000"), dry_run(mixed, "t3000", (512, 512), dtype="bf16")
    assert {"ring", "line"} == {op["topology"] for op in run["ops"] if "topology" in op}
    assert run["device_ns"] == pytest.approx(sum(op["device_ns"] for op in run["ops"]))

    for op in run["ops"]:
        load = Load(**op["load"])
        if "topology" in op:
            topology, steps = Topology[op["topology"].title()], len(op["ethernet_steps"])
            exchange = Exchange(op["op"], topology, 2, steps, op["busiest_ethernet_bytes"])
            assert op["device_ns"] == pytest.approx(
                collective_ns(target.chip, target.mesh, load, exchange)
            )
        elif not op["ethernet_bytes"]:
            assert op["device_ns"] == pytest.approx(op_ns(target.chip, load))


def test_a_dry_run_counts_what_a_real_one_does():
    x = meshc.open_mesh("t3000").replicate(np.ones((64, 512), "f4"))
    function = meshc.jit(mixed)
    function(x)

    def counts(run):
        ops = [{**op, "host_us": 0} for op in run["ops"]]
        return {**run, "ops": ops, "mode": "", "host_ms": []}

    assert counts(function.dry_run(x)) == counts(function.stats)


@pytest.mark.parametrize(
    ("name", "rows", "dtype", "calibrated"),
    [
        ("n150", 512, "bf16", True),
        ("n150", 64, "bfp8", True),
        ("n150", 512, "f32", False),
        ("galaxy", 512, "bf16", False),
    ],
)
def test_only_what_was_measured_is_calibrated(name, rows, dtype, calibrated):
    run = dry_run(
        lambda x: ops.softmax(x @ Placeholder((512, 512))), name, (rows, 512), dtype=dtype
    )
    assert only("matmul", run)["calibrated"] == only("softmax", run)["calibrated"] == calibrated

    known = sum(op["device_ns"] for op in run["ops"] if op["calibrated"])
    assert run["uncalibrated_ns"] == pytest.approx(run["device_ns"] - known)


def test_placeholders_take_no_host_memory_and_stay_apart():
    def layers(x):
        first, second = Placeholder((8192, 32768)), Placeholder((8192, 32768))
        return x @ first + x @ second

    assert dry_run(layers, "n150", (32, 8192))["dram_weight_bytes"] == 2 * 8192 * 32768 * 4


def test_placeholders_cannot_be_computed_with():
    with pytest.raises(MeshcError, match=r"placeholder.*dry_run"):
        meshc.jit(lambda x: x + Placeholder((4,)))(np.ones(4, "f4"))
    with pytest.raises(MeshcError, match="tuple of sizes"):
        meshc.jit(lambda x: x + Placeholder(4.5)).dry_run(np.ones(4, "f4"))


@pytest.mark.parametrize(
    ("timing", "message"),
    [
        ({"overlap": 1.5}, r"timing\.overlap: 1\.5 .* from 0 to 1"),
        ({"launch_ns": "6 us"}, "'6 us' is not a number"),
        ({"launch_ns": float("inf")}, "not a number"),
        ({"lanch_ns": 1}, "launch_ns"),
        ({"reduce": {"ring_efficiency": 0}}, r"reduce\.ring_efficiency: .* above 0"),
    ],
)
def test_impossible_constants_are_refused(target, timing, message):
    with pytest.raises(MeshcError, match=message):
        load_target(target(timing))
