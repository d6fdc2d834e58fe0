"""Measures the error that each module of a PyTorch model adds, as `nodes.py` does for ONNX."""

from collections.abc import Collection, Sequence

import torch
from torch import fx

from meshc.check.difference import Tolerance
from meshc.check.eager import EagerReference
from meshc.check.nodes import Finding, fusion_groups
from meshc.check.trial import Trial
from meshc.errors import MeshcError
from meshc.frontends.torch.capture import Capture
from meshc.frontends.torch.load import VALUE_PREFIX
from meshc.frontends.torch.names import origin
from meshc.frontends.torch.support import live_nodes


class ModuleProbe:
    def __init__(
        self, capture: Capture, trial: Trial, reference: EagerReference, tolerance: Tolerance
    ) -> None:
        self._trial, self._reference, self._tolerance = trial, reference, tolerance

        graph = capture.core.graph_module
        self._nodes = [node for node in live_nodes(graph) if node.op == "call_function"]
        self._names = capture.names.nodes
        self._groups = fusion_groups(trial.program, set(self._names.values()))

        # Returning only what passes from one op to another leaves the fusion as it was.
        self._borders = [
            node
            for node in self._nodes
            if _is_real_tensor(node)
            and self._group_of(node) is not None
            and any(self._group_of(user) != self._group_of(node) for user in node.users)
        ]

    def findings(self) -> list[Finding]:
        """One for each value that leaves an op, in the model's order."""
        return list(self._measure(self._borders).values())

    def narrowed(self, finding: Finding) -> Finding:
        """The first to depart among the nodes behind a finding, unless they do only when fused."""
        if not finding.fused:
            return finding
        suspects, borders = {*finding.fused, finding.node}, set(self._borders)
        nodes = [
            node
            for node in self._nodes
            if node in borders or (self._names[node] in suspects and _is_real_tensor(node))
        ]
        departing = (each for each in self._measure(nodes).values() if not each.difference.matches)
        return next((each for each in departing if each.node in suspects), finding)

    def _measure(self, nodes: Sequence[fx.Node]) -> dict[fx.Node, Finding]:
        values = {VALUE_PREFIX + node.name: node for node in nodes}
        returned = self._trial.run_returning(list(values))
        actual = {value: returned[value] for value in values}
        try:
            expected = self._reference.values(list(values), given=actual)
        except MeshcError:  # A wrong value, such as an index, can be more than it will take.
            expected = self._reference.values(list(values), given={})

        seen = set(nodes)
        return {
            node: Finding(
                self._names[node],
                origin(node)[1],
                self._tolerance.compare(actual[value], expected[value]),
                self._behind(node, seen),
            )
            for value, node in values.items()
        }

    def _behind(self, node: fx.Node, borders: Collection[fx.Node]) -> tuple[str, ...]:
        """The other names that a node depends on, back to the nearest of these values."""
        found: dict[fx.Node, None] = {}
        pending = [node]
        while pending:
            read = (each for each in pending.pop().all_input_nodes if each in self._names)
            fresh = [each for each in read if each not in borders and each not in found]
            found |= dict.fromkeys(fresh)
            pending += fresh
        names = dict.fromkeys(self._names[each] for each in reversed(found))
        return tuple(name for name in names if name in self._groups and name != self._names[node])

    def _group_of(self, node: fx.Node) -> str | None:
        return self._groups.get(self._names.get(node, ""))


def _is_real_tensor(node: fx.Node) -> bool:
    value = node.meta.get("val")
    return isinstance(value, torch.Tensor) and not value.is_complex()
