"""A compiled language model, which keeps each user's cache on the device between calls."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np

from meshc.decoding.chat import Message
from meshc.decoding.sampling import Sampling
from meshc.decoding.speeds import DeviceTime, with_speeds
from meshc.decoding.text import Tokenizer
from meshc.errors import MeshcError
from meshc.execution import CompiledModel
from meshc.frontends.checkpoint import DecoderModel
from meshc.frontends.checkpoint.model import MOST_CONTEXT, check_count, check_prompt_fits
from meshc.ir.arrays import Array
from meshc_dialects.meshc import Timing

Prompt: TypeAlias = str | Sequence[int] | Sequence[Message]

USUAL_NEW_TOKENS = 128

_IDLE = -1


class Decoder:
    """What `meshc.compile_decoder` gives. It serves one thread at a time.

    The lists that its methods take have an entry for each user, from the first on. None leaves a
    user as it is, and gives it NaN for logits.
    """

    def __init__(
        self, model: DecoderModel, program: CompiledModel, *, timing: Timing, is_narrow: bool
    ) -> None:
        self.program, self.is_narrow = program, is_narrow
        self.batch, self.context = model.shape.batch, model.shape.context
        self.vocabulary = model.checkpoint.config.vocabulary
        self._checkpoint, self._chunk = model.checkpoint, model.shape.chunk

        self._timing, self._prompt_time = timing, DeviceTime()
        self._histories: list[list[int]] = [[] for _ in range(self.batch)]
        self._downloaded_bytes = 0
        self._has_failed = False

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self._checkpoint)

    @property
    def lengths(self) -> list[int]:
        """How many tokens each user's cache holds."""
        return [len(history) for history in self._histories]

    @property
    def stats(self) -> dict[str, Any]:
        """What the device counted in the last step or chunk, with the logits if they were read.

        The estimated speeds are those of the last prompt and of that step.
        """
        call = self.program.stats
        call["pcie_bytes"] += self._downloaded_bytes
        step = DeviceTime().plus(call) if call["function"] == "decode" else None
        return with_speeds(call, self._timing, self._prompt_time, step)

    def prefill(self, prompts: Sequence[Prompt | None]) -> Array:
        """Starts each user afresh on a prompt. Gives the logits that follow its last token."""
        self._check_users(prompts, "prompts")
        self._prefill([None if each is None else self.encode(each) for each in prompts])
        return self._logits(prompts)

    def step(self, tokens: Sequence[int | None]) -> Array:
        """Appends one token for each user. Gives the logits that follow it."""
        self._check_users(tokens, "tokens")
        self._step([None if each is None else self._ids([each])[0] for each in tokens])
        return self._logits(tokens)

    def generate(
        self,
        prompts: Sequence[Prompt],
        max_new_tokens: int | None = USUAL_NEW_TOKENS,
        *,
        chat: bool = False,
        temperature: float | None = None,
        top_p: float | None = None,
        seed: int = 0,
    ) -> list[Any]:
        """Continues each prompt until a stop token, `max_new_tokens` or the end of the context.

        Text and chats give the new text. Token ids give the new ids, with the stop token.
        With None for `max_new_tokens`, only the other two end it.
        """
        sampling = Sampling(temperature, top_p, seed)
        self._check_users(prompts, "prompts")
        ids = [self.encode(prompt, chat=chat) for prompt in prompts]

        answers: list[list[int]] = [[] for _ in prompts]
        for tokens in self.stream(ids, max_new_tokens, sampling):
            for answer, token in zip(answers, tokens, strict=True):
                answer += [] if token is None else [token]

        return [
            "".join(self.tokenizer.continuation(start, answer)) if _is_text(prompt) else answer
            for prompt, start, answer in zip(prompts, ids, answers, strict=True)
        ]

    def stream(
        self,
        prompts: Sequence[Prompt],
        max_new_tokens: int | None = USUAL_NEW_TOKENS,
        sampling: Sampling | None = None,
    ) -> Iterator[list[int | None]]:
        """Yields each user's next token as it is chosen, or None for one who has finished."""
        check_count("--max-new-tokens", max_new_tokens, MOST_CONTEXT)
        self._check_users(prompts, "prompts")
        sampling = sampling or Sampling()
        generators = [sampling.generator(user) for user in range(len(prompts))]

        tokens = self._prefill([self.encode(prompt) for prompt in prompts])
        for left in reversed(range(max_new_tokens or self.context)):
            if not sampling.is_greedy:
                rows = zip(tokens, self._logits(tokens), generators, strict=True)
                tokens = [None if x is None else sampling.draw(row, rng) for x, row, rng in rows]
            yield tokens

            tokens = [x if self._goes_on(user, x) else None for user, x in enumerate(tokens)]
            if left == 0 or tokens.count(None) == len(tokens):
                return
            tokens = self._step(tokens)

    def encode(self, prompt: Prompt, *, chat: bool = False) -> list[int]:
        """A prompt's token ids, checked against the vocabulary and the context."""
        given: Any = prompt
        ids = self._ids(self.tokenizer.encode(given, chat=chat) if _is_text(prompt) else given)
        check_prompt_fits(self._checkpoint, len(ids), self.context)
        return ids

    def close(self) -> None:
        self.program.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<meshc.Decoder {self._checkpoint.name}, {self.batch} x {self.context} tokens>"

    def _prefill(self, prompts: Sequence[list[int] | None]) -> list[int | None]:
        """Gives the device's greedy choice for each user, as `_step` does."""
        if self._has_failed:
            for name, port in self.program.state.ports.items():
                self.program.state[name] = np.zeros(port.shape, port.dtype)
            self._has_failed = False
        return [None if ids is None else self._fill(user, ids) for user, ids in enumerate(prompts)]

    def _fill(self, user: int, ids: list[int]) -> int:
        self._histories[user], self._prompt_time = [], DeviceTime()
        for start in range(0, len(ids), self._chunk):
            piece = ids[start : start + self._chunk]
            padded = piece + [0] * (self._chunk - len(piece))
            choice = self._run(
                "prefill", tokens=padded, user=[user], start=[start], length=[len(ids)]
            )
            self._prompt_time = self._prompt_time.plus(self.program.stats)
        self._histories[user] = list(ids)
        return choice[0]

    def _step(self, tokens: Sequence[int | None]) -> list[int | None]:
        active = {user: token for user, token in enumerate(tokens) if token is not None}
        for user in active:
            if not self._histories[user]:
                raise MeshcError(f"user {user} has no prompt to continue; call prefill first")
            if len(self._histories[user]) == self.context:
                raise MeshcError(
                    f"user {user} has filled the context of {self.context:,} tokens; "
                    "start it afresh with prefill, or compile with a larger context"
                )

        choices = self._run("decode", tokens=[active.get(at, _IDLE) for at in range(self.batch)])
        for user, token in active.items():
            history = self._histories[user]
            history.append(token)
            if len(history) == self._checkpoint.config.refills_at:
                choices[user] = self._fill(user, history)
        return [choices[user] if user in active else None for user in range(len(tokens))]

    def _run(self, function: str, **inputs: list[int]) -> list[int]:
        arrays = {name: np.array(values, np.int32) for name, values in inputs.items()}
        self._downloaded_bytes = 0
        try:
            choices: list[int] = self.program.run(function, arrays)["next_tokens"].tolist()
        except BaseException:
            self._histories, self._has_failed = [[] for _ in range(self.batch)], True
            raise
        return choices

    def _logits(self, entries: Sequence[object]) -> Array:
        logits: Array = self.program.state["logits"]
        self._downloaded_bytes = logits.nbytes
        logits[[user for user, entry in enumerate(entries) if entry is None]] = np.nan
        return logits[: len(entries)]

    def _goes_on(self, user: int, token: int | None) -> bool:
        is_full = len(self._histories[user]) == self.context
        return token is not None and token not in self._checkpoint.stop_tokens and not is_full

    def _check_users(self, entries: Any, noun: str) -> None:
        if isinstance(entries, str) or not hasattr(entries, "__len__"):
            raise MeshcError(f"give a list of {noun}, one for each user, even if there is one")
        if not 1 <= len(entries) <= self.batch:
            raise MeshcError(
                f"there are {len(entries)} {noun} for a batch of {self.batch}; give from 1 to "
                f"{self.batch}, or compile with a larger batch"
            )

    def _ids(self, tokens: Any) -> list[int]:
        try:
            ids = np.asarray(tokens)
        except ValueError:
            ids = np.asarray(None)
        if ids.size == 0:
            raise MeshcError("a prompt is empty; give it at least one token")
        if ids.ndim != 1 or ids.dtype.kind not in "iu":
            raise MeshcError(
                "a prompt is text or a flat list of token ids, and a token is a whole number; "
                "give a list with one for each user"
            )
        if (outside := ids[(ids < 0) | (ids >= self.vocabulary)]).size:
            raise MeshcError(
                f"there is no token {outside[0]}; the vocabulary has ids from 0 to "
                f"{self.vocabulary - 1}, so check that the tokenizer is the model's own"
            )
        return [int(token) for token in ids]


def _is_text(prompt: object) -> bool:
    if isinstance(prompt, list | tuple):
        return any(isinstance(first, Mapping) for first in prompt[:1])
    return isinstance(prompt, str)
