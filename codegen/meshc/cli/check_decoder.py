"""`meshc check` on a checkpoint."""

from collections.abc import Callable, Iterator
from typing import Any

from meshc.check.decoder import (
    USUAL_TOKENS,
    DecoderVerdict,
    check_decoder,
    reference_for,
    sample_prompt,
)
from meshc.cli.checkpoints import Sizes
from meshc.cli.progress import ProgressBar
from meshc.decoding import Tokenizer, load_decoder
from meshc.decoding.text import TOKENIZER
from meshc.frontends.checkpoint import Checkpoint, DecoderModel
from meshc.pipeline import Options

_DISAGREEMENTS_SHOWN = 10


def check_checkpoint(
    checkpoint: Checkpoint,
    options: Options,
    *,
    sizes: Sizes,
    prompt: str | None,
    chat: bool,
    max_new_tokens: int | None,
    limit: float | None,
    seed: int,
    **device: Any,
) -> tuple[bool, str]:
    """Whether it matches, and the text that says so."""
    ids, count = sample_prompt(checkpoint, prompt, chat, seed), max_new_tokens or USUAL_TOKENS
    model = DecoderModel.for_prompt(checkpoint, len(ids), count, **sizes)
    with load_decoder(model, options, progress=ProgressBar(), **device) as decoder:
        verdict = check_decoder(decoder, reference_for(checkpoint), ids, count, limit)

    tokenizer = Tokenizer(checkpoint) if checkpoint.file(TOKENIZER) else None
    paragraphs = _paragraphs(verdict, lambda x: repr(tokenizer.spell(x) if tokenizer else x))
    return verdict.matches, "\n\n".join(paragraphs)


def _paragraphs(verdict: DecoderVerdict, spell: Callable[[int], str]) -> Iterator[str]:
    count, logits = verdict.positions, verdict.logits
    yield (
        f"Compared with {verdict.reference} in f32, on its own {count} tokens after a prompt of "
        f"{verdict.prompt_tokens}"
    )
    yield (
        f"  top-1 agreement  {verdict.top_1 / count:6.1%}  ({verdict.top_1} of {count})\n"
        f"  top-5 agreement  {verdict.top_5 / count:6.1%}  ({verdict.top_5} of {count})\n"
        f"  logits           largest error {logits.largest:.2e}, relative L2 "
        f"{logits.relative_l2:.2e}, correlation {logits.correlation:.6f} {logits.remark}".rstrip()
    )

    worst = sorted(verdict.disagreements, key=lambda each: -each.gap)[:_DISAGREEMENTS_SHOWN]
    if worst:
        yield "\n".join(
            f"  position {each.position}: {spell(each.chosen)} for {spell(each.expected)}, whose "
            f"logit is {each.gap:.3g} higher: {'a near-tie' if each.is_near_tie else 'a DEPARTURE'}"
            for each in worst
        )

    ties = sum(each.is_near_tie for each in verdict.disagreements)
    if verdict.matches:
        choices = f"every choice but for {ties} near-ties" if ties else "every choice"
        yield f"The logits match, within {verdict.tolerance}, and so does {choices}"
    else:
        departures = len(verdict.disagreements) - ties
        yield (
            f"Mismatch: the logits are {'within' if logits.matches else 'beyond'} "
            f"{verdict.tolerance} (see --tolerance); departures: {departures}, near-ties: {ties}"
        )
