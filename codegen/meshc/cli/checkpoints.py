"""The options that size and prompt a decoder, for commands whose MODEL may be a checkpoint."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeAlias

import click

from meshc.errors import MeshcError

if TYPE_CHECKING:
    from meshc.frontends.checkpoint import Checkpoint

Sizes: TypeAlias = Mapping[str, Any]
"""Keywords of `DecoderModel.of`."""

_HELP = {
    "batch": "For a checkpoint, the users that are served at once.  [default: 1]",
    "context": "For a checkpoint, the tokens that each user's cache holds.",
    "prompt_tokens": "For a checkpoint, the length of prompt to plan for.  [default: 128]",
    "chunk": "For a checkpoint, the tokens of a prompt that go through at once.",
}


def size_options(*names: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command these options, or all of them, which it receives together as `sizes`."""
    names = names or tuple(_HELP)

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        @wraps(function)
        def with_sizes(**values: Any) -> None:
            function(sizes={name: values.pop(name) for name in names}, **values)

        command: Callable[..., None] = with_sizes
        for name in reversed(names):
            command = click.option(_flag(name), metavar="N", type=int, help=_HELP[name])(command)
        return command

    return decorate


def text_options(usual_tokens: int) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command the options for the text on which it compares with a reference."""
    prompt = click.option(
        "--prompt", metavar="TEXT", help="For a checkpoint, the text to start from."
    )
    chat = click.option(
        "--chat", is_flag=True, help="Put that text into the checkpoint's chat template."
    )
    tokens = click.option(
        "--max-new-tokens",
        metavar="N",
        type=click.IntRange(min=1),
        help="For a checkpoint, how many of the reference's tokens to compare.  "
        f"[default: {usual_tokens}]",
    )
    return lambda function: prompt(chat(tokens(function)))


def checkpoint_of(model: object, given: Mapping[str, object]) -> Checkpoint | None:
    """The checkpoint that MODEL names. For any other model, no such option may be given."""
    from meshc.frontends.checkpoint import find_checkpoint

    checkpoint = find_checkpoint(model)
    for name, value in given.items():
        if checkpoint is None and value is not None and value is not False:
            raise MeshcError(
                f"{_flag(name)} is for a checkpoint, which is a folder with a config.json or "
                "hf:OWNER/REPO/config.json; leave it out, and size any other model with --dim"
            )
    return checkpoint


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
