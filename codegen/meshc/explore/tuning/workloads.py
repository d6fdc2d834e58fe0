"""What `meshc tune` runs under each mix: a model on inputs, or a decoder on a text."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from math import inf, isnan
from typing import Any, Self, TypeAlias

import numpy as np

from meshc.api import load_lowered
from meshc.check.decoder import reference_for
from meshc.check.difference import Tolerance
from meshc.check.expected import expected_of
from meshc.decoding import Decoder
from meshc.decoding.compiling import decoder_options
from meshc.frontends.checkpoint import DecoderModel
from meshc.ir.arrays import Array
from meshc.ir.program import Program
from meshc.passes.tile.attach_target import chip_of
from meshc.pipeline import Optimised, Options
from meshc.precision import Precision
from meshc.stepping import entry_of, step

Arrays: TypeAlias = Mapping[str, Array]

Metric: TypeAlias = Callable[[Arrays, Arrays], float]
"""Takes meshc's outputs and the reference's, and gives an error: 0 is perfect."""

LEAST_ROWS = 8
LEAST_POSITIONS = 32
"""With at least so many, the search does not see the last quarter."""


@dataclass(frozen=True)
class Outcome:
    precision: Precision
    device_ns: float
    ns_by_node: Mapping[str, float]

    error: float
    """On all inputs."""

    searched_error: float
    held_out_error: float | None

    noise: float
    """Ranks changes by their harm, even where the error moves in steps."""

    refusal: str = ""
    """Why the mix could not run. Its time and errors are then infinite."""

    @classmethod
    def refused(cls, precision: Precision, reason: str) -> Self:
        return cls(
            precision=precision,
            device_ns=inf,
            ns_by_node={},
            error=inf,
            searched_error=inf,
            held_out_error=None,
            noise=inf,
            refusal=reason,
        )


class Workload(ABC):
    measure: str
    """What its errors are, as in "relative L2 error"."""

    rows: str
    """What the rows of its outputs are."""

    has_state: bool

    def __init__(
        self, optimised: Optimised, expected: Arrays, metric: Metric, held_out: int
    ) -> None:
        self._optimised, self._expected, self._metric = optimised, expected, metric
        self.held_out = held_out
        """How many rows, at the end of every output, the search does not see."""

    def lower(self, precision: Precision) -> Program:
        return self._optimised.lower(precision=precision)

    def attempt(self, precision: Precision) -> Outcome:
        outputs, statistics = self._run(self.lower(precision))
        ns_by_node: Counter[str] = Counter()
        for op in statistics["ops"]:
            ns_by_node[op["name"]] += op["device_ns"]

        searched, others = slice(-self.held_out or None), slice(-self.held_out, None)
        return Outcome(
            precision=precision,
            device_ns=statistics["device_ns"],
            ns_by_node=ns_by_node,
            error=(error := self._error(self._metric, outputs)),
            searched_error=self._error(self._metric, outputs, searched) if self.held_out else error,
            held_out_error=self._error(self._metric, outputs, others) if self.held_out else None,
            noise=self._error(relative_l2, outputs, searched if self.held_out else None),
        )

    def _error(self, metric: Metric, outputs: Arrays, rows: slice | None = None) -> float:
        actual, expected = (
            each if rows is None else {name: array[rows] for name, array in each.items()}
            for each in (outputs, self._expected)
        )
        error = float(metric(actual, expected))
        return inf if isnan(error) else error

    @abstractmethod
    def _run(self, program: Program) -> tuple[Arrays, dict[str, Any]]:
        """The outputs, and the statistics of the call whose time counts."""


class ModelWorkload(Workload):
    def __init__(
        self, model: Any, options: Options, metric: Metric | None, threads: int | None
    ) -> None:
        """The user's own metric sees all rows, since it may hold labels for them."""
        source, self._inputs, expected = expected_of(model, options)
        self._custom_ops, self._threads = options.custom_ops, threads
        self.measure = "error" if metric else "relative L2 error"
        self.rows, self.has_state = "rows of the inputs", bool(options.state)

        rows, *others = {each.shape[:1] for each in (*self._inputs.values(), *expected.values())}
        is_batch = not (others or metric) and rows >= (LEAST_ROWS,)
        optimised = Optimised(source, replace(options, sample_inputs=self._inputs))
        super().__init__(
            optimised, expected, metric or relative_l2, rows[0] // 4 if is_batch else 0
        )

    def _run(self, program: Program) -> tuple[Arrays, dict[str, Any]]:
        with load_lowered(
            program, "model", threads=self._threads, custom_ops=self._custom_ops
        ) as compiled:
            result = step(compiled, entry_of(compiled, None), self._inputs)
        return result.outputs, result.statistics


class DecoderWorkload(Workload):
    """Feeds the reference's own tokens, as `meshc check` does. A step's time counts."""

    def __init__(
        self,
        model: DecoderModel,
        options: Options,
        prompt: list[int],
        count: int,
        metric: Metric | None,
        threads: int | None,
    ) -> None:
        optimised = Optimised(model, decoder_options(model, options))
        self._model, self._prompt, self._threads = model, prompt, threads
        self.measure = "error" if metric else "top-1 disagreement"
        self.rows, self.has_state = "positions", True

        reference = reference_for(model.checkpoint)
        logits, self._tokens = [reference.extend(prompt)], list[int]()
        for _ in range(min(count - 1, model.shape.context - len(prompt))):
            self._tokens.append(int(logits[-1].argmax()))
            logits.append(reference.extend(self._tokens[-1:]))

        held_out = len(logits) // 4 if len(logits) >= LEAST_POSITIONS and not metric else 0
        super().__init__(optimised, {"logits": np.stack(logits)}, metric or disagreement, held_out)

    def _run(self, program: Program) -> tuple[Arrays, dict[str, Any]]:
        compiled = load_lowered(program, "model", threads=self._threads)
        timing = chip_of(program).timing
        with Decoder(self._model, compiled, timing=timing, is_narrow=True) as decoder:
            logits = [decoder.prefill([self._prompt])[0]]
            logits += [decoder.step([token])[0] for token in self._tokens]
            return {"logits": np.stack(logits)}, compiled.stats


def relative_l2(actual: Arrays, expected: Arrays) -> float:
    """That of the worst output, as `meshc check` measures it."""
    tolerance = Tolerance.usual(is_narrow=True)
    return max((tolerance.compare(actual[x], expected[x]).error for x in expected), default=0)


def disagreement(actual: Arrays, expected: Arrays) -> float:
    return float(np.mean(actual["logits"].argmax(1) != expected["logits"].argmax(1)))
