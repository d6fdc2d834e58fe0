"""Measures the error that each node adds.

meshc returns the values between its ops, and the reference computes each of them again from meshc's
own values just before it. What differs then is the node's doing, and nothing inherited.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from onnx import helper, shape_inference

from meshc.check.difference import Difference, Tolerance
from meshc.check.noise import own_noise
from meshc.check.reference import OnnxReference
from meshc.check.trial import Trial
from meshc.errors import MeshcError
from meshc.frontends import ModelSource
from meshc.frontends.onnx.graphs import schedule, values_read
from meshc.ir.arrays import Array
from meshc.ir.program import Program
from meshc.ir.provenance import deciding_nodes


@dataclass(frozen=True)
class Finding:
    node: str
    op_type: str
    difference: Difference
    fused: tuple[str, ...]
    """The nodes before it that were compiled into the same op."""

    noise: Difference | None = None
    """How far the reference's node departs from itself, if that explains why this one departs."""

    @property
    def departs(self) -> bool:
        return not self.difference.matches and self.noise is None


class NodeProbe:
    def __init__(
        self,
        source: ModelSource,
        trial: Trial,
        reference: OnnxReference,
        tolerance: Tolerance,
    ) -> None:
        self._trial, self._reference, self._tolerance = trial, reference, tolerance

        graph = source.proto.graph
        self._outputs = [output.name for output in graph.output]
        self._nodes = dict(schedule(graph.node, self._outputs))
        self._producers = {v: name for name, node in self._nodes.items() for v in node.output if v}
        self._groups = fusion_groups(trial.program, self._nodes.keys())
        self._elements = _element_codes(source)

        # Returning only what passes from one op to another leaves the fusion as it was.
        crossing = {
            value
            for name, node in self._nodes.items()
            for value in values_read(node)
            if self._group_of(value) not in (None, self._groups.get(name))
        }
        self._borders = [v for v in self._producers if v in crossing or v in self._outputs]

    def findings(self) -> list[Finding]:
        """One for each value that leaves an op, in the model's order."""
        return self._measure(self._borders)

    def narrowed(self, finding: Finding) -> Finding:
        """The first to depart among the nodes behind a finding, unless they do only when fused."""
        inside = self._behind(finding.node, set(self._borders))
        if not inside:
            return finding

        suspects = {*inside, finding.node}
        read = {value for name in suspects for value in values_read(self._nodes[name])}
        values = [v for v in self._producers if v in read or v in self._borders]
        departing = (f for f in self._measure(values) if f.departs)
        return next((each for each in departing if each.node in suspects), finding)

    def _measure(self, values: Sequence[str]) -> list[Finding]:
        returned = self._trial.run_returning(values)
        actual = {
            v: returned[v] for v in values if v in returned and self._is_plain(v, returned[v])
        }
        if not actual:
            return []

        try:
            expected = self._reference.values(list(actual), given=actual)
        except MeshcError:  # A wrong value, such as an index, can be more than it will take.
            expected = self._reference.values(list(actual), given={})
            return [self._finding(v, actual[v], expected[v], actual.keys()) for v in actual]

        findings = {v: self._finding(v, actual[v], expected[v], actual.keys()) for v in actual}
        if self._tolerance.is_narrow:
            return list(findings.values())

        # What decides a size is the compiler's value, which stems from the model's inputs rather
        # than from the device's values. So the reference computes it from those too.
        deciding = {_outermost(node, self._nodes) for node in deciding_nodes(self._trial.program)}
        held = [v for v, f in findings.items() if f.departs and deciding & {f.node, *f.fused}]
        if held:
            expected |= self._reference.values(held, given={})
            findings |= {v: self._finding(v, actual[v], expected[v], actual.keys()) for v in held}

        # A node may amplify rounding itself, as an LSTM does that quantises its state.
        noise: dict[str, Difference] = {}
        for names, given in ((held, {}), ([v for v in actual if v not in held], actual)):
            departing = {v: actual[v] for v in names if findings[v].departs}
            reruns = self._reference.nudged_values(list(departing), given)
            tolerance = self._tolerance
            noise |= own_noise(departing, expected, reruns, tolerance, least=tolerance.limit)
        return [replace(finding, noise=noise.get(v)) for v, finding in findings.items()]

    def _finding(
        self, value: str, actual: Array, expected: Array, seen: Collection[str]
    ) -> Finding:
        name = self._producers[value]
        fused = tuple(other for other in self._behind(name, seen) if other in self._groups)
        difference = self._tolerance.compare(actual, expected)
        return Finding(name, self._nodes[name].op_type, difference, fused)

    def _behind(self, name: str, borders: Collection[str]) -> list[str]:
        """The nodes that a node depends on, back to the nearest of these values."""
        found: dict[str, None] = {}
        pending = [name]
        while pending:
            read = values_read(self._nodes[pending.pop()])
            producers = (self._producers.get(value) for value in read if value not in borders)
            fresh = dict.fromkeys(each for each in producers if each and each not in found)
            found |= fresh
            pending += fresh
        return list(reversed(found))

    def _group_of(self, value: str) -> str | None:
        return self._groups.get(self._producers.get(value, ""))

    def _is_plain(self, value: str, array: Array) -> bool:
        """False for a type such as int4, which travels in a wider one."""
        code = self._elements.get(value)
        return not code or helper.tensor_dtype_to_np_dtype(code) == array.dtype


def fusion_groups(program: Program, names: Collection[str]) -> dict[str, str]:
    """For each node that leaves work for the device, the node whose op does that work."""
    running = {op.node for op in program.running_ops() if op.operands}
    heirs = {node: heir for node, heir in program.merged_nodes.items() if heir in running}
    heirs |= {node: node for node in running}

    owners = ((_outermost(node, names), _outermost(heir, names)) for node, heir in heirs.items())
    return {node: heir for node, heir in owners if node and heir}


def _outermost(name: str, names: Collection[str]) -> str:
    """The node of the main graph that a node is, or is inside of."""
    while name and name not in names:
        name = name.rpartition("/")[0]
    return name


def _element_codes(source: ModelSource) -> dict[str, int]:
    try:
        graph = shape_inference.infer_shapes(source.proto).graph
    except (shape_inference.InferenceError, ValueError):
        graph = source.proto.graph

    values = (*graph.value_info, *graph.output)
    return {value.name: value.type.tensor_type.elem_type for value in values}
