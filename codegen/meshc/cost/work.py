"""What an op does under a schedule: its arithmetic, and how it touches each of its tensors."""

from dataclasses import dataclass
from typing import Protocol

from meshc.cost.blocks import Blocks
from meshc.cost.patterns import Pattern
from meshc.cost.products import Product
from meshc.cost.tiles import Tiles
from meshc.ir.chains import op_of_step
from meshc_dialects.meshc import Chain, Schedule, packer_ends_chain
from meshc_dialects.support import SpecOp

Functions = tuple[tuple[str, float], ...]
"""Named as `scalar_cycles` takes them."""

EXACT, CLOSE, ROUGH = 0.0, 0.05, 0.3
"""By what share of an op's time on the chip the estimate may be off."""


@dataclass(frozen=True, kw_only=True)
class Work:
    patterns: tuple[Pattern | None, ...]
    """One for each operand and then each result. None for a tensor that is not touched."""

    products: float = 0
    """Products of two tiles on the core that does the most."""

    vector_passes: float = 0
    """Passes of the vector unit over a tile on the core that does the most."""

    functions: Functions = ()
    """The scalar functions of that core, each with the number of its tiles."""

    relative_error: float = EXACT

    reread: Pattern | None = None
    rewritten: Pattern | None = None
    """How the op goes back to its result once it is written."""


class Kernel(Protocol):
    """What the cost model asks of an op's rule."""

    @property
    def op(self) -> SpecOp: ...

    @property
    def tiles(self) -> list[Tiles]: ...

    @property
    def result(self) -> Tiles: ...

    def products(self) -> list[Product]: ...

    def work(self, schedule: Schedule, blocks: Blocks) -> Work: ...


def functions_of(chain: Chain, tiles: float) -> Functions:
    kinds = map(op_of_step, chain.steps)
    return tuple((name, tiles) for kind in kinds for name in kind.definition.operations)


def vector_functions(chain: Chain, tiles: float, *, follows_product: bool) -> Functions:
    """Those of a chain whose result is packed, without a ReLU that the packer takes."""
    functions = functions_of(chain, tiles)
    return functions[:-1] if packer_ends_chain(chain, follows_product) else functions


def step_of(schedule: Schedule) -> tuple[int, int, int]:
    return schedule.step_rows, schedule.step_columns, schedule.step_depth
