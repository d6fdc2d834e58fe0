"""What the page's charts show. Every figure comes with its text, so the scripts spell none."""

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from math import floor, log10
from typing import Any, TypeAlias

from meshc.report.figures import Statistics, duration, is_array, only_moves, share, size
from meshc_dialects.meshc import MathFidelity, fidelity_phases

Chart: TypeAlias = dict[str, Any]

_FIDELITIES = (MathFidelity.LoFi, MathFidelity.HiFi2, MathFidelity.HiFi4)


def memory_chart(run: Statistics) -> Chart:
    ops, capacity = run["ops"], run["hardware"]["l1_usable_bytes"]
    changes = [0] * (len(ops) + 1)
    for tensor in run["l1_tensors"]:
        changes[tensor["first_op"]] += tensor["bytes"]
        changes[tensor["last_op"] + 1] -= tensor["bytes"]

    return {
        "capacity": (capacity, size(capacity)),
        "sizeTicks": _ticks(capacity, lambda count: f"{count / 1024:,g} KiB", unit=1024),
        "timeTicks": _ticks(run["device_ns"], duration),
        "levels": [
            {
                "all": op["l1_peak_bytes"],
                "tensors": live,
                "allText": size(op["l1_peak_bytes"]),
                "buffersText": size(op["l1_peak_bytes"] - live),
            }
            for op, live in zip(ops, accumulate(changes), strict=False)
        ],
        "tensors": [
            {"first": each["first_op"], "last": each["last_op"], "text": size(each["bytes"])}
            for each in sorted(run["l1_tensors"], key=lambda each: -each["bytes"])
        ],
    }


def roofline_chart(run: Statistics) -> Chart:
    """An op without DRAM traffic has no intensity."""
    points = [
        {
            "op": number,
            "intensity": op["flops"] / op["dram_bytes"] if op["dram_bytes"] else None,
            "gflops": op["flops"] / op["chips_used"] / op["device_ns"],
        }
        for number, op in enumerate(run["ops"])
        if op["flops"] and op["device_ns"] and not (only_moves(op) or op["pcie_bytes"])
    ]
    hardware = run["hardware"]
    return {"points": points, "peaks": _peaks(hardware), "bandwidth": hardware["dram_gb_per_s"]}


def chip_maps(run: Statistics) -> Chart:
    """The cores and NoC links of each chip, and the mesh."""
    hardware, whole = run["hardware"], run["device_ns"]
    links: list[list[tuple[Any, ...]]] = [[] for _ in run["chips"]]
    for link in sorted(run["links"], key=lambda link: link["bytes"]):
        place = (link["noc"], link["x"], link["y"], link["axis"])
        links[link["chip"]].append((*place, link["bytes"], size(link["bytes"])))

    ethernet = sorted(run["ethernet"], key=lambda link: link["bytes"])
    return {
        **{
            key: hardware[key]
            for key in ("mesh", "noc", "core_xs", "core_ys", "dram_banks", "pcie")
        },
        "isArray": is_array(run),
        "chips": [
            {"at": at, "cores": [(x, duration(x), share(x, whole)) for x in times], "links": own}
            for at, times, own in zip(run["chips"], run["core_compute_ns"], links, strict=True)
        ],
        "ethernet": [{**link, "text": size(link["bytes"])} for link in ethernet],
    }


def speed_chart(tokens_per_s: Mapping[int, float], prompt_tokens: int) -> Chart:
    top = 1.25 * max(tokens_per_s.values())
    return {
        "top": top,
        "speedTicks": _ticks(top, "{:,g}".format),
        "tokenTicks": [x for x in _ticks(max(tokens_per_s), "{:,.0f}".format) if x[0] % 1 == 0],
        "points": [
            {
                "tokens": tokens,
                "speed": speed,
                "text": f"{speed:,.1f}",
                "isAfterPrompt": tokens == min(prompt_tokens, max(tokens_per_s)),
            }
            for tokens, speed in tokens_per_s.items()
        ],
    }


def _peaks(hardware: Statistics) -> Sequence[tuple[str, float]]:
    """By the type that intrinsics take, or by fidelity for the tile engine, which takes any."""
    types: dict[float, dict[str, None]] = {}
    for element, rate in hardware.get("intrinsic_gflops", {}).items():
        if element != "any":
            types.setdefault(rate, {})["f8" if element.startswith("f8") else element] = None
    by_type = [(", ".join(names), rate) for rate, names in types.items()]
    return by_type or [(str(x), hardware["lofi_gflops"] / fidelity_phases(x)) for x in _FIDELITIES]


def _ticks(most: float, spell: Callable[[float], str], unit: int = 1) -> list[tuple[float, str]]:
    """Round steps from 0 up to `most`."""
    if most <= 0:
        return [(0, "0")]
    power = unit * 10.0 ** floor(log10(most / unit / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if most / (power * factor) <= 7)
    return [(n * step, spell(n * step) if n else "0") for n in range(floor(most / step) + 1)]
