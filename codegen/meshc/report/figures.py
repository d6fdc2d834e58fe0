"""The headline figures of a run, in words that the terminal and the page share."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from meshc_dialects.meshc import OPS, DataFormat

Statistics: TypeAlias = Mapping[str, Any]
"""What `--stats` writes, or one entry of its `ops`."""

BOUNDS = {
    "compute": "compute",
    "movers": "data movers",
    "noc": "NoC links",
    "dram": "DRAM",
    "pcie": "PCIe",
    "ethernet": "Ethernet",
    "launch": "launch",
    "host": "host",
}
"""The resources that can bound an op, and their names in prose."""

_FORMATS = frozenset(map(str, DataFormat))


@dataclass(frozen=True)
class Figure:
    label: str
    value: str
    remark: str


@dataclass(frozen=True)
class Hint:
    finding: str
    options: str
    """What to add to the command, as a shell takes it."""


def headline_figures(run: Statistics) -> list[Figure]:
    hardware, chips = run["hardware"], len(run["chips"])
    l1 = hardware["l1_usable_bytes"]
    weights = share(run["dram_weight_bytes"], run["dram_bytes"])

    ops = counted(len(device_ops(run)), "op")

    figures = [
        Figure(
            "Estimated time", duration(run["device_ns"]), ops + likely(run, "device_ns", duration)
        ),
        Figure("Uncalibrated", share(run["uncalibrated_ns"], run["device_ns"]), "of that time"),
        Figure(
            "Cores used",
            f"{run['cores_used']:,}",
            f"of {cores_per_chip(run) * chips:,} on {counted(chips, 'chip')}",
        ),
        Figure(
            "L1 peak",
            size(run["l1_peak_bytes"]),
            f"{share(run['l1_peak_bytes'], l1)} of {size(l1)} per core",
        ),
        Figure("DRAM traffic", size(run["dram_bytes"]), f"{weights} is weights"),
        Figure("NoC traffic", size(run["noc_bytes"]), f"{size(run['pcie_bytes'])} over PCIe"),
    ]
    if state := run.get("state_bytes"):
        dram = hardware["dram_bank_bytes"] * len(hardware["dram_banks"])
        remark = f"{share(state, dram)} of {size(dram)} per chip"
        figures.append(Figure("State in DRAM", size(state), remark))
    if chips > 1 or run["ethernet_bytes"]:
        busiest = f"{size(run['busiest_ethernet_bytes'])} at the busiest"
        figures.append(Figure("Ethernet traffic", size(run["ethernet_bytes"]), busiest))
    if is_array(run):
        on_host = len(run["ops"]) - len(device_ops(run))
        figures.append(Figure("Ops on the host", f"{on_host:,}", "in none of these figures"))
    return figures


def likely(run: Statistics, key: str, spell: Callable[[float], str]) -> str:
    """The range of an estimate as the end of a remark, if the target gives one."""
    ends = run.get(f"{key}_range")
    return f"; likely {spell(ends[0])} to {spell(ends[1])}" if ends else ""


def is_array(run: Statistics) -> bool:
    return any("runs_on" in op for op in run["ops"])


def device_ops(run: Statistics) -> list[Statistics]:
    """All but those that an array leaves to its host."""
    return [op for op in run["ops"] if op.get("runs_on") != "host"]


def only_moves(op: Statistics) -> bool:
    """Whether an op only moves values within its chip: it has one operand and no arithmetic."""
    if op["op"] not in OPS or op["pcie_bytes"] or "topology" in op or op.get("runs_on") == "host":
        return False
    definition = OPS[op["op"]].definition
    computes = definition.flops or definition.formula or definition.factor_roles
    return len(definition.operands) == 1 and not computes


def name_of(op: Statistics) -> str:
    return str(op["name"] or op["op"])


def place_and_format(op: Statistics) -> tuple[str, str]:
    """The layout of an op's result as a plan spells it, and the format of its numbers."""
    place, _, last = op["layout"].rpartition(":")
    return (place, last) if last in _FORMATS else (op["layout"], op["element"])


def ops_by_place(run: Statistics) -> dict[str, str]:
    """For an array, which kinds of op run where, and how many of each."""
    places: dict[str, Counter[str]] = defaultdict(Counter)
    for op in run["ops"] if is_array(run) else ():
        places[op["runs_on"]][op["op"]] += 1
    return {
        f"On the {place}": ", ".join(f"{count:,} {op}" for op, count in counts.most_common())
        for place, counts in sorted(places.items())
    }


def caveat(run: Statistics) -> str:
    if is_array(run):
        basis = "They are rough, and leave out the host's ops and reconfiguring the array."
    elif run["hardware"]["calibrated"]:
        basis = "They are calibrated on published ops in narrow formats, and on decoders."
    else:
        basis = f"The target {run['target']} is uncalibrated: no measurement of it went into them."
    if origin := run.get("differs_from"):
        basis += f" It differs from the built-in {origin['target']} in {', '.join(origin['keys'])}."
    return f"Times are estimates from an emulator's counts, not measurements of hardware. {basis}"


def specialisations(run: Statistics) -> list[str]:
    """The input values that the figures hold for."""
    inputs = run.get("specialised_inputs", {})
    return [f"{name} = {each['value']}, for {each['node']}" for name, each in inputs.items()]


def assumptions(run: Statistics) -> list[str]:
    """What a dry run took for the loops, branches and choices of experts that depend on data."""
    words = {0: "is skipped", 1: "runs once"}
    pairs = ((each["name"], each["trips"]) for each in run.get("assumed_trips", ()))
    lines = [f"{name} {words.get(trips, f'runs {trips:,} times')}" for name, trips in pairs]
    if run.get("assumes_even_routing"):
        lines.append("even routing: every expert is chosen equally often")
    return lines


def subject(run: Statistics) -> str:
    """The model, and the function if it has a name of its own."""
    function = run.get("function", "main")
    return str(run["model"]) if function == "main" else f"{function} of {run['model']}"


def time_by_bound(run: Statistics) -> dict[str, float]:
    """The longest first."""
    times: dict[str, float] = defaultdict(float)
    for op in device_ops(run):
        times[op["bound"]] += op["device_ns"]
    return dict(sorted(times.items(), key=lambda item: -item[1]))


def bound_by(run: Statistics, bound: str) -> list[int]:
    """The numbers of the ops that one resource bounds."""
    return [number for number, op in enumerate(run["ops"]) if op["bound"] == bound]


def cores_per_chip(run: Statistics) -> int:
    return len(run["hardware"]["core_xs"]) * len(run["hardware"]["core_ys"])


def total(ops: Iterable[Statistics], key: str) -> float:
    return sum(op[key] for op in ops)


def duration(ns: float) -> str:
    return _scaled(ns, ("ns", "µs", "ms", "s"), 1000)


def size(count: float) -> str:
    return _scaled(count, ("B", "KiB", "MiB", "GiB", "TiB"), 1024)


def share(part: float, whole: float) -> str:
    fraction = part / whole if whole else 0
    return "<1%" if 0 < fraction < 0.005 else f"{fraction:.0%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _scaled(amount: float, units: tuple[str, ...], step: int) -> str:
    power = 0
    while amount >= step and power + 1 < len(units):
        amount, power = amount / step, power + 1
    decimals = 0 if power == 0 or amount >= 100 else 1 if amount >= 10 else 2
    return f"{amount:.{decimals}f} {units[power]}"
