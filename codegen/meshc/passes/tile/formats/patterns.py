"""The patterns of precision rules, which match the paths of nodes.

A path's parts may be separated by dots, slashes or JAX's brackets. `*` stands for any text, and a
pattern also matches all that lies under what it names.
"""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from meshc.errors import did_you_mean

_PART = re.compile(r"[^./\[\]']+")


def path_of(name: str) -> str:
    """A name with a dot before and after each of its parts."""
    return f".{'.'.join(_PART.findall(name))}."


@dataclass(frozen=True)
class Pattern:
    function: str | None
    """The only function in which it applies, if it names one."""

    text: str

    @classmethod
    def read(cls, text: str, functions: Collection[str]) -> "Pattern":
        function, _, rest = text.partition("/")
        return cls(function, rest) if rest and function in functions else cls(None, text)

    def among(self, paths: Iterable[str]) -> list[str]:
        first, *others = map(re.escape, path_of(self.text).split("*"))
        # The earliest place of each piece is as good as any, so nothing backtracks.
        pieces = "".join(f"(?>.*?{piece})" for piece in others)
        start = "" if first == r"\." and others else first
        return list(filter(re.compile(start + pieces, re.DOTALL).match, paths))

    def suggestion(self, paths: Iterable[str]) -> str:
        """The closest pattern that does match, to append to a message."""
        choices: set[str] = set()
        length = len(_PART.findall(self.text))
        for parts in map(_PART.findall, paths):
            for end in range(1, len(parts) + 1):
                choices.add(".".join(parts[:end]))
                if "*" in self.text:
                    choices.add(".".join("*" if p.isdecimal() else p for p in parts[:end]))
                tail = parts[max(0, end - max(1, length - self.text.startswith("*"))) : end]
                choices.add(".".join(["*", *tail]))

        prefix = f"{self.function}/" if self.function else ""
        text = path_of(self.text).strip(".")
        return did_you_mean(prefix + text, sorted(prefix + choice for choice in choices))
