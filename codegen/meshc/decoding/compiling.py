"""Compiles a checkpoint into a `Decoder`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from meshc.api import load_lowered, options_of
from meshc.decoding.capacity import explaining_fit
from meshc.decoding.decoder import Decoder
from meshc.errors import MeshcError
from meshc.execution import Mode, check_threads, load_library
from meshc.file_claims import claim_saved_plan, claiming_files
from meshc.frontends.checkpoint import DecoderModel, open_checkpoint
from meshc.ir.rounding import rounds_coarsely
from meshc.pipeline import Options, lower
from meshc.precision import recipe_for
from meshc.targets import load_target
from meshc.toolchain import BuildProgress


@claiming_files()
def compile_decoder(
    checkpoint: str | Path,
    *,
    batch: int = 1,
    context: int | None = None,
    prompt_tokens: int | None = None,
    chunk: int | None = None,
    checked: bool = False,
    lanes: bool = False,
    threads: int | None = None,
    **keywords: Any,
) -> Decoder:
    """Compiles a language model, and loads it onto an emulated device in this process.

    The keywords that are not listed here are those of `meshc.compile`.

    Args:
        checkpoint: A folder with config.json and safetensors, or hf:OWNER/REPO[@REVISION].
        batch: How many users are served at once.
        context: The tokens that each user's cache holds. The default is at most 2,048.
        prompt_tokens: The length of prompt to plan for, by default 128. Any other runs too.
        chunk: The tokens of a prompt that go through at once. The default suits `prompt_tokens`.
        parallel: How to split the model over a mesh. The default is "tensor", over all chips.

    Raises:
        MeshcError: The checkpoint or an option cannot be used, or the model does not fit.
    """
    options = options_of(**keywords)
    claim_saved_plan(options.save_plan, options.plan)
    model = DecoderModel.of(
        open_checkpoint(checkpoint),
        batch=batch,
        context=context,
        prompt_tokens=prompt_tokens,
        chunk=chunk,
    )
    return load_decoder(model, options, checked=checked, lanes=lanes, threads=threads)


def load_decoder(
    model: DecoderModel,
    options: Options,
    *,
    checked: bool = False,
    lanes: bool = False,
    threads: int | None = None,
    progress: BuildProgress | None = None,
) -> Decoder:
    check_threads(threads)
    mode, options = Mode.of(checked=checked, lanes=lanes), decoder_options(model, options)
    with explaining_fit(model, options):
        lowered = lower(model, options)

    load_library(progress)
    program = load_lowered(lowered, model.checkpoint.name, threads=threads, mode=mode)
    assert lowered.target
    return Decoder(model, program, timing=lowered.target.timing, is_narrow=rounds_coarsely(lowered))


def decoder_options(model: DecoderModel, options: Options) -> Options:
    """Refuses the options that mean nothing for a checkpoint, and fills in its defaults."""
    sizes, own_state = "has only --batch and --context", "keeps its cache on the device anyway"
    for flag, value, reason in (
        ("dim", options.dims, sizes),
        ("inputs", options.sample_inputs, "takes a prompt"),
        ("parameters", options.parameters, "has its own weights"),
        ("entry", options.entry, "has both prefill and decode"),
        ("state", options.state, own_state),
        ("resident", options.resident, own_state),
        ("trips", options.trips, "has no loops; see --prompt-tokens"),
        ("spec", options.custom_ops, "has no custom ops"),
        ("submesh", options.submesh, "is split over the chips that --mesh names"),
    ):
        if value:
            raise MeshcError(f"leave out --{flag}: a checkpoint {reason}")

    target = load_target(options.target, options.set)
    if target.core_array:
        raise MeshcError(
            f"{target.name} is an array, which has no kernel for attention over a cache; "
            "give a target with tile chips, such as n150"
        )

    config = model.checkpoint.config
    precision = options.precision and recipe_for(
        options.precision,
        model_type=config.model_type,
        parameters=config.parameters,
        layers=len(config.layers),
    )
    return replace(options, precision=precision, parallel=options.parallel or "tensor")
