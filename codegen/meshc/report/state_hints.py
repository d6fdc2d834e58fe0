"""Spots inputs that cross PCIe in every call although they could stay."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from math import prod

from xdsl.ir import SSAValue, Use

from meshc.ir.program import Program
from meshc.ir.provenance import donated_inputs
from meshc.ir.regions import enclosing
from meshc.ir.traits import has_formula, only_moves_values
from meshc.options import Options
from meshc.passes.graph.parameters import assume_parameters
from meshc.passes.graph.state_patterns import state_tensors
from meshc.report.figures import Hint
from meshc.report.state_options import Ports, amount_of
from meshc_dialects import meshc as ops
from meshc_dialects.support import SpecOp, is_float, type_of

# The words by which exporters tell a value before a step from the one after it.
_TENSES = re.compile(r"past_key_values?|past|present|prev|next|new|old|updated|in(put)?|out(put)?")
_CACHE = re.compile(r"past|cache|state|(?<![a-z])kv(?![a-z])", re.IGNORECASE)
_PARAMETER = re.compile(r"param|weight|kernel", re.IGNORECASE)


class StateSurvey:
    """Looks at a program as it is imported, and keeps the hints for each of its functions."""

    def __init__(self, options: Options, *, takes_donations: bool) -> None:
        self.hints: dict[str, list[Hint]] = {}
        self._options, self._takes_donations = options, takes_donations

    def inspect(self, program: Program) -> list[str]:
        """Gives the entries of `--state` for the donated inputs that no option speaks of.

        The inputs that the model calls parameters become weights without values.
        """
        weights = assume_parameters(program, self._options.state, self._options.resident)
        kept = state_tensors(program, self._options.state, self._options.resident)
        requests = []

        for function in program.functions:
            ports = Ports(program, function)
            inputs, outputs = function.inputs, function.outputs
            for tensor in kept:
                inputs.pop(tensor.inputs.get(function, ""), None)
                outputs.pop(tensor.outputs.get(function, ""), None)

            offered = donated_inputs(function).items() if self._takes_donations else ()
            donated = {name: out for name, out in offered if name in inputs and out in outputs}
            for name, output in donated.items():
                del inputs[name], outputs[output]
                requests.append("=".join(program.qualified(function, x) for x in (name, output)))

            taken = [_donation_hint(ports, donated)] if donated else []
            taken += [_parameter_hint(weights[function])] if weights[function] else []
            self.hints[function.name] = [*taken, *_hints(ports, inputs, outputs)]
        return requests


def _donation_hint(ports: Ports, donated: Mapping[str, str]) -> Hint:
    return Hint(
        f"Took JAX's donated arguments as state ({ports.amount(donated)}), unless you give "
        "--ignore-donation. To compile the same program, add",
        ports.state_options(donated, is_shared=False),
    )


def _parameter_hint(weights: Mapping[str, SSAValue]) -> Hint:
    return Hint(
        f"Took the model's parameters as weights ({amount_of(weights.values())}), which are laid "
        "out at compile time, unless --resident names them. To compile the same program, add",
        "--parameters VALUES.npz",
    )


def _hints(
    ports: Ports, inputs: Mapping[str, SSAValue], outputs: Mapping[str, SSAValue]
) -> list[Hint]:
    weights = {name for name, value in inputs.items() if _is_weight(ports.shown(name), value)}
    pairs = _pairs_by_name(ports, inputs, outputs)
    pairs |= _pairs_by_use(
        {name: value for name, value in inputs.items() if name not in pairs},
        {name: value for name, value in outputs.items() if name not in pairs.values()},
        weights,
    )
    steady = {k: out for k, out in pairs.items() if type_of(inputs[k]) == type_of(outputs[out])}
    growing = {name: output for name, output in pairs.items() if name not in steady}
    resident = [
        name
        for name, value in inputs.items()
        if name not in pairs and weights - pairs.keys() and (name in weights or _is_bias(value))
    ]

    hints = []
    if steady:
        kind = "parameters that a step updates" if weights & steady.keys() else "a cache"
        finding = f"Inputs that look like {kind} cross PCIe both ways in each call"
        cure = "To keep them on the device, add"
        hints.append(
            Hint(f"{finding} ({ports.amount(steady)}). {cure}", ports.state_options(steady))
        )
    if growing:
        finding = (
            "Inputs that look like a cache cross PCIe both ways in each call "
            f"({ports.amount(growing)}), and come back longer. State keeps its shape, so export "
            "the cache with a fixed capacity that the model updates at a position, and then add"
        )
        hints.append(Hint(finding, ports.state_options(growing)))
    if resident:
        finding = (
            f"Inputs that look like parameters cross PCIe in each call ({ports.amount(resident)}). "
            "To keep them on the device, add"
        )
        hints.append(Hint(finding, ports.resident_options(resident)))
    return hints


def _pairs_by_name(
    ports: Ports, inputs: Mapping[str, SSAValue], outputs: Mapping[str, SSAValue]
) -> dict[str, str]:
    """Such as past.0.key and present.0.key, or h_in and h_out."""

    def stem(name: str) -> tuple[str, ...]:
        return tuple(re.findall(r"[^\W_]+", _TENSES.sub(" ", ports.shown(name).lower())))

    by_stem = {stem(name): name for name in outputs}
    return {
        name: output
        for name, value in inputs.items()
        if (output := by_stem.get(stem(name)))
        and (_CACHE.search(ports.shown(name)) or (stem(name) and len(outputs) > 1))
        and _may_follow(value, outputs[output])
    }


def _may_follow(before: SSAValue, after: SSAValue) -> bool:
    """Whether they have one type, or the second is longer in one dimension."""
    old, new = type_of(before), type_of(after)
    if (old.element, old.rank) != (new.element, new.rank):
        return False
    growths = [after - before for before, after in zip(old.shape, new.shape, strict=True)]
    return min(growths, default=0) >= 0 and sum(map(bool, growths)) <= 1


def _pairs_by_use(
    inputs: Mapping[str, SSAValue], outputs: Mapping[str, SSAValue], weights: Collection[str]
) -> dict[str, str]:
    """Each input with the first free output of its type that is an update of it."""
    pairs: dict[str, str] = {}

    def pair(name: str, follows: Callable[[Use], bool], needs_update: bool) -> None:
        reached = _reach([inputs[name]], follows)
        if needs_update:
            updates = (use for value in reached for use in value.uses if _updates(use))
            reached = _reach([use.operation.results[0] for use in updates], follows)
        for output in (each for each in outputs if outputs[each] in reached):
            if output not in pairs.values() and type_of(outputs[output]) == type_of(inputs[name]):
                pairs.setdefault(name, output)

    for name in inputs:
        pair(name, _moves, needs_update=True)
    for name in (each for each in inputs if each in weights and each not in pairs):
        pair(name, _adjusts, needs_update=False)

    # A step that updates weights also updates biases and an optimiser's moments.
    if pairs.keys() & set(weights):
        pairs = {name: output for name, output in pairs.items() if name not in weights}
        for name in (each for each in inputs if each not in pairs):
            pair(name, _adjusts, needs_update=False)
    return pairs


def _is_weight(name: str, value: SSAValue) -> bool:
    """A matrix that multiplies from the right, a convolution's kernel, or a table of rows."""
    if not is_float(type_of(value).element):
        return False

    def reads_as_weight(use: Use) -> bool:
        op = use.operation
        if isinstance(op, ops.GatherOp):
            return use.index == 0 and type_of(value).rank == 2
        is_matrix = use.index == 1 and prod(type_of(op.operands[1]).shape[:-2]) == 1
        return isinstance(op, ops.MatmulOp | ops.ConvOp) and is_matrix

    uses = list(_uses_after_moves(value))
    if _PARAMETER.search(name):
        return True
    # A gradient's products have weights and activations on either side, so the first use decides.
    if any(map(_is_left_factor, uses)):
        uses = [min(uses, key=_position)]
    return any(map(reads_as_weight, uses))


def _is_bias(value: SSAValue) -> bool:
    return is_float(type_of(value).element) and type_of(value).rank == 1


def _is_left_factor(use: Use) -> bool:
    return isinstance(use.operation, ops.MatmulOp | ops.ConvOp) and use.index == 0


def _position(use: Use) -> list[int]:
    nested = reversed([use.operation, *enclosing(use.operation)])
    return [op.parent.get_operation_index(op) for op in nested if op.parent]


def _uses_after_moves(value: SSAValue) -> Iterator[Use]:
    reached = _reach([value], lambda use: _moves(use) and not _updates(use))
    return (use for each in reached for use in each.uses if _computes(use))


def _computes(use: Use) -> bool:
    return isinstance(use.operation, ops.MatmulOp | ops.ConvOp | ops.GatherOp)


def _updates(use: Use) -> bool:
    op = use.operation
    overwrites = isinstance(op, SpecOp) and op.definition.overwrites is not None
    return overwrites and use.index == 0 and not isinstance(op, ops.VariableOp | ops.StoreOp)


def _moves(use: Use) -> bool:
    op = use.operation
    if isinstance(op, ops.StoreOp | ops.CastOp):
        return True
    return isinstance(op, SpecOp) and use.index == 0 and (only_moves_values(op) or _updates(use))


def _adjusts(use: Use) -> bool:
    """Whether an op makes each element from the same one of this operand."""
    op = use.operation
    if not isinstance(op, SpecOp) or not op.results:
        return False
    sizes = {prod(type_of(value).shape) for value in (op.operands[use.index], op.results[0])}
    is_cut = isinstance(op, ops.MeshShardOp)
    return is_cut or (len(sizes) == 1 and (has_formula(op) or _moves(use)))


def _reach(sources: list[SSAValue], follows: Callable[[Use], bool]) -> set[SSAValue]:
    reached, pending = set(sources), list(sources)
    while pending:
        for op in (use.operation for use in pending.pop().uses if follows(use)):
            fresh = {op.variable} if isinstance(op, ops.StoreOp) else set(op.results)
            pending += fresh - reached
            reached |= fresh
    return reached
