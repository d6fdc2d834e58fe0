"""A compiled model whose file, and not its user, has made some arguments state."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from meshc.execution.model import CompiledModel
from meshc.ir.arrays import Array


class ModelWithDeclaredState(CompiledModel):
    """It can also be called as the file's function is, with its parameters and caches.

    Such a call sets those, and gives each cache that it has set back among its outputs.
    """

    def __init__(self, path: Path, *, arguments: Sequence[str], **options: Any) -> None:
        super().__init__(path, **options)
        self._arguments = arguments

    def _run(
        self, function: str | None, ordered: tuple[Any, ...], named: Mapping[str, ArrayLike]
    ) -> dict[str, Array]:
        if len(ordered) == 1 and isinstance(by_name := ordered[0], Mapping) and not named:
            ordered, named = (), by_name
        elif len(ordered) == len(self._arguments) and not named:
            ordered, named = (), dict(zip(self._arguments, ordered, strict=True))

        state = self.state
        given = {name: value for name, value in named.items() if name in state.ports}
        inputs = {name: value for name, value in named.items() if name not in given}
        if not given:
            return super()._run(function, ordered, inputs)

        self._signature(function).bind(ordered, inputs, {})  # A bad call changes no state.
        state.update(given)
        outputs = super()._run(function, ordered, inputs)
        return outputs | {output: state[x] for x, output in state.outputs.items() if x in given}
