"""What the statistics say about some ops, and the cures that are still open to them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from meshc.options import Options
from meshc.report.figures import (
    Statistics,
    cores_per_chip,
    counted,
    is_array,
    place_and_format,
    share,
    size,
    total,
)
from meshc.targets import load_target
from meshc_dialects.meshc import (
    Load,
    MathFidelity,
    ToLayoutOp,
    ToMemoryConfigOp,
    fidelity_phases,
    multiply_cycles,
    unpack_cycles,
)

_RESHARDS = {ToLayoutOp.definition.mnemonic, ToMemoryConfigOp.definition.mnemonic}

_WORTH_CURING = 0.25
"""The share of some ops' time that a cure must concern."""


@dataclass(frozen=True)
class Case:
    """Some ops of a run."""

    ops: Sequence[Statistics]
    run: Statistics
    options: Options | None

    @property
    def batch(self) -> str:
        """What one call works on. A decoder's prefill takes one user, whatever the batch."""
        return "chunk of the prompt" if self.run.get("function") == "prefill" else "batch"

    def time_in(self, part: Sequence[Statistics]) -> str:
        return share(total(part, "device_ns"), total(self.ops, "device_ns"))

    def time_of(self, resource: str) -> str:
        """The share of the ops' time for which one resource is busy."""
        return share(sum(op["parts_ns"][resource] for op in self.ops), total(self.ops, "device_ns"))


class Diagnosis(NamedTuple):
    findings: list[str]
    cures: list[str]


def computing(case: Case) -> Diagnosis:
    findings = [f"The busiest core computes for {case.time_of('compute')} of their time."]
    if full := [op for op in case.ops if _phases(op) >= fidelity_phases(MathFidelity.Exact)]:
        findings.append(f"Products at full fidelity make up {case.time_in(full)}.")
    if vector := [op for op in case.ops if not (_phases(op) or op.get("intrinsics"))]:
        findings.append(f"Ops without matrix products make up {case.time_in(vector)}.")

    if cures := list(_cheaper_products(case)):
        return Diagnosis(findings, [*cures, "`meshc check` shows the cost in accuracy."])
    return Diagnosis(findings, ["More cores or less arithmetic would shorten them."])


def busy_movers(case: Case) -> Diagnosis:
    finding = f"The busiest core moves data for {case.time_of('movers')} of their time."
    return _by_traffic(case, finding)


def busy_links(case: Case) -> Diagnosis:
    return _by_traffic(case, f"The busiest link is full for {case.time_of('noc')} of their time.")


def busy_dram(case: Case) -> Diagnosis:
    dram, weights = total(case.ops, "dram_bytes"), total(case.ops, "dram_weight_bytes")
    finding = (
        f"They move {size(dram)} to and from DRAM, of which {share(weights, dram)} is weights."
    )
    cures = _fewer_weights(case) if 2 * weights > dram else _fewer_activations(case)
    return Diagnosis([finding], list(cures))


def host_transfers(case: Case) -> Diagnosis:
    back = total([op for op in case.ops if op["layout"] == "host"], "pcie_bytes")
    sent = total(case.ops, "pcie_bytes") - back
    finding = f"They send {size(sent)} to the device, and {size(back)} back."
    cure = (
        "Return only what you need, such as a class in place of all logits."
        if back > sent
        else "Inputs of a narrower element type are fewer bytes."
    )
    return Diagnosis([finding], [cure, "A server can hide these behind the call before."])


def busy_ethernet(case: Case) -> Diagnosis:
    findings = [f"They deliver {size(total(case.ops, 'ethernet_bytes'))} between chips."]
    cures = []
    if relays := [op for op in case.ops if "topology" not in op]:
        findings.append(f"The host's data for chips without PCIe makes up {case.time_in(relays)}.")
    if len(relays) < len(case.ops):
        if case.options and case.options.links:
            cures.append("Without `--links`, collectives use all the links between two chips.")
        cures += _narrower_activations(case)
    return Diagnosis(findings, [*cures, "Fewer chips (`--mesh`) exchange less."])


def launching(case: Case) -> Diagnosis:
    finding = f"Starting is the longest part of each: {case.time_of('launch')} of their time."
    return Diagnosis([finding], [f"A larger {case.batch} does more work for each start."])


def collectives(case: Case) -> Diagnosis:
    counts = Counter(op["topology"] for op in case.ops)
    where = " and ".join(f"{count:,} on a {name}" for name, count in sorted(counts.items()))
    findings = [f"There {'is' if len(case.ops) == 1 else 'are'} {where}."]
    findings.append(f"Setting up takes {case.time_of('launch')} of their time.")

    cures = []
    # Two neighbours have no second way to each other.
    if any(op["topology"] == "line" and len(op.get("ethernet_steps", ())) > 1 for op in case.ops):
        is_forced = case.options and str(case.options.topology).casefold() == "line"
        cures.append(
            "Without `--topology line`, they take a ring wherever the links close one."
            if is_forced
            else "A ring has twice a line's bandwidth, but needs a group of chips that closes one."
        )
    return Diagnosis(findings, [*cures, f"A larger {case.batch} sends more for each set-up."])


def moving(case: Case) -> Diagnosis:
    counts = Counter(op["op"] for op in case.ops)
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in counts.most_common())
    cures = []
    if counts.keys() & _RESHARDS:
        cures.append("Giving a node its reader's layout with `--layout` can save a reshard.")
    if counts.keys() - _RESHARDS:
        cures.append("Leave out the transposes, reshapes and casts that the model can spare.")
    return Diagnosis([f"These do no arithmetic: {kinds}."], cures)


def few_cores(case: Case) -> Diagnosis:
    most = max(-(-op["cores_used"] // op["chips_used"]) for op in case.ops)
    finding = f"They use at most {most} of a chip's {counted(cores_per_chip(case.run), 'core')}."
    return Diagnosis([finding], [f"A larger {case.batch} gives them more to share out."])


def _cheaper_products(case: Case) -> Iterator[str]:
    """A lower fidelity saves nothing while unpacking the operands takes longer than multiplying."""
    least = _WORTH_CURING * total(case.ops, "device_ns")
    products = [op for op in case.ops if _phases(op)]
    if case.options is None:
        if total((op for op in products if _phases(op) > 1), "device_ns") >= least:
            yield "A lower fidelity saves phases, once the operands are narrow enough to keep up."
        return

    timing = load_target(case.options.target, case.options.set).chip.timing
    starved, phased = [], []
    for op in products:
        load = Load(**op["load"])
        if unpack_cycles(timing, load) >= multiply_cycles(timing, load):
            starved.append(op)
        elif _phases(op) > 1:
            phased.append(op)

    if total(starved, "device_ns") >= least:
        both = " together with a lower `--fidelity`" if max(map(_phases, starved)) > 1 else ""
        yield f"Unpacking takes longer than multiplying, so try a narrower `--dtype`{both}."
    if total(phased, "device_ns") >= least:
        word = "hifi2" if max(map(_phases, phased)) > 2 else "lofi"
        in_file = f"`fidelity: {word}` in a precision file"
        how = in_file if case.options.precision else f"`--fidelity {word}`"
        yield f"With {how}, products take fewer phases."


def _by_traffic(case: Case, finding: str) -> Diagnosis:
    """For ops that wait on the way between memory and cores, whatever they carry most of."""
    noc, dram = total(case.ops, "noc_bytes"), total(case.ops, "dram_bytes")
    weights = total(case.ops, "dram_weight_bytes")
    findings = [
        finding,
        f"They put {size(noc)} on the NoC, of which {share(weights, noc)} is weights "
        f"and {share(dram - weights, noc)} other DRAM traffic.",
    ]
    if weights >= max(dram - weights, noc - dram):
        return Diagnosis(findings, list(_fewer_weights(case)))
    if dram - weights >= noc - dram or is_array(case.run):
        return Diagnosis(findings, list(_fewer_activations(case)))
    cure = "A core's own shard crosses no link, so try other shards with `--layout`."
    return Diagnosis(findings, [*_better_plan(case), cure, *_narrower_activations(case)])


def _fewer_weights(case: Case) -> Iterator[str]:
    options = case.options or Options()
    yield f"A larger {case.batch} gets more work out of each read of the weights."
    if is_array(case.run):
        return
    if options.precision:
        yield "`meshc tune` finds the weights that can be narrower."
    elif str(options.weights or options.dtype).casefold() != "bfp4":
        yield "A narrower format for `--weights` makes them smaller."


def _fewer_activations(case: Case) -> Iterator[str]:
    if is_array(case.run):
        yield "An array keeps all tensors in DRAM, so only narrower or smaller ones move less."
        return
    yield from _better_plan(case)
    if case.run.get("state_bytes"):
        yield "State stays in DRAM, and a precision file can give it a format of its own."
    yield f"With a smaller {case.batch}, more activations fit in L1."
    yield from _narrower_activations(case)


def _better_plan(case: Case) -> Iterator[str]:
    if case.options and case.options.level in (0, 1):
        yield "`-O2` chooses layouts by their estimated time."


def _narrower_activations(case: Case) -> Iterator[str]:
    if any(place_and_format(op)[1] == "f32" for op in case.ops):
        yield "Activations in f32 take twice the bytes of bf16."


def _phases(op: Statistics) -> float:
    """How many fidelity phases an op's tile products take, if it has any."""
    products: int = op["load"]["products"]
    return op["load"]["product_phases"] / products if products else 0
