"""Passes that know no device: they fold, simplify and fuse. See docs/internals/passes.md."""

from meshc.ir.passes import Pass
from meshc.passes.graph.affine import FoldAffine
from meshc.passes.graph.attention import RecogniseAttention, SpecialiseAttention
from meshc.passes.graph.cleanup import Cse, Dce
from meshc.passes.graph.convolutions import SimplifyConvs
from meshc.passes.graph.folding import FoldConstants
from meshc.passes.graph.fusion import FuseElementwise, FuseEpilogues
from meshc.passes.graph.hoisting import HoistMovement
from meshc.passes.graph.merging import MergeMovement
from meshc.passes.graph.quantised import FuseQuantisers, QuantiseProducts
from meshc.passes.graph.recognition import Recognise
from meshc.passes.graph.regions import IsolateRegions
from meshc.passes.graph.simplify import Simplify
from meshc.passes.graph.sinking import SinkMovement
from meshc.passes.graph.state import BindState
from meshc.passes.graph.trimming import TrimResults
from meshc.passes.graph.trips import AssumeTrips

__all__ = [
    "GRAPH_PASSES",
    "AssumeTrips",
    "BindState",
    "Cse",
    "Dce",
    "FoldAffine",
    "FoldConstants",
    "FuseElementwise",
    "FuseEpilogues",
    "FuseQuantisers",
    "HoistMovement",
    "IsolateRegions",
    "MergeMovement",
    "QuantiseProducts",
    "Recognise",
    "RecogniseAttention",
    "Simplify",
    "SimplifyConvs",
    "SinkMovement",
    "SpecialiseAttention",
    "TrimResults",
]

GRAPH_PASSES: tuple[Pass, ...] = (
    IsolateRegions(),
    # Patterns are matched first as the exporter wrote them...
    Cse(),
    Simplify(),
    MergeMovement(),
    Cse(),
    Recognise(),
    RecogniseAttention(),
    SimplifyConvs(),
    # ...and again once no reshape or transpose stands between their parts.
    SinkMovement(),
    Simplify(),
    MergeMovement(),
    Cse(),
    Recognise(),
    RecogniseAttention(),
    TrimResults(),
    HoistMovement(),
    MergeMovement(),
    # Fusion comes last, because no rule looks inside a chain.
    FoldAffine(),
    QuantiseProducts(),
    FoldConstants(),
    FuseElementwise(),
    FuseEpilogues(),
    FuseQuantisers(),
    Cse(),
    IsolateRegions(),
    Dce(),
)
