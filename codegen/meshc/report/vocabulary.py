"""The key to the words that a page's table and plan use."""

import re
from collections.abc import Iterable

from meshc.report.choices import Choices

_SPLIT = re.compile(r"(\w+)(?:-(\d+)-of-(\d+))?(?:-to-(d\d+)(?:-(\d+)-of-(\d+))?)?")

_FACTORS = {
    "m": "a product's rows",
    "n": "a product's columns, or a convolution's output channels",
    "k": "the dimension that is summed, searched or looked up in",
}

_LAYOUT_WORDS = {
    "host": "In the host's memory.",
    "dram": "In the chip's DRAM banks.",
    "l1": "In the cores' own memories.",
    "interleaved": "Pages are dealt out over all banks or cores in turn.",
    "single_bank": "All pages lie in one bank.",
    "height_sharded": "Each core or bank of a grid, such as 4x8, holds a band of rows.",
    "width_sharded": "Each core or bank of a grid, such as 4x8, holds a band of columns.",
    "block_sharded": "Each core of a grid, such as 4x8, holds a block of rows and columns.",
    "col_major": "Shards are dealt down the grid's columns first.",
    "row_major": "A page is one row, and not a tile of 32x32 values.",
    "flat": "The rows of all matrices follow one another without padding.",
    "shard_HxW": "Each shard has H rows and W columns of values.",
    "block": "The rows and columns of result tiles that one core computes.",
    "step": "The rows, columns and depth of tiles that a core multiplies at a time.",
}

_BOUNDS = {
    "compute": "The busiest core's matrix and vector units.",
    "movers": "The two processors of a core that read operands and write results.",
    "noc": "The busiest link of the network on chip.",
    "dram": "The busiest DRAM bank.",
    "pcie": "The link to the host.",
    "ethernet": "The links between chips.",
    "launch": "The pause before an op, and the start-up of its kernels.",
    "host": "The host runs the op, which is in none of the figures.",
}


def bound_key(bounds: Iterable[str]) -> dict[str, str]:
    used = set(bounds)
    return {bound: meaning for bound, meaning in _BOUNDS.items() if bound in used}


def layout_key(layouts: Iterable[str], choices: Iterable[Choices]) -> dict[str, str]:
    text = re.sub(r"\bshard_\d+x\d+", "shard_HxW", " ".join([*layouts, *_texts(choices)]))
    used = set(re.findall(r"\w+", text))
    return {word: meaning for word, meaning in _LAYOUT_WORDS.items() if word in used}


def split_key(choices: Iterable[Choices]) -> dict[str, str]:
    """The words between the brackets of splits, one for each mesh axis."""
    splits = re.findall(r"\[([^]]*)\]", " ".join(_texts(choices)))
    words = sorted({word for split in splits for word in split.split(", ")})
    return {word: _split_meaning(match) for word in words if (match := _SPLIT.fullmatch(word))}


def _texts(choices: Iterable[Choices]) -> list[str]:
    return [f"{row.chosen} {row.rivals}" for section in choices for row in section.rows]


def _split_meaning(word: re.Match[str]) -> str:
    factor, block, span, result, result_block, result_span = word.groups()
    if factor == "none":
        return "Each chip computes the whole op."
    ending = f", and ends up with {_part(result, result_block, result_span)}" if result else ""
    return f"Each chip takes {_part(factor, block, span)}{ending}."


def _part(factor: str, block: str | None, span: str | None) -> str:
    whole = _FACTORS.get(factor, f"the op's factor {factor}")
    if dimension := re.fullmatch(r"d(\d+)(_\d+)?", factor):
        whole = f"{'a loop within ' if dimension[2] else ''}dimension {dimension[1]} of the result"
    return f"{block} of every {span} along {whole}" if block else f"a part of {whole}"
