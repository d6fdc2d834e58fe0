"""The keys that a sweep varies, and their values."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import islice
from math import prod
from typing import Any, TypeAlias

from meshc.errors import MeshcError, choice_among, printable
from meshc.frontends.checkpoint.model import MOST_SIZES
from meshc.options import Options
from meshc.passes.mesh.partition.strategies import parse_strategy
from meshc.passes.mesh.place_on_mesh import parse_mesh, parse_submesh
from meshc.passes.tile import LEVELS
from meshc.precision import load_precision, parse_format
from meshc.targets import load_target
from meshc.targets.entries import folded
from meshc.targets.keys import values_by_key
from meshc.targets.overrides import hint_for, spelt
from meshc_dialects.meshc import Topology

MOST_POINTS = 4096

Vary: TypeAlias = str | Sequence[str] | Mapping[str, Any]
"""KEY=A,B,C once or several times, or the values by their keys."""

SIZES = tuple(MOST_SIZES)
_DIM = "dim."

_CHECKS: Mapping[str, Callable[[str], object]] = {
    "target": load_target,
    "dtype": lambda text: parse_format(text, "--dtype"),
    "weights": lambda text: parse_format(text, "--weights"),
    "fidelity": lambda text: load_precision(fidelity=text),
    "arithmetic": lambda text: load_precision(arithmetic=text),
    "accumulator": lambda text: load_precision(accumulator=text),
    "precision": load_precision,
    "parallel": parse_strategy,
    "topology": lambda text: choice_among(Topology, "--topology", text),
    "mesh": parse_mesh,
    "submesh": parse_submesh,
}
"""Each refuses a value that no target could take."""

_COUNTS = {"level": (min(LEVELS), max(LEVELS)), "links": (1, 2**31 - 1)}
"""The least and the most of each option that is a number."""

_OPTIONS = (*_CHECKS, *_COUNTS, "data_tiled")


class Kind(Enum):
    OPTION = auto()
    TARGET_KEY = auto()
    DIMENSION = auto()
    DECODER_SIZE = auto()


@dataclass(frozen=True)
class Axis:
    key: str
    """As the user wrote it."""

    kind: Kind
    name: str
    """The option, target key, dimension or size that it stands for."""

    labels: tuple[str, ...]

    def value(self, label: str) -> Any:
        if self.kind == Kind.TARGET_KEY:
            return label
        is_optional = self.kind == Kind.OPTION and self.name != "target"
        if is_optional and label.casefold() in ("default", "none"):
            return getattr(Options, self.name)
        if self.kind != Kind.OPTION or self.name in _COUNTS:
            return self._count(label)
        if self.name == "data_tiled":
            return choice_among(("true", "false"), "--vary data_tiled", label) == "true"
        return label

    def check(self, label: str) -> None:
        """Refuses a value that is wrong whatever the other keys' values are."""
        value = self.value(label)
        if self.kind == Kind.OPTION and self.name in _CHECKS and value is not None:
            try:
                _CHECKS[self.name](value)
            except MeshcError as error:
                raise MeshcError(f"{printable(f'--vary {self.key}={label}')}: {error}") from None

    def _count(self, label: str) -> int:
        if not re.fullmatch("[0-9]{1,18}", label):
            raise MeshcError(printable(f"--vary {self.key}: '{label}' is not a whole number"))
        if self.kind == Kind.DIMENSION:
            return int(label)

        least, most = _COUNTS[self.name] if self.kind == Kind.OPTION else (1, MOST_SIZES[self.name])
        if not least <= int(label) <= most:
            raise MeshcError(
                f"--vary {self.key}={label}: give a whole number from {least} to {most:,}"
            )
        return int(label)


def read_axes(vary: Vary, options: Options, *, is_decoder: bool) -> list[Axis]:
    """Refuses unknown keys, values that are wrong in any combination, and too many points."""
    given = list(_pairs(vary))
    if not given:
        raise MeshcError("there is nothing to sweep; give --vary KEY=A,B,C")
    if prod(len(labels) for _, labels in given) > MOST_POINTS:
        counts = (f"{len(x):,}" if len(x) <= MOST_POINTS else "too many" for _, x in given)
        raise MeshcError(
            f"the sweep has {' x '.join(counts)} points, and the limit is {MOST_POINTS:,}; "
            "give fewer values, or split it into several"
        )

    targets = next((labels for key, labels in given if folded(key) == "target"), [options.target])
    target_keys = [key for target in targets for key in values_by_key(load_target(target))]
    axes: dict[tuple[Kind, str], Axis] = {}
    for key, labels in given:
        kind, name = _meaning(key, target_keys, options.dims, is_decoder)
        if (kind, name) in axes:
            raise MeshcError(f"--vary {printable(key)} is given twice; list all its values at once")
        axis = axes[kind, name] = Axis(key, kind, name, labels)
        for label in labels:
            axis.check(label)
    return list(axes.values())


def _pairs(vary: Vary) -> Iterable[tuple[str, tuple[str, ...]]]:
    if isinstance(vary, Mapping):
        pairs = list(vary.items())
    else:
        requests = [vary] if isinstance(vary, str) else vary
        pairs = [(key, text) for key, _, text in (str(each).partition("=") for each in requests)]

    for key, values in pairs:
        if isinstance(values, str):
            values = _split(values)
        elif not isinstance(values, Iterable):
            values = [values]
        labels = tuple(spelt(each).strip() for each in islice(values, MOST_POINTS + 1))
        if not (key.strip() and labels and all(labels)):
            raise MeshcError(
                f"--vary {printable(key)}: give a key and its values, none of them empty, "
                "such as chip.dram_bank_gb_per_s=12,24,48"
            )
        yield key.strip(), labels


def _split(text: str) -> Iterator[str]:
    """At the commas outside brackets, but for that of a mesh's offset, as in 2x4@4,0."""
    start, depth = 0, 0
    for mark in re.finditer(r"\dx\d{1,9}@\d{1,9},|[][{},]", text):
        depth += (mark[0] in "[{") - (mark[0] in "]}")
        if mark[0] == "," and depth <= 0:
            yield text[start : mark.start()]
            start = mark.end()
    yield text[start:]


def _meaning(
    key: str, target_keys: Collection[str], dims: Collection[str], is_decoder: bool
) -> tuple[Kind, str]:
    name = folded(key)
    if name in target_keys:
        return Kind.TARGET_KEY, name
    if name in _OPTIONS:
        return Kind.OPTION, name
    if is_decoder and name in SIZES:
        return Kind.DECODER_SIZE, name
    if not is_decoder and name.startswith(_DIM):
        return Kind.DIMENSION, key[len(_DIM) :]
    if not is_decoder and (key in dims or name == "batch"):
        return Kind.DIMENSION, key

    known = [*_OPTIONS, *(SIZES if is_decoder else ("batch", *dims)), *target_keys]
    hint = hint_for(name, known) or (
        f"; give a key of the target's file, such as {next(iter(target_keys))}, "
        f"or one of {', '.join((*_OPTIONS, *(SIZES if is_decoder else ['dim.NAME'])))}"
    )
    if name in SIZES:
        hint = "; it is for a checkpoint, so vary a dimension of any other model as dim.NAME"
    raise MeshcError(printable(f"--vary {key}: there is no such key{hint}"))
