"""What a spec means, free of YAML and of any target language."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from meshc.spec.names import pascal_case, snake_case
from meshc.spec.tree import Binary, BuiltinCall, Expression, Let, Name, Require, Unary, walk
from meshc.spec.types import TENSOR, ListType, Named, OptionalType, Type

BATCH = "..."
"""The factor that stands for any number of leading dimensions, which broadcast."""


@dataclass(frozen=True)
class EnumCase:
    name: str
    value: int
    """The number of an enum's case, or the mask of a flag or a group."""

    spelling: str
    summary: str = ""


@dataclass(frozen=True)
class Enum:
    """An enum, or a set of flags. Only flags have groups."""

    type: Named
    summary: str
    cases: tuple[EnumCase, ...]
    groups: tuple[EnumCase, ...] = ()

    @property
    def name(self) -> str:
        return self.type.name

    @property
    def is_flags(self) -> bool:
        return self.type.category == "flags"

    @property
    def members(self) -> tuple[EnumCase, ...]:
        return self.cases + self.groups


@dataclass(frozen=True)
class Parameter:
    """A parameter of an attribute or a function, or an attribute of an op."""

    name: str
    type: Type
    default: Expression | None = None
    summary: str = ""

    @property
    def variable(self) -> Name:
        return Name(self.type, self.name)


@dataclass(frozen=True)
class Signature:
    """The head of a function or of an interface's query."""

    name: str
    summary: str
    parameters: tuple[Parameter, ...]
    returns: Type
    is_vectorised: bool = False
    """Whether Python may pass NumPy arrays for its floats and the members of its counters."""

    dialect: str = ""


@dataclass(frozen=True)
class Function:
    signature: Signature
    value: Expression
    lets: tuple[Let, ...] = ()


@dataclass(frozen=True)
class Counters:
    """An unchecked struct of integers, which only vectorised functions take."""

    type: Named
    summary: str
    parameters: tuple[Parameter, ...]

    @property
    def name(self) -> str:
        return self.type.name


@dataclass(frozen=True)
class Table:
    """A function from the cases of an enum to constants."""

    signature: Signature
    rows: Mapping[str, Expression]
    """Each case's constant, by the name of the case."""


@dataclass(frozen=True)
class Attribute:
    """A checked struct.

    Checks call the attribute `self`. Tensor checks and answers call it by its mnemonic.
    """

    type: Named
    summary: str
    parameters: tuple[Parameter, ...]
    checks: tuple[Require, ...]
    tensor_checks: tuple[Require, ...]
    answers: Mapping[str, Expression]
    """The value of each query of the interfaces that it implements."""

    @property
    def name(self) -> str:
        return self.type.name

    @property
    def mnemonic(self) -> str:
        return snake_case(self.name)


@dataclass(frozen=True)
class Interface:
    type: Named
    summary: str
    queries: tuple[Signature, ...]
    implementers: tuple[Named, ...]

    @property
    def name(self) -> str:
        return self.type.name


@dataclass(frozen=True)
class Tensor:
    """An operand or a result."""

    name: str
    summary: str
    layouts: Expression | None
    factors: tuple[str, ...] | None
    """One name or fixed size per dimension, if the shape is given that way."""


@dataclass(frozen=True)
class Operand(Tensor):
    elements: tuple[str, ...]
    type_variable: str | None
    rank: int | None
    optional: bool
    variadic: bool

    @property
    def variable(self) -> Name:
        if self.variadic:
            return Name(ListType(TENSOR), self.name)
        return Name(OptionalType(TENSOR) if self.optional else TENSOR, self.name)


@dataclass(frozen=True)
class Result(Tensor):
    element: Expression
    shape: Expression
    """The whole shape, or what follows the batch if the factors start with one."""

    element_source: str
    shape_source: str

    @property
    def variable(self) -> Name:
        return Name(TENSOR, self.name)


@dataclass(frozen=True)
class Formula:
    """The scalar function of an element-wise op. Values have type float, and masks bool."""

    source: str
    value: Expression
    on_floats: bool
    on_integers: bool

    @property
    def operations(self) -> tuple[str, ...]:
        """Its functions and operators, each as often as it is written, which is what it costs."""
        calls = (each for each in walk(self.value) if isinstance(each, BuiltinCall))
        operators = (each for each in walk(self.value) if isinstance(each, Unary | Binary))
        return (*(each.function for each in calls), *(each.operator for each in operators))


@dataclass(frozen=True)
class OnnxMapping:
    """The ONNX node that an op stands for."""

    domain: str
    op: str


@dataclass(frozen=True)
class Op:
    mnemonic: str
    summary: str
    traits: tuple[str, ...]
    effects: tuple[str, ...]
    operands: tuple[Operand, ...]
    attributes: tuple[Parameter, ...]
    results: tuple[Result, ...]
    factor_roles: Mapping[str, str]
    checks: tuple[Require, ...]
    flops: Expression | None
    formula: Formula | None
    kernel: Path | None
    onnx: OnnxMapping | None
    region: tuple[str, ...] | None = None
    """The names of the indices that its block of ops takes, if it holds one."""

    overwrites: str | None = None
    """The operand whose buffer the result may take over."""

    rule: str | None = None
    """The class of `meshc.op_rules` that the passes ask about it."""

    @property
    def name(self) -> str:
        return pascal_case(self.mnemonic)

    @property
    def needs_kernel(self) -> bool:
        """Whether its work is done by a function that is written by hand."""
        return self.formula is None and not {"view", "compile_time"} & set(self.traits)


@dataclass(frozen=True)
class LayoutRule:
    """Which interface a tensor's layout has, and which query gives the flags that it needs."""

    dialect: str
    interface: Interface
    allowed: Signature | None


@dataclass(frozen=True)
class Dialect:
    name: str
    summary: str
    package: str
    """The Python package that the file which declares this dialect is generated into."""

    included: bool
    is_built_in: bool
    runtime: bool
    domain: str
    """The ONNX domain of those ops that do not name their node."""

    layout: LayoutRule | None
    enums: tuple[Enum, ...]
    structures: tuple[Attribute | Interface, ...]
    """The attributes and interfaces, each after those that it contains."""

    counters: tuple[Counters, ...]
    functions: tuple[Function, ...]
    tables: tuple[Table, ...]
    ops: tuple[Op, ...]

    @property
    def attributes(self) -> tuple[Attribute, ...]:
        return tuple(each for each in self.structures if isinstance(each, Attribute))

    @property
    def interfaces(self) -> tuple[Interface, ...]:
        return tuple(each for each in self.structures if isinstance(each, Interface))

    @property
    def defines_tensor_type(self) -> bool:
        """Whether it has its own tensor type, and does not share an earlier dialect's layouts."""
        return self.layout is None or self.layout.dialect == self.name


@dataclass(frozen=True)
class Spec:
    files: tuple[Path, ...]
    """The included files, and last the one that was asked for."""

    package: str
    dialects: tuple[Dialect, ...]
    """The dialects in order. Each may use the definitions of those before it."""

    def before(self, dialect: Dialect) -> tuple[Dialect, ...]:
        return self.dialects[: [each.name for each in self.dialects].index(dialect.name)]
