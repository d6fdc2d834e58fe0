"""Tenstorrent's recipes for decoders, and the variant of each that a model gets."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TypeVar

from meshc.precision.model import Precision, PrecisionRule, Settings
from meshc.precision.reader import read_precision
from meshc_dialects.meshc import DataFormat, MathFidelity

Source = TypeVar("Source")

RECIPES = ("performance", "accuracy", "accuracy-llama")
"""Each is a file in recipes/."""

_LLAMA_LIKE = ("llama", "mistral", "phi3")
_LARGE = 68e9
"""The smallest model that is called 70B has 69 billion parameters."""


@cache
def load_recipe(name: str) -> Precision:
    recipe = read_precision(Path(__file__).with_name("recipes") / f"{name}.yaml")
    origin = f"--precision {name}"
    defaults, nodes = (
        tuple(replace(rule, origin=origin) for rule in rules)
        for rules in (recipe.defaults, recipe.nodes)
    )
    return replace(recipe, defaults=defaults, nodes=nodes, origin=origin)


def recipe_name(source: object) -> str | None:
    name = source.casefold() if isinstance(source, str) else None
    return name if name in RECIPES else None


def recipe_for(
    precision: Source, *, model_type: str, parameters: int, layers: int
) -> Source | Precision:
    """The rules that `performance` or `accuracy` means for a decoder. All else passes through."""
    name = recipe_name(precision)
    if name not in ("performance", "accuracy"):
        return precision

    def is_model(family: str, depth: int, billions: float) -> bool:
        return (model_type, layers) == (family, depth) and abs(parameters / 1e9 - billions) < 0.1

    if name == "accuracy" and parameters < _LARGE:
        return load_recipe("accuracy-llama" if model_type in _LLAMA_LIKE else "accuracy")
    if is_model("qwen2", 28, 7.62):  # Qwen2.5-7B
        return load_recipe("accuracy")

    recipe = load_recipe("performance")
    if is_model("llama", 32, 8.03):  # Llama-3.1-8B
        wider = Settings(weights=DataFormat.Bfp8, fidelity=MathFidelity.HiFi2)
        patterns = (f"*.layers.{layers - 1}.mlp.{each}" for each in ("gate_proj", "up_proj"))
        last = (PrecisionRule(pattern, wider, recipe.origin) for pattern in patterns)
        return replace(recipe, nodes=(*recipe.nodes, *last))
    return recipe
