"""Works out the values that decide shapes and attributes, which the compiler must know."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import numpy as np
from xdsl.ir import SSAValue

from meshc.errors import MeshcError
from meshc.frontends.common.decisions import hold_decisions
from meshc.frontends.common.dtypes import carrier, is_float
from meshc.frontends.common.limits import check_table_size
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.common.unrolling import NeedsUnrolling
from meshc.ir.arrays import Array, numpy_dtype
from meshc.ir.program import Program
from meshc.ir.provenance import SpecialisedInput, set_specialised_inputs
from meshc.ir.recipes import dependencies, evaluate, is_recipe
from meshc.op_rules import can_evaluate
from meshc_dialects import meshc as ops
from meshc_dialects.support import SpecOp, type_of


@dataclass
class Statics:
    program: Program

    # The inputs whose values may be assumed, and those of them that were.
    samples: Mapping[str, Array]
    specialised: dict[str, SpecialisedInput] = field(default_factory=dict)

    # The values that were worked out from those inputs.
    _derived: list[SSAValue] = field(default_factory=list)

    def value_of(self, tensor: Tensor, role: str) -> Array:
        check_table_size(tensor.size)
        if (known := tensor.known()) is not None:
            return known

        sources = _sources_of(tensor.value)
        if regions := [each.owner.node for each in sources if isinstance(each.owner, ops.LoadOp)]:
            raise NeedsUnrolling(regions, f"{tensor.builder.node} needs {role} at compile time")

        inputs = self._inputs_among(sources)
        if unknown := [f"'{name}'" for name in inputs if name not in self.samples]:
            raise MeshcError(
                f"{role} must be known at compile time, but it depends on the values of the "
                f"model's input {', '.join(unknown)}; give those values with --inputs, and the "
                "program will be specialised on them, or make it a constant in the model"
            )

        bindings = {value: self._sample(name, value) for name, value in inputs.items()}
        for name, value in inputs.items():
            if name not in self.specialised:
                assumed = SpecialisedInput.of(name, tensor.builder.node, bindings[value])
                self.specialised[name] = assumed
        self._derived.append(tensor.value)
        return evaluate(tensor.value, self.program.store, bindings=bindings)

    def specialise(self) -> None:
        """Binds the finished program to all that was assumed."""
        set_specialised_inputs(self.program, self.specialised.values())
        if inputs := {name: self.program.inputs[name] for name in self.specialised}:
            bindings = {value: self._sample(name, value) for name, value in inputs.items()}
            hold_decisions(self.program, self._derived, bindings)

    def is_settled(self, tensor: Tensor) -> bool:
        """Whether a value follows from the inputs on which the program is specialised already."""
        sources = _sources_of(tensor.value)
        settled = {self.program.inputs[name] for name in self.specialised}
        return all(is_recipe(source) or source in settled for source in sources)

    def guess(self, tensor: Tensor) -> Array | None:
        """A value for dry runs. The samples give one, unless that would take reading weights."""
        if (known := tensor.known()) is not None:
            return known

        behind = dependencies(tensor.value)
        if all(can_evaluate(op) and not isinstance(op, ops.ParameterOp) for op in behind):
            # In a branch that the samples do not take, they may be out of any range.
            with suppress(MeshcError, LookupError):
                return Statics(self.program, self.samples).value_of(tensor, "")
        return None

    @contextmanager
    def tentatively(self) -> Iterator[None]:
        """An exception takes back the assumptions that were made."""
        before = dict(self.specialised), list(self._derived)
        try:
            yield
        except MeshcError:
            self.specialised, self._derived = before
            raise

    def _sample(self, name: str, argument: SSAValue) -> Array:
        """The given value, in the input's own type."""
        sample, type = self.samples[name], type_of(argument)
        if sample.shape != type.shape:
            raise ValueError(f"input '{name}' has shape {list(sample.shape)}")

        sample = sample.astype(carrier(sample.dtype))
        converted = sample.astype(numpy_dtype(type.element))
        if not is_float(converted.dtype) and not np.array_equal(converted, sample):
            raise MeshcError(
                f"input '{name}' has values that do not fit the {type.element} that the model "
                "takes; correct them"
            )
        return converted

    def _inputs_among(self, values: set[SSAValue]) -> dict[str, SSAValue]:
        return {name: value for name, value in self.program.inputs.items() if value in values}


def _sources_of(value: SSAValue) -> set[SSAValue]:
    """The inputs, recipes and loads of variables from which a value is computed."""
    seen, pending, sources = {value}, [value], set()
    while pending:
        current = pending.pop()
        op = current.owner
        if isinstance(op, SpecOp) and not isinstance(op, ops.LoadOp) and not is_recipe(current):
            fresh = set(op.operands) - seen
            seen |= fresh
            pending += fresh
        else:
            sources.add(current)
    return sources
