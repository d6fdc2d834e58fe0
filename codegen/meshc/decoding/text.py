"""Turns text into a checkpoint's token ids, and ids back into text."""

from collections.abc import Iterable, Iterator, Sequence

from meshc.decoding.chat import Message, render_chat
from meshc.errors import MeshcError
from meshc.frontends.checkpoint import Checkpoint
from meshc.frontends.checkpoint.files import require_package

TOKENIZER = "tokenizer.json"

_LEAD_IN = 8
"""The prompt's tokens that are decoded too, since a word's first space depends on them."""

_MOST_CHARACTER_BYTES = 4


class Tokenizer:
    def __init__(self, checkpoint: Checkpoint) -> None:
        description = checkpoint.text(TOKENIZER)
        if description is None:
            raise MeshcError(
                f"{checkpoint.label} has no {TOKENIZER}, which text needs; save one there with "
                "transformers' AutoTokenizer, or give token ids"
            )
        require_package("tokenizers", "text")
        import tokenizers

        try:
            self._tokenizer = tokenizers.Tokenizer.from_str(description)
        except Exception as error:  # The library raises nothing more specific.
            raise MeshcError(
                f"cannot read {checkpoint.label}/{TOKENIZER} ({error}); download it again"
            ) from error
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._checkpoint = checkpoint

    def encode(self, prompt: str | Sequence[Message], *, chat: bool = False) -> list[int]:
        """With `chat`, text is what the user says. A list of messages is always a chat."""
        if isinstance(prompt, str) and not chat:
            return self._encode(prompt, adds_special_tokens=True)
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        return self._encode(render_chat(self._checkpoint, messages), adds_special_tokens=False)

    def continuation(self, prompt: Sequence[int], tokens: Iterable[int]) -> Iterator[str]:
        """The text of each new token, once its characters are whole. Stop tokens have none."""
        ids = self._lead_in(prompt)
        shown = self._decode(ids).rstrip("\ufffd")
        for token in tokens:
            if token in self._checkpoint.stop_tokens:
                continue
            ids.append(token)
            text = self._decode(ids)
            if len(text) > len(shown) and not text.endswith("\ufffd"):
                yield text[len(shown) :]
                ids = self._lead_in(ids)
                shown = self._decode(ids)
        if rest := self._decode(ids)[len(shown) :]:
            yield rest

    def spell(self, token: int) -> str:
        return self._tokenizer.decode([token], skip_special_tokens=False)

    def _lead_in(self, ids: Sequence[int]) -> list[int]:
        """The last tokens, from a character's start: a stray byte spoils all the bytes after it."""
        tails = [list(ids[-_LEAD_IN - more :]) for more in range(_MOST_CHARACTER_BYTES)]
        return next((x for x in tails if not self._decode(x).startswith("\ufffd")), tails[0])

    def _encode(self, text: str, *, adds_special_tokens: bool) -> list[int]:
        try:
            text.encode()
        except UnicodeEncodeError:
            raise MeshcError("the prompt is not valid Unicode; give it in UTF-8") from None
        return list(self._tokenizer.encode(text, add_special_tokens=adds_special_tokens).ids)

    def _decode(self, ids: list[int]) -> str:
        return str(self._tokenizer.decode(ids, skip_special_tokens=True))
