"""`meshc.tune`."""

import warnings
from typing import Any

from meshc.api import options_for
from meshc.check.decoder import sample_prompt
from meshc.errors import MeshcError, Note
from meshc.execution import check_threads
from meshc.explore.tuning.tuner import USUAL_TRIALS, Tuning, check_options, search_precision
from meshc.explore.tuning.workloads import DecoderWorkload, Metric, ModelWorkload, Workload
from meshc.frontends.checkpoint import DecoderModel, find_checkpoint
from meshc.pipeline import Options

USUAL_TOKENS = 64


def tune(
    model: Any,
    *,
    max_error: float,
    inputs: Any = None,
    metric: Metric | None = None,
    trials: int = USUAL_TRIALS,
    prompt: str | None = None,
    chat: bool = False,
    max_new_tokens: int | None = None,
    batch: int | None = None,
    context: int | None = None,
    threads: int | None = None,
    **options: Any,
) -> Tuning:
    """Finds the precision rules with the least estimated time whose error is within a bound.

    Args:
        model: Anything that `meshc check` takes.
        max_error: The bound on the relative L2 error, or for a checkpoint on the share of
            positions at which its first choice is not the reference's.
        inputs: Typical values for all inputs.
        metric: Replaces that error. It takes two dicts of outputs, meshc's and the reference's.
        trials: How many mixes to compile and run at most.
        prompt: For a checkpoint, the text that the reference continues.
        max_new_tokens: For a checkpoint, how many of the reference's tokens to compare.
        options: Keywords of `meshc.compile`. The rest are those of `meshc.compile_decoder`.

    Raises:
        MeshcError: The model or an option cannot be used, or no mix is good enough.
    """
    model, chosen = options_for(model, inputs=inputs, **options)
    check_options(chosen, max_error, trials)
    sizes = {"batch": batch, "context": context}
    workload = workload_of(model, chosen, metric, threads, prompt, chat, max_new_tokens, **sizes)
    tuning = search_precision(workload, chosen, max_error, trials)
    if isinstance(error := tuning.ended_by, Exception):
        message = f"the search ended after {tuning.trials} trials: {str(error) or repr(error)}"
        warnings.warn(Note(message), stacklevel=2)
    return tuning


def workload_of(
    model: Any,
    options: Options,
    metric: Metric | None,
    threads: int | None,
    prompt: str | None,
    chat: bool,
    max_new_tokens: int | None,
    **sizes: int | None,
) -> Workload:
    check_threads(threads)
    if checkpoint := find_checkpoint(model):
        ids, count = sample_prompt(checkpoint, prompt, chat, 0), max_new_tokens or USUAL_TOKENS
        decoder = DecoderModel.for_prompt(checkpoint, len(ids), count, **sizes)
        return DecoderWorkload(decoder, options, ids, count, metric, threads)

    if prompt or chat or max_new_tokens or any(sizes.values()):
        raise MeshcError(
            "a prompt, its tokens, a batch and a context are for a checkpoint; leave them out, and "
            "give any other model --inputs"
        )
    return ModelWorkload(model, options, metric, threads)
