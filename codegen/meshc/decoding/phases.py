"""Further dry runs of a decoder: both of its functions, and its speed as the caches fill."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from meshc.decoding.speeds import DeviceTime, step_ns
from meshc.execution import CompiledModel
from meshc_dialects.meshc import Timing

INTERVALS = 4
"""Into how many parts the context is cut, at whose ends a step is estimated."""


@dataclass(frozen=True)
class Phases:
    prefill: Mapping[str, Any]
    """The statistics of the prompt's last chunk."""

    decode: Mapping[str, Any]
    """The statistics of the step after it."""

    tokens_per_s: Mapping[int, float]
    """For each user, by the tokens that are in the cache before the step."""


def survey_phases(program: CompiledModel, run: Mapping[str, Any], timing: Timing) -> Phases:
    """Takes what `estimate_decoder` gave. The program's last call is another one afterwards."""

    @cache
    def call(function: str, position: int) -> dict[str, Any]:
        program.assume_position(position)
        program.run(function)
        return program.stats

    def speed(position: int) -> float:
        return 1e9 / step_ns(timing, DeviceTime().plus(call("decode", position)))[0]

    decoder = run["decoder"]
    prompt, last = decoder["prompt_tokens"], decoder["context"] - 1
    positions = {min(last, (last + 1) * part // INTERVALS) for part in range(INTERVALS + 1)}
    return Phases(
        prefill=call("prefill", range(0, prompt, decoder["chunk"])[-1]),
        decode=call("decode", min(prompt, last)),
        tokens_per_s={each: speed(each) for each in sorted({*positions, min(prompt, last)})},
    )
