"""The format that the rules ask for a tensor, before any tensor is spared."""

from collections.abc import Sequence
from functools import cache

from xdsl.ir import SSAValue

from meshc.ir.program import Program
from meshc.op_rules import rule_of
from meshc.passes.tile.formats.node_rules import NodeRules
from meshc.passes.tile.formats.roles import Roles
from meshc.precision import Precision, Settings
from meshc.targets.intrinsics import TILE_PRODUCT, offered_by
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import Chip, DataFormat, MathFidelity
from meshc_dialects.support import ElementType, SpecOp

_NATIVE = DataFormat.Native


class Requested:
    """Building one refuses the patterns that match nothing."""

    def __init__(
        self, program: Program, precision: Precision, chip: Chip, widest: DataFormat
    ) -> None:
        """`widest` is the format in which the chip's products read f32."""
        self.widest, self.mixes_formats = widest, TILE_PRODUCT in offered_by(chip)
        self._state_format = cache(self._format_of_state)
        self.roles = Roles(program)
        self.rules = NodeRules(program, precision, self.roles)

    def fidelity(self, op: SpecOp) -> MathFidelity:
        """Silicon has no exact products."""
        settings = self.rules.of_product(op)
        fidelity = settings.fidelity or MathFidelity.Exact
        is_on_silicon = settings.is_silicon and rule_of(op).mma_operands
        return MathFidelity.HiFi4 if is_on_silicon and fidelity == MathFidelity.Exact else fidelity

    def stored(self, values: Sequence[SSAValue]) -> DataFormat:
        """For a value, which may be followed by its views."""
        roles, first = self.roles, values[0]
        if state := next(filter(None, map(roles.state_of.get, values)), None):
            return self._state_format(state)

        if not (constants := roles.constants_in(first)):
            return activation_format(self.rules.of(*(_owner(value) for value in values)))

        settings = self.rules.of_stored(constants[0])
        if first is not constants[0] or first in roles.others:
            return _finer(activation_format(settings), _or_native(settings.weights))
        if first in roles.tables and settings.weights == DataFormat.F8:
            return DataFormat.Bf16
        return _or_native(settings.weights)

    def read(self, op: SpecOp, position: int) -> DataFormat | None:
        """For an operand of a product. None if it takes the operand as it comes."""
        if position != self.roles.weight_operand.get(op):
            return _operand_format(self.rules.of_product(op))

        constant = self.roles.constants_in(op.operands[position])[0]
        return self.rules.of_stored(constant).weights

    def common(self, op: SpecOp) -> DataFormat:
        """For all operands of a product, on a matrix unit that takes no mix of formats."""
        settings, position = self.rules.of_product(op), self.roles.weight_operand.get(op)
        operands = op.operands[: rule_of(op).mma_operands]
        states = filter(None, map(self.roles.state_of.get, operands))
        choices = (
            None if position is None else self.read(op, position),
            _operand_format(settings),
            *(self.rules.of_stored(state).state for state in states),
            settings.activations,
        )
        format = next((each for each in choices if each is not None), _NATIVE)
        return self.widest if format == _NATIVE else format

    def _format_of_state(self, state: SSAValue) -> DataFormat:
        """A cache is kept as its products must read it, which spares a copy of all of it."""
        products = [] if self.mixes_formats else self.roles.products_of_cache(state)
        formats = set(map(self.common, products))
        return formats.pop() if len(formats) == 1 else _or_native(self.rules.of_stored(state).state)


def activation_format(settings: Settings) -> DataFormat:
    format = _or_native(settings.activations)
    return DataFormat.Bf16 if format == DataFormat.F8 else format


def _operand_format(settings: Settings) -> DataFormat | None:
    is_implied = settings.operands is None and settings.activations == DataFormat.F8
    return DataFormat.F8 if is_implied else settings.operands


def _or_native(format: DataFormat | None) -> DataFormat:
    return _NATIVE if format is None else format


def _finer(*formats: DataFormat) -> DataFormat:
    return max(formats, key=lambda format: ops.tile_bytes(ElementType.f32, format))


def _owner(value: SSAValue) -> SpecOp | SSAValue:
    return value.owner if isinstance(value.owner, SpecOp) else value
