"""What a front end registers: the models that it reads, and how it imports them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from meshc.custom import CustomOps
from meshc.ir.arrays import Array
from meshc.ir.program import Program


@dataclass(frozen=True)
class Entry:
    """The function to import from a file that may hold several."""

    name: str
    is_required: bool = True
    """If not, only a public function of this name counts, and otherwise the usual one."""


@dataclass(frozen=True)
class ImportOptions:
    """The keywords of `load_model`, which describes them."""

    dims: Mapping[str, int]
    sample_inputs: Mapping[str, Array]
    extra_outputs: Sequence[str]
    custom_ops: CustomOps
    unroll: bool
    entry: Entry | None
    overwritten: Sequence[str]
    allow_pickle: bool = False


@dataclass(frozen=True)
class FrontEnd:
    reads: Callable[[object], bool]
    """Whether a path or an object is in its format. It must import no optional package."""

    load: Callable[[Any, ImportOptions], Program]

    is_verbatim: bool = False
    """Whether the user wrote the ops, so that even the unused ones must stay."""
