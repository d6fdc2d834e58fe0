"""Compares a decoder with a reference, feeding both the tokens that the reference chooses."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Protocol

import numpy as np

from meshc.check.decoder_in_numpy import NumpyDecoder
from meshc.check.difference import Difference, Tolerance
from meshc.decoding import Decoder, Tokenizer
from meshc.decoding.text import TOKENIZER
from meshc.frontends.checkpoint import Checkpoint
from meshc.ir.arrays import Array

USUAL_TOKENS = 32

_USUAL_PROMPT = (
    "A matrix is cut into square tiles, and each core of the chip multiplies a few of them. "
    "The cores pass their results to one another, because"
)


class Reference(Protocol):
    name: str

    def extend(self, tokens: list[int]) -> Array:
        """Appends tokens to its one sequence, and gives the logits that follow the last."""


@dataclass(frozen=True)
class Disagreement:
    """A position at which meshc would choose another token than the reference."""

    position: int
    expected: int
    chosen: int

    gap: float
    """How far the reference's logit for meshc's choice is below its best."""

    is_near_tie: bool
    """Whether an error within the tolerance can close that gap."""


@dataclass(frozen=True)
class DecoderVerdict:
    reference: str
    tolerance: Tolerance
    prompt_tokens: int
    positions: int
    logits: Difference

    top_1: int
    top_5: int
    """At how many positions meshc's choice is the reference's best, or among its best five."""

    disagreements: tuple[Disagreement, ...]

    @property
    def matches(self) -> bool:
        return self.logits.matches and all(each.is_near_tie for each in self.disagreements)


def sample_prompt(checkpoint: Checkpoint, text: str | None, chat: bool, seed: int) -> list[int]:
    """The user's text, or else a sentence, or random ids if there is no tokenizer either."""
    config = checkpoint.config
    if text is not None:
        return Tokenizer(checkpoint).encode(text, chat=chat)
    if chat or checkpoint.file(TOKENIZER):
        return Tokenizer(checkpoint).encode(_USUAL_PROMPT, chat=chat)[-config.positions // 2 :]
    count = min(USUAL_TOKENS, -(-config.positions // 2))
    ids: list[int] = np.random.default_rng(seed).integers(config.vocabulary, size=count).tolist()
    return ids


def reference_for(checkpoint: Checkpoint) -> Reference:
    if not (find_spec("transformers") and find_spec("torch")):
        return NumpyDecoder(checkpoint)

    from meshc.check.decoder_in_transformers import TransformersDecoder

    return TransformersDecoder(checkpoint)


def check_decoder(
    decoder: Decoder, reference: Reference, prompt: list[int], count: int, limit: float | None
) -> DecoderVerdict:
    """Goes on for `count` tokens, past any stop token, or to the end of the context."""
    tolerance = Tolerance.usual(is_narrow=decoder.is_narrow)
    tolerance = tolerance if limit is None else replace(tolerance, limit=limit)

    ours, theirs = [decoder.prefill([prompt])[0]], [reference.extend(prompt)]
    for _ in range(min(count - 1, decoder.context - len(prompt))):
        token = int(theirs[-1].argmax())
        ours.append(decoder.step([token])[0])
        theirs.append(reference.extend([token]))
    return judge(np.stack(ours), np.stack(theirs), tolerance, reference.name, len(prompt))


def judge(
    actual: Array, expected: Array, tolerance: Tolerance, reference: str, prompt_tokens: int
) -> DecoderVerdict:
    """Takes logits as [positions, vocabulary]."""
    chosen = np.take_along_axis(expected, actual.argmax(1)[:, None], 1)
    ranks = (expected > chosen).sum(1)
    if tolerance.is_narrow:  # A shift of all logits changes no choice, and would hide their errors.
        actual, expected = (each - each.mean(1, keepdims=True) for each in (actual, expected))

    disagreements = tuple(_disagreements(actual, expected, tolerance, prompt_tokens))
    return DecoderVerdict(
        reference=reference,
        tolerance=tolerance,
        prompt_tokens=prompt_tokens,
        positions=len(expected),
        logits=tolerance.compare(actual, expected),
        top_1=len(expected) - len(disagreements),
        top_5=int((ranks < 5).sum()),
        disagreements=disagreements,
    )


def _disagreements(
    actual: Array, expected: Array, tolerance: Tolerance, first: int
) -> Iterator[Disagreement]:
    for position, (ours, theirs) in enumerate(zip(actual, expected, strict=True), first):
        chosen, best = int(ours.argmax()), int(theirs.argmax())
        if chosen != best:
            gap = float(theirs[best] - theirs[chosen])
            magnitude = theirs.std() if tolerance.is_narrow else np.abs(theirs).max()
            is_near_tie = bool(gap <= 2 * tolerance.limit * magnitude)
            yield Disagreement(position, best, chosen, gap, is_near_tie)
