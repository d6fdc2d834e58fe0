"""Hardware descriptions, and the loader that reads them from YAML."""

from meshc.targets.loader import load_target, target_file, target_names
from meshc.targets.overrides import Overrides
from meshc.targets.target import FORMATS, Quirk, Target

__all__ = ["FORMATS", "Overrides", "Quirk", "Target", "load_target", "target_file", "target_names"]
