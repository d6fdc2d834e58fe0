"""Turns text into a checkpoint's token ids, and ids back into text."""

from collections.abc import Iterable, Iterator, Sequence

from meshc.decoding.chat import Message, render_chat
from meshc.errors import MeshcError
from meshc.frontends.checkpoint import Checkpoint
from meshc.frontends.checkpoint.files import require_package

TOKENIZER = "tokenizer.json"

MOST_PROMPT_CHARACTERS = 1 << 22

_TOKEN_FLAGS = ("single_word", "lstrip", "rstrip", "normalized", "special")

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
        self._add_listed_tokens()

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

    def _add_listed_tokens(self) -> None:
        """Adds those that only tokenizer_config.json has, as transformers does."""
        from tokenizers import AddedToken

        listed = self._checkpoint.settings("tokenizer_config.json").nested("added_tokens_decoder")
        present = {each.content for each in self._tokenizer.get_added_tokens_decoder().values()}
        missing = []
        # The keys are ids, which sort by length first.
        for key in sorted(listed.entries, key=lambda key: (len(key), key)):
            token = listed.nested(key)
            if not isinstance(content := token.get("content"), str):
                raise token.invalid("content", "the token's text")
            if content not in present:
                flags = {name: token.flag(name) for name in _TOKEN_FLAGS if name in token.entries}
                missing.append(AddedToken(content, **flags))
        self._tokenizer.add_tokens(missing)

    def _lead_in(self, ids: Sequence[int]) -> list[int]:
        """The last tokens, from a character's start: a stray byte spoils all the bytes after it."""
        tails = [list(ids[-_LEAD_IN - more :]) for more in range(_MOST_CHARACTER_BYTES)]
        return next((x for x in tails if not self._decode(x).startswith("\ufffd")), tails[0])

    def _encode(self, text: str, *, adds_special_tokens: bool) -> list[int]:
        if len(text) > MOST_PROMPT_CHARACTERS:
            raise MeshcError(
                f"the prompt has {len(text):,} characters, and the limit is "
                f"{MOST_PROMPT_CHARACTERS:,}; shorten it"
            )
        try:
            text.encode()
        except UnicodeEncodeError:
            raise MeshcError("the prompt is not valid Unicode; give it in UTF-8") from None
        return list(self._tokenizer.encode(text, add_special_tokens=adds_special_tokens).ids)

    def _decode(self, ids: list[int]) -> str:
        return str(self._tokenizer.decode(ids, skip_special_tokens=True))
