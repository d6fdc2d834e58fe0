"""One combination of a sweep's values: what it asks for, and what its dry run gave."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from meshc.explore.axes import Axis, Kind
from meshc.options import Options
from meshc.targets import Target, load_target
from meshc.targets.overrides import parse_overrides


@dataclass(frozen=True)
class Request:
    options: Options
    """With the target loaded."""

    sizes: Mapping[str, int | None]
    """Those of a decoder."""

    @property
    def target(self) -> Target:
        return load_target(self.options.target)


@dataclass
class Point:
    """One row of a sweep."""

    values: dict[str, str]
    """The value of each varied key, as it was given."""

    figures: dict[str, Any] = field(default_factory=dict)
    """Its estimates, by the names of the CSV's columns. There are none if it does not fit."""

    reason: str = ""
    """Why it has no figures."""

    failed: bool = False
    """Whether a fault in meshc left it unknown if the point fits."""

    best: bool = False
    """Whether it is among the best trade-offs."""

    @property
    def fits(self) -> bool:
        return bool(self.figures)

    @property
    def verdict(self) -> str:
        """What stands before the reason."""
        return "failed" if self.failed else "does not fit"

    @property
    def label(self) -> str:
        return ", ".join(f"{key}={value}" for key, value in self.values.items())


def request_for(
    point: Point, axes: Sequence[Axis], options: Options, sizes: Mapping[str, int | None]
) -> Request:
    """The point's values win over the options that all points share."""

    def chosen(kind: Kind) -> dict[str, Any]:
        return {x.name: x.value(point.values[x.key]) for x in axes if x.kind == kind}

    options = replace(options, **chosen(Kind.OPTION))
    target = load_target(options.target, parse_overrides(options.set) | chosen(Kind.TARGET_KEY))
    dims = {**options.dims, **chosen(Kind.DIMENSION)}
    options = replace(options, target=target, set=(), dims=dims)
    return Request(options, {**sizes, **chosen(Kind.DECODER_SIZE)})
