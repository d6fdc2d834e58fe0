"""An exported program with the names of its ports, whichever way the user gave it."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind

from meshc.frontends.common.dtypes import carrier
from meshc.frontends.torch.aliases import merge_aliases
from meshc.frontends.torch.arguments import Arguments
from meshc.frontends.torch.decomposition import decompose
from meshc.frontends.torch.names import Names, node_names
from meshc.frontends.torch.ports import Tree, input_names
from meshc.frontends.torch.support import assertions
from meshc.frontends.torch.tensors import has_values, to_array
from meshc.ir.arrays import Array

_MUTATIONS = (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION)


@dataclass(eq=False)
class Capture:
    program: ExportedProgram
    trees: dict[str, Tree]
    """The structure of each argument."""

    outputs: list[str]
    """A name for each leaf of the result."""

    stored: Mapping[str, torch.Tensor] = field(default_factory=dict)
    """The values of a file's weights, where the program has only their shapes."""

    guards: Sequence[str] = ()
    """The conditions on dynamic sizes under which the program was traced, as Python text."""

    def named_parameters(self) -> Any:
        return self.program.named_parameters()

    follows_samples: bool = False
    """Whether Python branched on the values of tensors, and the trace went the samples' way."""

    shared: frozenset[str] = frozenset()
    """The buffers that other functions of the same program change."""

    frozen: Mapping[str, tuple[str, torch.Tensor]] = field(default_factory=dict)
    """The inputs that are compiled in as weights, each with its name as one and its value."""

    def __post_init__(self) -> None:
        self.program = merge_aliases(self.program)

    @cached_property
    def inputs(self) -> list[str]:
        """A name for each leaf of the arguments."""
        return input_names(self.trees)

    @cached_property
    def core(self) -> ExportedProgram:
        """The same program without mutation, in the ops that have lowerings."""
        return decompose(self.program)

    @cached_property
    def names(self) -> Names:
        nodes = self.core.graph.find_nodes(op="placeholder")
        pairs = zip(nodes, self.core.graph_signature.input_specs, strict=True)
        return node_names(self.core.graph_module, {node: x.target for node, x in pairs if x.target})

    @property
    def assumptions(self) -> list[torch.fx.Node]:
        """The assertions of `core` that say which way the trace went."""
        return assertions(self.core.graph_module) if self.follows_samples else []

    @property
    def mutated(self) -> list[str]:
        specs = self.core.graph_signature.output_specs
        return [spec.target for spec in specs if spec.kind in _MUTATIONS]

    @property
    def state(self) -> list[str]:
        kept = {*self.mutated, *self.shared}
        return [
            spec.target for spec in self.core.graph_signature.input_specs if spec.target in kept
        ]

    def sharing(self, buffers: frozenset[str]) -> Self:
        other = copy(self)
        other.shared = buffers
        return other

    def weight(self, name: str, program: ExportedProgram) -> Any:
        """A parameter, buffer or constant of `program` or `core`."""
        places = self.stored, program.state_dict, program.constants
        return next(place[name] for place in places if name in place)

    def user_inputs(self, program: ExportedProgram) -> dict[str, torch.fx.Node]:
        """The placeholder of each input in `program` or `core`."""
        nodes = program.graph.find_nodes(op="placeholder")
        pairs = zip(program.graph_signature.input_specs, nodes, strict=True)
        own = [node for spec, node in pairs if spec.kind == InputKind.USER_INPUT]
        return dict(zip(self.inputs, own, strict=True))

    @cached_property
    def arguments(self) -> Arguments:
        specs = self.program.graph_signature.input_specs
        own = (spec.arg for spec in specs if spec.kind == InputKind.USER_INPUT)
        pairs = zip(self.inputs, own, strict=True)
        fixed = {name: arg.value for name, arg in pairs if isinstance(arg, ConstantArgument)}
        return Arguments(self.trees, fixed)

    def initial_state(self) -> dict[str, Array]:
        """The values of the buffers that are state, unless they are on the meta device."""
        tensors = {name: self.weight(name, self.core) for name in self.state}
        arrays = {name: to_array(x) for name, x in tensors.items() if has_values(x)}
        return {name: x.astype(carrier(x.dtype), copy=False) for name, x in arrays.items()}
