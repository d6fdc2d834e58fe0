"""Finds where a program's estimated time goes, and says what might shorten it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from meshc.options import Options
from meshc.report import diagnoses
from meshc.report.diagnoses import Case, Diagnosis
from meshc.report.figures import (
    Statistics,
    cores_per_chip,
    counted,
    duration,
    only_moves,
    share,
    total,
)

NOTABLE_SHARE = 0.03
FEW_CORES = 0.25


@dataclass(frozen=True)
class Advice:
    title: str
    cost: str

    finding: str
    """What the statistics say of these ops."""

    cure: str
    """With commands and options between backticks."""

    ops: list[int]
    """The numbers of the run's ops that it is about, the costliest first."""

    ns: float


@dataclass(frozen=True)
class _Rule:
    title: str
    applies: Callable[[Statistics], bool]
    diagnose: Callable[[Case], Diagnosis]
    least_share: float = NOTABLE_SHARE


_BY_BOUND = {
    "compute": ("Computing", diagnoses.computing),
    "movers": ("Waiting for the data movers", diagnoses.busy_movers),
    "noc": ("Waiting for NoC links", diagnoses.busy_links),
    "dram": ("Waiting for DRAM", diagnoses.busy_dram),
    "pcie": ("Transfers to and from the host", diagnoses.host_transfers),
    "ethernet": ("Waiting for Ethernet", diagnoses.busy_ethernet),
    "launch": ("Launching small ops", diagnoses.launching),
}
"""Each is about all the ops that one resource bounds, so no large share goes unexplained."""


def advise(run: Statistics, options: Options | None = None) -> list[Advice]:
    """The advice about the most time comes first. One op can be the subject of several pieces."""
    ops, whole, found = run["ops"], run["device_ns"], []
    for rule in _rules(cores_per_chip(run)):
        numbers = [number for number, op in enumerate(ops) if rule.applies(op)]
        case = Case(ops=[ops[number] for number in numbers], run=run, options=options)
        ns = total(case.ops, "device_ns")
        if ns > 0 and ns >= rule.least_share * whole:
            findings, cures = rule.diagnose(case)
            advice = Advice(
                title=rule.title,
                cost=f"{counted(len(numbers), 'op')}, {duration(ns)}, {share(ns, whole)}",
                finding=" ".join(findings),
                cure=" ".join(cures),
                ops=sorted(numbers, key=lambda number: -ops[number]["device_ns"]),
                ns=ns,
            )
            found.append(advice)
    return sorted(found, key=lambda advice: -advice.ns)


def _rules(cores: int) -> Iterator[_Rule]:
    def lacks_cores(op: Statistics) -> bool:
        """More cores would not shorten an op that waits for what all of them share."""
        is_few = 0 < op["cores_used"] <= FEW_CORES * cores * op["chips_used"]
        return is_few and op["bound"] in ("compute", "movers") and "topology" not in op

    for bound, (title, diagnose) in _BY_BOUND.items():
        yield _Rule(title, _is_bound_by(bound), diagnose)
    yield _Rule("Collectives", lambda op: "topology" in op, diagnoses.collectives)
    yield _Rule("Reshards and rearrangements", only_moves, diagnoses.moving, least_share=0)
    yield _Rule("Ops on few cores", lacks_cores, diagnoses.few_cores, least_share=0)


def _is_bound_by(bound: str) -> Callable[[Statistics], bool]:
    return lambda op: op["bound"] == bound
