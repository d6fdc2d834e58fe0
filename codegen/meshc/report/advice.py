"""Finds where a program's estimated time goes, and says what might shorten it."""

from collections.abc import Callable
from dataclasses import dataclass

from meshc.report.figures import (
    Statistics,
    cores_per_chip,
    counted,
    duration,
    is_array,
    share,
    total_ns,
)
from meshc_dialects.meshc import OPS, MathFidelity, fidelity_phases

NOTABLE_SHARE = 0.03
FEW_CORES = 0.25
NAMED_OPS = 3


@dataclass(frozen=True)
class Advice:
    title: str
    cost: str
    cure: str
    """With commands and options between backticks."""

    costliest: list[int]
    """Indices into the run's ops."""


@dataclass(frozen=True)
class _Rule:
    title: str
    applies: Callable[[Statistics], bool]
    cure: str
    least_share: float = NOTABLE_SHARE


def advise(run: Statistics) -> list[Advice]:
    """The advice about the most time comes first. One op can be the subject of several pieces."""
    ops, found = run["ops"], []
    for rule in (_array_rules if is_array(run) else _rules)(cores_per_chip(run)):
        indices = [index for index, op in enumerate(ops) if rule.applies(op)]
        ns = total_ns(ops[index] for index in indices)
        if indices and ns >= rule.least_share * run["device_ns"]:
            indices.sort(key=lambda index: -ops[index]["device_ns"])
            cost = f"{counted(len(indices), 'op')}, {duration(ns)}, {share(ns, run['device_ns'])}"
            found.append((ns, Advice(rule.title, cost, rule.cure, indices[:NAMED_OPS])))
    return [advice for _, advice in sorted(found, key=lambda pair: -pair[0])]


def _rules(cores: int) -> list[_Rule]:
    return [
        _Rule(
            "Reshards and rearrangements",
            only_moves,
            "These only move values about. Giving a node its reader's layout with `--layout` can "
            "save a reshard; a transpose or reshape has to be taken out of the model.",
            least_share=0,
        ),
        _Rule(
            "Ops on few cores",
            lambda op: (
                "topology" not in op
                and 0 < op["cores_used"] <= FEW_CORES * cores * op["chips_used"]
            ),
            f"These use at most a quarter of a chip's {cores} cores. A larger batch gives them "
            "more tiles to share out.",
            least_share=0,
        ),
        _Rule(
            "Multiplying at full fidelity",
            _multiplies_in_all_phases,
            "Try `--dtype bfp8` and `--fidelity hifi2`. `meshc check` shows the cost in accuracy.",
        ),
        _Rule(
            "Fetching weights",
            lambda op: _waits_for_data(op) and 2 * op["dram_weight_bytes"] > op["noc_bytes"],
            "Each run reads the weights from DRAM again. A narrower `--dtype` makes them smaller, "
            "and a larger batch gets more work out of each read.",
        ),
        _Rule(
            "Activations in DRAM",
            lambda op: (
                _waits_for_data(op)
                and 2 * (op["dram_bytes"] - op["dram_weight_bytes"]) > op["noc_bytes"]
            ),
            "The highest `-O` level keeps in L1 what fits there. A narrower `--dtype` or a smaller "
            "batch lets more fit.",
        ),
        _Rule(
            "Transfers to and from the host",
            lambda op: op["pcie_bytes"] > 0,
            "Return only what you need, such as a class in place of all logits. A server can "
            "often hide these transfers behind the run before.",
        ),
        _Rule(
            "Collectives",
            lambda op: "topology" in op,
            "A ring has twice the bandwidth of a line. Fewer and larger collectives pay the "
            "latency of the hops less often.",
        ),
        _Rule(
            "Launching small ops",
            lambda op: op["bound"] == "launch",
            "These take longer to start than to run. A larger batch would cost little more time.",
        ),
    ]


def _array_rules(cores: int) -> list[_Rule]:
    return [
        _Rule(
            "Products on few cores",
            lambda op: 0 < op["cores_used"] <= FEW_CORES * cores,
            f"These use at most a quarter of the {cores} cores. A larger batch has more rows.",
            least_share=0,
        ),
        _Rule(
            "Waiting for DRAM",
            _waits_for_data,
            "Each block of a result reads its operands again. Operands in i8 halve the bytes.",
        ),
    ]


def only_moves(op: Statistics) -> bool:
    """Within its chip. The spec gives such an op one operand and no arithmetic."""
    if op["op"] not in OPS or op["pcie_bytes"] or "topology" in op:
        return False
    definition = OPS[op["op"]].definition
    computes = definition.flops or definition.formula or definition.factor_roles
    return len(definition.operands) == 1 and not computes


def _multiplies_in_all_phases(op: Statistics) -> bool:
    all_phases: int = fidelity_phases(MathFidelity.Exact) * op["load"]["products"]
    return op["bound"] == "compute" and 0 < all_phases <= op["load"]["product_phases"]


def _waits_for_data(op: Statistics) -> bool:
    return op["bound"] in ("movers", "noc", "dram")
