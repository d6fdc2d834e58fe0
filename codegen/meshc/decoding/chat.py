"""Renders a checkpoint's chat template. It is a stranger's data, so it runs in Jinja's sandbox."""

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from time import process_time
from types import FrameType
from typing import Any, NoReturn, TypeAlias

from jinja2 import TemplateError, nodes
from jinja2.exceptions import SecurityError
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from meshc.errors import MeshcError, printable
from meshc.frontends.checkpoint import Checkpoint

Message: TypeAlias = Mapping[str, Any]

MOST_SECONDS = 5
MOST_CHARACTERS = 1 << 26


def render_chat(checkpoint: Checkpoint, messages: Sequence[Message]) -> str:
    """The text of a conversation, up to where the assistant's answer starts."""
    source, variables = _template_of(checkpoint), _special_tokens(checkpoint)
    variables |= {"add_generation_prompt": True, "tools": None, "documents": None}

    try:
        with _time_limit():
            pieces, size = [], 0
            for piece in _Sandbox().from_string(source).generate(variables, messages=messages):
                pieces.append(piece)
                _check_size(size := size + len(piece))
    except Exception as error:  # A template can raise whatever Python's operators do.
        raise MeshcError(
            f"the chat template of {checkpoint.label} failed ({printable(str(error))}); "
            "mend it or the messages, or leave out --chat and write the whole prompt yourself"
        ) from error
    return "".join(pieces)


def _template_of(checkpoint: Checkpoint) -> str:
    if own_file := checkpoint.text("chat_template.jinja"):
        return own_file

    template = checkpoint.settings("tokenizer_config.json").get("chat_template")
    if isinstance(template, list):
        named = (each for each in template if isinstance(each, dict))
        template = next((x.get("template") for x in named if x.get("name") == "default"), None)
    if not isinstance(template, str):
        raise MeshcError(
            f"{checkpoint.label} has no chat template; leave out --chat, or give a checkpoint "
            "that is tuned to follow instructions"
        )
    return template


def _special_tokens(checkpoint: Checkpoint) -> dict[str, Any]:
    tokens = {}
    for file in ("special_tokens_map.json", "tokenizer_config.json"):
        for name, token in checkpoint.settings(file).entries.items():
            content = token.get("content") if isinstance(token, dict) else token
            if name.endswith("_token") and isinstance(content, str):
                tokens[name] = content
    return tokens


class _GenerationTag(Extension):
    """Marks the assistant's words for training. Here it only renders them."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


class _Sandbox(ImmutableSandboxedEnvironment):
    """With the settings and helpers that templates written for transformers count on."""

    intercepted_binops = frozenset({"*", "**", "+"})

    def __init__(self) -> None:
        extensions = [loopcontrols, _GenerationTag]
        super().__init__(trim_blocks=True, lstrip_blocks=True, extensions=extensions)
        self.filters["tojson"] = _to_json
        self.globals["raise_exception"] = _raise
        self.globals["strftime_now"] = lambda pattern: datetime.now().strftime(pattern)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        """Refuses the results that would fill the memory in a single step."""
        if operator == "+":
            _check_size(_size(left) + _size(right))
        elif operator == "**":
            _check_size(64 * _size(left) * abs(right))
        else:
            counts = [each if isinstance(each, int) else _size(each) for each in (left, right)]
            are_numbers = all(isinstance(each, int | float) for each in (left, right))
            _check_size(64 * (_size(left) + _size(right)) if are_numbers else counts[0] * counts[1])
        return super().call_binop(context, operator, left, right)


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    """Unlike Jinja's own, it does not escape for HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _raise(message: str) -> NoReturn:
    raise TemplateError(message)


def _size(value: Any) -> int:
    if isinstance(value, int):
        return value.bit_length()
    return len(value) if isinstance(value, str | list | tuple) else 1


def _check_size(size: float) -> None:
    if size > MOST_CHARACTERS:
        raise SecurityError(f"it makes over {MOST_CHARACTERS:,} characters, which is the limit")


@contextmanager
def _time_limit() -> Iterator[None]:
    """The sandbox bounds each range, but not loops within loops."""
    deadline, previous = process_time() + MOST_SECONDS, sys.gettrace()

    def watch(frame: FrameType, event: str, argument: Any) -> Any:
        if process_time() > deadline:
            raise SecurityError(f"it runs for over {MOST_SECONDS} s, which is the limit")
        return watch if frame.f_code.co_filename == "<template>" else None

    sys.settrace(watch)
    try:
        yield
    finally:
        sys.settrace(previous)
