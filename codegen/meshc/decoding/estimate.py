"""Estimates a decoder's speed and memory by dry runs, from its config.json alone."""

from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any, NamedTuple

from meshc.api import load_lowered
from meshc.backends.laid_out import LaidOutProgram
from meshc.decoding.capacity import DramUse, explaining_fit
from meshc.decoding.compiling import decoder_options
from meshc.decoding.speeds import DeviceTime, with_speeds
from meshc.execution import CompiledModel, Mode, load_library
from meshc.frontends.checkpoint import DecoderModel
from meshc.ir.program import Program
from meshc.pipeline import Options, lower
from meshc.stepping import entry_of
from meshc.toolchain import BuildProgress


class Estimate(NamedTuple):
    program: CompiledModel
    """In the mode of a dry run, just after the call that the statistics are of."""

    statistics: dict[str, Any]


def estimate_decoder(
    model: DecoderModel,
    options: Options,
    progress: BuildProgress | None = None,
    *,
    lower: Callable[[DecoderModel, Options], Program] = lower,
    threads: int | None = None,
) -> Estimate:
    """The ops are those of the step after the prompt, or with `entry`, of its last chunk."""
    entry, shape = options.entry or "decode", model.shape
    options = decoder_options(model, replace(options, entry=None))
    with explaining_fit(model, options):
        lowered = lower(model, options)
    laid_out = LaidOutProgram.of(lowered)

    load_library(progress)
    program = load_lowered(lowered, model.checkpoint.name, threads=threads, mode=Mode.DRY_RUN)
    starts = {
        "prefill": range(0, shape.prompt_tokens, shape.chunk),
        "decode": [min(shape.prompt_tokens, shape.context - 1)],
    }

    entry = entry_of(program, entry)
    times = dict.fromkeys(starts, DeviceTime())
    for function in sorted(starts, key=lambda name: name == entry):
        for start in starts[function]:
            program.assume_position(start)
            program.run(function)
            statistics = program.stats
            times[function] = times[function].plus(statistics)

    sizes = asdict(DramUse.of(model, laid_out))
    max_context = sizes.pop("max_context")
    statistics = with_speeds(statistics, laid_out.chip.timing, times["prefill"], times["decode"])
    decoder = asdict(shape) | {
        "dram_bytes": sizes,
        "positions": model.checkpoint.config.positions,
        "prompt": asdict(times["prefill"]),
    }
    return Estimate(program, statistics | {"max_context": max_context, "decoder": decoder})
