"""Turns precision rules back into a dict, or into the text of a file."""

import json
from typing import Any

from meshc.precision.model import CHOICES, Precision, Settings
from meshc.precision.reader import VERSION


def spelling_of(settings: Settings) -> dict[str, str]:
    return {
        key: next(word for word, choice in CHOICES[key].items() if choice == value)
        for key, value in settings.given().items()
    }


def as_dict(precision: Precision) -> dict[str, Any]:
    """No two rules may have the same pattern."""
    nodes = {rule.pattern: spelling_of(rule.settings) for rule in precision.nodes}
    return {"version": VERSION, "default": spelling_of(precision.default), "nodes": nodes}


def as_text(precision: Precision) -> str:
    def in_braces(settings: Settings) -> str:
        return "{" + ", ".join(map(": ".join, spelling_of(settings).items())) + "}"

    lines = [f"version: {VERSION}", f"default: {in_braces(precision.default)}"]
    lines += ["nodes:"] if precision.nodes else []
    for rule in precision.nodes:
        lines.append(
            f"  {json.dumps(rule.pattern, ensure_ascii=False)}: {in_braces(rule.settings)}"
        )
    return "\n".join(lines) + "\n"
