"""What a precision file says."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from meshc.targets import FORMATS
from meshc_dialects.meshc import DataFormat, MathFidelity

ROLES = ("activations", "weights", "state", "operands")
"""The keys of a rule that take a number format."""


class Arithmetic(StrEnum):
    """How products are summed: in f32 by IEEE rules, or as Tensix's matrix unit does."""

    IDEAL = "ideal"
    SILICON = "silicon"


CHOICES: Mapping[str, Mapping[str, Any]] = {
    **dict.fromkeys(ROLES, FORMATS),
    "fidelity": {str(case): case for case in MathFidelity},
    "arithmetic": {str(case): case for case in Arithmetic},
    "accumulator": {name: FORMATS[name] for name in ("f32", "bf16")},
}
"""Each key of a rule, with its values by their spelling."""


@dataclass(frozen=True)
class Settings:
    """Formats by role, and how products are computed. What is left out is None."""

    activations: DataFormat | None = None
    weights: DataFormat | None = None
    state: DataFormat | None = None
    operands: DataFormat | None = None
    """The format in which a product reads its operands, other than its weights."""

    fidelity: MathFidelity | None = None
    arithmetic: Arithmetic | None = None
    accumulator: DataFormat | None = None

    @property
    def is_silicon(self) -> bool:
        """Only silicon has a bf16 accumulator, so asking for that implies it."""
        if self.arithmetic is None:
            return self.accumulator == DataFormat.Bf16
        return self.arithmetic == Arithmetic.SILICON

    def given(self) -> dict[str, DataFormat | MathFidelity | Arithmetic]:
        return {key: value for key, value in vars(self).items() if value is not None}

    def then(self, later: "Settings") -> "Settings":
        """These settings, except where the later ones say otherwise."""
        return replace(self, **later.given())  # type: ignore[arg-type]


@dataclass(frozen=True)
class PrecisionRule:
    """The settings for the nodes that a pattern matches."""

    pattern: str
    settings: Settings
    origin: str = field(default="", compare=False)
    """The line or the option that it comes from, with which messages start."""


@dataclass(frozen=True)
class Precision:
    """All rules of one compilation. Later ones win."""

    defaults: tuple[PrecisionRule, ...] = ()
    """Those for the whole model, which have no pattern."""

    nodes: tuple[PrecisionRule, ...] = ()

    matches_all: bool = True
    """Whether every pattern must match a node. Otherwise one is enough."""

    origin: str = field(default="", compare=False)

    @property
    def default(self) -> Settings:
        settings = Settings()
        for rule in self.defaults:
            settings = settings.then(rule.settings)
        return settings

    @property
    def narrows(self) -> bool:
        """Whether any tensor may get a format other than the model's own."""
        rules = (*self.defaults, *self.nodes)
        formats = {getattr(rule.settings, role) for rule in rules for role in ROLES}
        return not formats <= {None, DataFormat.Native}

    @property
    def changes_products(self) -> bool:
        """Whether any product may be other than exact."""
        return any(
            rule.settings.is_silicon or rule.settings.fidelity not in (None, MathFidelity.Exact)
            for rule in (*self.defaults, *self.nodes)
        )
