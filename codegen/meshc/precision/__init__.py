"""Precision rules: formats and fidelities, by role and by node. See docs/guide/precision.md."""

from meshc.precision.loader import PrecisionSource, load_precision, operand_format, parse_format
from meshc.precision.model import Arithmetic, Precision, PrecisionRule, Settings
from meshc.precision.shipped import RECIPES, recipe_for

__all__ = [
    "RECIPES",
    "Arithmetic",
    "Precision",
    "PrecisionRule",
    "PrecisionSource",
    "Settings",
    "load_precision",
    "operand_format",
    "parse_format",
    "recipe_for",
]
