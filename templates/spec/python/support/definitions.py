"""What the spec says about an op, for generic code to consult."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from .elements import ElementType
from .kinds import Parameter
from .tensors import TensorType


@dataclass(frozen=True)
class TensorDefinition:
    """An operand or a result."""

    name: str
    optional: bool = False
    variadic: bool = False
    elements: tuple[ElementType, ...] = tuple(ElementType)

    layouts: Any = None
    """The flags that its layout may need, or None if any layout will do."""

    factors: tuple[str, ...] | None = None
    """A name or a fixed size for each dimension, after an optional "...", if it has factors."""


@dataclass(frozen=True, eq=False, kw_only=True)
class OpDefinition:
    """Its functions take operand types, then attributes, and (except `infer`) result types."""

    mnemonic: str
    summary: str
    traits: tuple[str, ...] = ()
    effects: tuple[str, ...] = ()
    operands: tuple[TensorDefinition, ...] = ()
    attributes: tuple[Parameter, ...] = ()
    results: tuple[TensorDefinition, ...] = ()

    factor_roles: Mapping[str, str] = field(default_factory=dict)
    """For each named factor: parallel, reduction or whole."""

    region: tuple[str, ...] | None = None
    """The names of the indices that its block of ops takes, if it holds one."""

    overwrites: str | None = None
    """The operand whose buffer the result may take over."""

    rule: str | None = None
    """The class of `meshc.op_rules` that the passes ask about it."""

    formula: str | None = None
    operations: tuple[str, ...] = ()
    """The formula's functions and operators, each as often as it is written."""

    onnx: tuple[str, str] | None = None
    """The domain and op type of the ONNX node that it stands for."""

    infer: Callable[..., Any]
    verify: Callable[..., None]
    flops: Callable[..., int] | None = None

    def result_types(self, *inputs: Any) -> tuple[TensorType, ...]:
        """What `infer` gives, in one form for any number of results."""
        inferred = self.infer(*inputs)
        if len(self.results) == 1:
            return (inferred,)
        return tuple(getattr(inferred, result.name) for result in self.results)
