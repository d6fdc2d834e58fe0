"""Start-ups, the costs of scalar functions and likely ranges, against sums worked out by hand."""

import pytest

from meshc import Placeholder, ops
from meshc.targets import load_target
from support.estimates import dry_run, only

CYCLES = {"select": 100, "divide": 300, "exp": 2000, "log": 1700, "erf": 1400, "sqrt": 600}
TILES, GHZ, PASS = 6, 2, 32


def compute_ns(run):
    return sum(op["parts_ns"]["compute"] for op in run["ops"] if not op["pcie_bytes"])


@pytest.mark.parametrize(
    ("function", "passes", "cycles"),
    [
        (lambda x: x + x, 1, 0),
        (ops.exp, 1, 2000),
        (ops.relu, 1, 100),
        (ops.sigmoid, 1, 2000 + 300),
        (lambda x: ops.log(ops.sqrt(x)) * x, 3, 1700 + 600),
        (lambda x: ops.relu(x + x), 2, 0),
        (lambda x: ops.relu(x) + x, 2, 100),
    ],
    ids=["add", "exp", "relu", "sigmoid", "chain", "packers_relu", "inner_relu"],
)
def test_a_chain_costs_what_its_formulas_use(target, function, passes, cycles):
    run = dry_run(function, target({"functions": CYCLES}), (64, 96), level=0)
    assert compute_ns(run) == pytest.approx(TILES * (passes * PASS + cycles) / GHZ)


def test_an_epilogue_costs_as_much_as_the_op_alone(target):
    chip = target({"functions": CYCLES})

    def ns(function):
        run = dry_run(lambda x: function(x @ Placeholder((96, 96))), chip, (64, 96), level=0)
        return only("matmul", run)["parts_ns"]["compute"]

    assert ns(ops.exp) - ns(lambda y: y) == pytest.approx(TILES * (PASS + 2000) / GHZ)
    assert ns(ops.relu) - ns(lambda y: y) == pytest.approx(TILES * PASS / GHZ)


def test_an_op_starts_only_the_kernels_that_it_needs(target):
    timing = {"launch_ns": 1, "startup_ns": 20, "compute_startup_ns": 300}
    chip = target(timing | {"matrix_startup_ns": 4000, "call_ns": 50000})
    run = dry_run(lambda x: ops.exp(x) @ Placeholder((96, 96)), chip, (64, 96), level=0)

    assert only("exp", run)["parts_ns"]["launch"] == 321
    assert only("matmul", run)["parts_ns"]["launch"] == 4321
    assert run["call_ns"] == 50000 > run["device_ns"]


def test_the_range_weighs_each_kind_of_op_by_its_time():
    stated = load_target("n150").chip.timing.errors
    factors = {
        "matmul": 1 + stated.matmul,
        "softmax": 1 + stated.norm,
        "to_layout": 1 + stated.movement,
        "mesh_shard": 1 + stated.movement,
    }
    run = dry_run(lambda x: ops.softmax(x @ Placeholder((96, 96))), "n150", (64, 96), dtype="bf16")

    low = sum(op["device_ns"] / factors[op["op"]] for op in run["ops"])
    high = sum(op["device_ns"] * factors[op["op"]] for op in run["ops"])
    assert len(set(factors.values())) == 3
    assert run["device_ns_range"] == pytest.approx([low, high])
