"""Rules of the ops that work on stretches of a dimension, and then combine what each has found."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from meshc.op_rules.rule import Emit
from meshc_dialects.support import SpecOp


class Stretch(NamedTuple):
    """The steps of a factor that one chip has. Those beyond the factor's end are copies."""

    first: SSAValue
    """A recipe of one i64, which is another on each chip."""

    size: int


class Positioned(ABC):
    """For a rule that has a factor with `needs_position`."""

    @abstractmethod
    def on_stretch(
        self, operands: Sequence[SSAValue], stretch: Stretch, emit: Emit
    ) -> tuple[SpecOp, SSAValue]:
        """Emits one chip's partial result. Gives the op that does the main work, and the result."""


class Staged(ABC):
    """For a rule whose op may have too few result tiles to keep the cores busy."""

    @abstractmethod
    def in_stages(self, cores: int, emit: Emit) -> SSAValue | None:
        """Emits ops that give the same result on more cores, if that is worth their launches."""
