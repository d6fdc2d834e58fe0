"""The descriptors by which an op's operands, attributes and results are read by name."""

from collections.abc import Sequence
from typing import ClassVar, Generic, Never, TypeVar, cast

from xdsl.ir import OpResult

from .ops import SpecOp
from .properties import grouped

_Value = TypeVar("_Value")


class _Accessor(Generic[_Value]):
    """A read-only member of an op, which finds its place in the definition by its own name."""

    section: ClassVar[str]

    def __set_name__(self, owner: type[SpecOp], name: str) -> None:
        self.index = [each.name for each in getattr(owner.definition, self.section)].index(name)

    def __get__(self, op: SpecOp | None, owner: object = None) -> _Value:
        return cast(_Value, self if op is None else self.all_of(op)[self.index])

    def __set__(self, op: SpecOp, value: Never) -> None:
        raise AttributeError("the members of an op are read-only; build a new op")

    def all_of(self, op: SpecOp) -> Sequence[object]:
        raise NotImplementedError


class OperandValue(_Accessor[_Value]):
    section = "operands"

    def all_of(self, op: SpecOp) -> Sequence[object]:
        return grouped(op.definition, op._properties.counts, op._operands)


class AttributeValue(_Accessor[_Value]):
    section = "attributes"

    def all_of(self, op: SpecOp) -> Sequence[object]:
        return op._properties.values


class ResultValue(_Accessor[OpResult]):
    section = "results"

    def all_of(self, op: SpecOp) -> Sequence[object]:
        return op.results
