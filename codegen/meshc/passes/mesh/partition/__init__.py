"""Splits a model over the chips of a mesh. docs/guide/parallel.md explains how."""

from meshc.passes.mesh.partition.partition import Partition
from meshc.passes.mesh.partition.strategies import parse_strategy

__all__ = ["Partition", "parse_strategy"]
