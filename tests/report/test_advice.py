"""Each claim of the advice is worked out again from the statistics, and its cures are tried."""

import re
from collections import Counter
from functools import cache

import pytest

from meshc.api import load
from meshc.pipeline import Options
from meshc.report import Invocation, summarise
from meshc.report.advice import advise
from support.models import make_model, node, random_floats

SLOW_NOC = ("chip.noc_bytes_per_cycle=1",)
SLOW_DRAM = ("chip.dram_bank_gb_per_s=0.2",)
SPLIT = {"target": "t3000", "parallel": "tensor", "level": 1, "set": ("mesh.link_gb_per_s=0.2",)}

CASES = {
    "small": (32, {"level": 1}),
    "one core": (256, {"level": 1, "set": ("chip.grid=1x1",)}),
    "bfp8": (256, {"level": 1, "set": ("chip.grid=1x1",), "dtype": "bfp8"}),
    "lofi": (256, {"level": 1, "set": ("chip.grid=1x1",), "dtype": "bfp8", "fidelity": "lofi"}),
    "slow noc": (32, {"level": 1, "set": SLOW_NOC}),
    "weights": (32, {"level": 2, "set": SLOW_DRAM}),
    "narrow weights": (32, {"level": 2, "set": SLOW_DRAM, "weights": "bfp4"}),
    "in dram": (1024, {"level": 0, "set": SLOW_DRAM}),
    "ring": (64, SPLIT | {"mesh": "2x2", "plan": "ring"}),
    "forced line": (64, SPLIT | {"mesh": "2x2", "plan": "ring", "topology": "line"}),
    "open line": (64, SPLIT | {"mesh": "1x3"}),
    "pair": (64, SPLIT | {"mesh": "1x2"}),
    "array": (64, {"target": "npu1"}),
}

BOUNDS = {
    "Computing": "compute",
    "Waiting for the data movers": "movers",
    "Waiting for NoC links": "noc",
    "Waiting for DRAM": "dram",
    "Transfers to and from the host": "pcie",
    "Waiting for Ethernet": "ethernet",
    "Launching small ops": "launch",
}
UNITS = {"B": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "ns": 1, "µs": 1e3, "ms": 1e6, "%": 0.01}


@pytest.fixture(scope="module")
def advised(tmp_path_factory):
    """Gives a case's statistics, and its advice by title."""
    ring = tmp_path_factory.mktemp("advice") / "ring.yaml"
    ring.write_text("version: 1\nmesh: {shape: 4}\n")
    nodes = [
        node("MatMul", ["x", "u"], "up"),
        node("MatMul", ["up", "d"], "down"),
        node("Softmax", ["down"], "soft"),
        node("Transpose", ["soft"], "y", perm=[1, 0]),
    ]
    weights = {"u": random_floats(384, 384), "d": random_floats(384, 192)}

    @cache
    def run_case(case, **changes):
        rows, given = CASES[case]
        options = Options(**given | changes | {"plan": ring if "plan" in given else None})
        model = make_model(nodes, {"x": ("f4", (rows, 384))}, ["y"], weights)
        with load(model, options, dry_run=True) as program:
            program.run("main")
            run = program.stats
        return run, {advice.title: advice for advice in advise(run, options)}

    return run_case


def total(ops, key="device_ns"):
    return sum(op[key] for op in ops)


def busy(ops, resource):
    return sum(op["parts_ns"][resource] for op in ops) / total(ops)


def time_where(ops, condition):
    return total(filter(condition, ops)) / total(ops)


def is_at_full_fidelity(op):
    return 0 < 4 * op["load"]["products"] == op["load"]["product_phases"]


# Each sentence that a finding may hold, with the true values of the figures in it.
CLAIMS = {
    "The busiest core computes for # of their time": lambda ops: [busy(ops, "compute")],
    "The busiest core moves data for # of their time": lambda ops: [busy(ops, "movers")],
    "The busiest link is full for # of their time": lambda ops: [busy(ops, "noc")],
    "Setting up takes # of their time": lambda ops: [busy(ops, "launch")],
    "Starting is the longest part of each: # of their time": lambda ops: [busy(ops, "launch")],
    "Products at full fidelity make up #": lambda ops: [time_where(ops, is_at_full_fidelity)],
    "Ops without matrix products make up #": lambda ops: [
        time_where(ops, lambda op: op["op"] != "matmul")
    ],
    "The host's data for chips without PCIe makes up #": lambda ops: [
        time_where(ops, lambda op: op["pcie_bytes"])
    ],
    "They deliver # between chips": lambda ops: [total(ops, "ethernet_bytes")],
    "They send # to the device, and # back": lambda ops: [
        total([op for op in ops if op["name"] == name], "pcie_bytes") for name in "xy"
    ],
    "They move # to and from DRAM, of which # is weights": lambda ops: [
        total(ops, "dram_bytes"),
        total(ops, "dram_weight_bytes") / total(ops, "dram_bytes"),
    ],
    "They put # on the NoC, of which # is weights and # other DRAM traffic": lambda ops: [
        noc := total(ops, "noc_bytes"),
        total(ops, "dram_weight_bytes") / noc,
        (total(ops, "dram_bytes") - total(ops, "dram_weight_bytes")) / noc,
    ],
}
FIGURE = re.compile(r"<?(\d+(?:\.\d+)?) ?(B|KiB|MiB|GiB|ns|µs|ms|%)?(?<! )")


def assert_figures(text, truths):
    for (digits, unit), truth in zip(FIGURE.findall(text), truths, strict=True):
        margin = {"abs": 0.01} if unit == "%" else {"rel": 0.005}
        assert float(digits) * UNITS.get(unit, 1) == pytest.approx(truth, **margin), text


def checked_claims(run, advice):
    """Fails on a sentence that it does not know."""
    ops = [run["ops"][number] for number in advice.ops]
    assert_figures(advice.cost, [len(ops), total(ops), total(ops) / run["device_ns"]])

    for sentence in advice.finding.removesuffix(".").split(". "):
        if sentence.startswith("There "):
            counts = {name: int(n) for n, name in re.findall(r"(\d+) on a (\w+)", sentence)}
            assert counts == Counter(op["topology"] for op in ops)
        elif sentence.startswith("These do no arithmetic"):
            counts = {name: int(n) for n, name in re.findall(r"(\d+) (\w+)", sentence)}
            assert counts == Counter(op["op"] for op in ops)
            assert not any(op["load"]["products"] or op["load"]["function_cycles"] for op in ops)
        elif sentence.startswith("They use at most"):
            cores = len(run["hardware"]["core_xs"]) * len(run["hardware"]["core_ys"])
            most = max(op["cores_used"] / op["chips_used"] for op in ops)
            assert_figures(sentence, [most, cores])
            assert most <= cores / 4
        else:
            assert_figures(sentence, CLAIMS[form := FIGURE.sub("#", sentence)](ops))
            yield form


def test_every_claim_is_true_and_every_rule_is_met(advised):
    titles, claims = set(), set()
    for case in CASES:
        run, found = advised(case)
        titles |= found.keys()
        claims |= {claim for advice in found.values() for claim in checked_claims(run, advice)}

    assert titles == {*BOUNDS, "Collectives", "Reshards and rearrangements", "Ops on few cores"}
    assert claims == set(CLAIMS)


@pytest.mark.parametrize("case", CASES)
def test_each_resource_that_bounds_3_percent_gets_advice_about_just_its_ops(advised, case):
    run, found = advised(case)
    for title, bound in BOUNDS.items():
        ops = [op for op in run["ops"] if op["bound"] == bound]
        assert (title in found) == (total(ops) >= 0.03 * run["device_ns"])
        if title in found:
            assert [run["ops"][number] for number in sorted(found[title].ops)] == ops
            assert all(op["parts_ns"][bound] == max(op["parts_ns"].values()) for op in ops)


@pytest.mark.parametrize(
    ("case", "title", "phrase", "change"),
    [
        ("one core", "Computing", "`--dtype` together with", {"dtype": "bf16", "fidelity": "lofi"}),
        ("bfp8", "Computing", "`--fidelity hifi2`", {"fidelity": "hifi2"}),
        ("weights", "Waiting for DRAM", "`--weights`", {"weights": "bfp8"}),
        ("in dram", "Waiting for DRAM", "`-O2`", {"level": 2}),
        ("in dram", "Waiting for DRAM", "twice the bytes of bf16", {"dtype": "bf16"}),
        ("forced line", "Collectives", "Without `--topology line`", {"topology": None}),
    ],
)
def test_following_a_cure_saves_time(advised, case, title, phrase, change):
    run, found = advised(case)
    assert phrase in found[title].cure
    assert advised(case, **change)[0]["device_ns"] < 0.97 * run["device_ns"]


@pytest.mark.parametrize(
    ("case", "title", "word"),
    [
        ("ring", "Collectives", "ring"),
        ("pair", "Collectives", "ring"),
        ("open line", "Collectives", "--topology"),
        ("one core", "Computing", "hifi2"),  # Its f32 operands could not keep up.
        ("lofi", "Computing", "fidelity"),
        ("narrow weights", "Waiting for DRAM", "--weights"),
        ("weights", "Waiting for DRAM", "-O2"),
        ("array", "Waiting for DRAM", "--"),
    ],
)
def test_no_cure_is_offered_that_is_taken_or_closed(advised, case, title, word):
    assert word not in advised(case)[1][title].cure


def test_the_terminal_gives_the_same_advice(advised):
    run, found = advised("slow noc")
    text = " ".join(summarise(run, invocation=Invocation(options=Options(level=1))).split())
    advice = found["Waiting for NoC links"]
    assert f"{advice.title}: {advice.cost} {advice.finding} {advice.cure}" in text
