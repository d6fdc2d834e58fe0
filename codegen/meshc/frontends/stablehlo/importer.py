"""Walks blocks, and hands each op to its lowering."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

import numpy as np
from jaxlib.mlir import ir

from meshc.errors import MeshcError
from meshc.frontends.common.limits import check_nesting
from meshc.frontends.common.reporting import working_on
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.common.unrolling import Unrolling
from meshc.frontends.stablehlo.attributes import dtype_of, members_of, shape_of
from meshc.frontends.stablehlo.locations import Names
from meshc.frontends.stablehlo.meshes import Mesh
from meshc.frontends.stablehlo.node import MAPPABLE, Lowering, Node
from meshc.frontends.stablehlo.shardings import hinted, result_annotations
from meshc.frontends.stablehlo.structure import body_of, functions_of, ops_in
from meshc.ir.builder import Builder
from meshc_dialects.support import VerifyError


@dataclass
class Importer:
    """What all scopes of one module share."""

    module: ir.Module
    builder: Builder
    names: Names
    unrolling: Unrolling
    lowerings: Mapping[str, Lowering]

    @cached_property
    def functions(self) -> dict[str, ir.Operation]:
        return functions_of(self.module)


@dataclass(frozen=True)
class Scope:
    """The values that one block can see. A tuple has several tensors, any other value one."""

    importer: Importer
    mesh: Mesh | None
    values: ChainMap[ir.Value, list[Tensor]] = field(default_factory=ChainMap)
    depth: int = 0

    # Whether the block is written for scalars, but runs on whole tensors.
    mapped: bool = False

    @property
    def builder(self) -> Builder:
        return self.importer.builder

    @property
    def module(self) -> ir.Module:
        return self.importer.module

    @property
    def unrolling(self) -> Unrolling:
        return self.importer.unrolling

    def on_mesh(self, mesh: Mesh) -> "Scope":
        return replace(self, mesh=mesh)

    def function(self, name: str) -> ir.Block:
        return body_of(self.importer.functions[name])

    def run(
        self, block: ir.Block, arguments: Sequence[Tensor], *, mapped: bool = False
    ) -> list[Tensor]:
        """Imports a block, which sees this scope's values too."""
        check_nesting(self.depth)
        values, mapped = self.values.new_child(), mapped or self.mapped
        inner = replace(self, values=values, depth=self.depth + 1, mapped=mapped)
        inner._bind(list(block.arguments), arguments)

        *ops, terminator = ops_in(block)
        self.unrolling.node_count.add(len(ops))
        for op in ops:
            inner._import(op)
        return inner._operands_of(terminator)

    def _bind(self, values: Sequence[ir.Value], tensors: Sequence[Tensor]) -> None:
        remaining = iter(tensors)
        for value in values:
            self.values[value] = list(islice(remaining, len(members_of(value.type))))

    def _operands_of(self, op: ir.Operation) -> list[Tensor]:
        return [tensor for operand in op.operands for tensor in self.values[operand]]

    def _import(self, op: ir.Operation) -> None:
        # The parts of a reducer or comparator take the name of the op that holds it.
        names = self.importer.names
        name = self.builder.node if self.mapped else names.of(op)

        with working_on(self.builder, name, names.with_position(op)):
            node = Node(op, self._operands_of(op), self)
            try:
                self._bind(list(op.results), self._results_of(node))
            except (VerifyError, ValueError, LookupError, ArithmeticError, MemoryError) as error:
                raise MeshcError(
                    f"{node.kind} cannot take ({_describe(node.operands)}): {error}; "
                    "check the module and the shapes of its inputs"
                ) from error

    def _results_of(self, node: Node) -> list[Tensor]:
        types = [type for result in node.op.results for type in members_of(result.type)]
        declared = [(shape_of(type), dtype_of(type)) for type in types]
        if declared and all(0 in shape for shape, _ in declared):
            return [node.constant(np.empty(shape, dtype)) for shape, dtype in declared]

        kind = node.kind
        if self.mapped and (kind not in MAPPABLE or any(shape for shape, _ in declared)):
            raise MeshcError(
                f"{kind} stands in a reducer or comparator, which may only do arithmetic on "
                "scalars; move it out"
            )

        lowered = self.importer.lowerings[kind](node)
        results = [lowered] if isinstance(lowered, Tensor) else list(lowered)
        if not self.mapped and [(x.shape, x.dtype) for x in results] != declared:
            raise ValueError(f"it gives ({_describe(results)}), which is not what it declares")

        annotations = result_annotations(node.op)
        if len(annotations) == len(results):
            return [
                hinted(x, each, self.module) for x, each in zip(results, annotations, strict=True)
            ]
        return results


def _describe(tensors: Sequence[Tensor]) -> str:
    return ", ".join(f"{tensor.dtype.name}{list(tensor.shape)}" for tensor in tensors)
