"""The passes that lay a program over a mesh of chips. docs/internals/passes.md describes each."""

from collections.abc import Sequence

from meshc.ir.passes import Pass
from meshc.passes.mesh.lower_all_reduce import LowerAllReduce
from meshc.passes.mesh.partition import Partition, parse_strategy
from meshc.passes.mesh.place_on_mesh import PlaceOnMesh, available_chips
from meshc.passes.mesh.rank_4_collectives import Rank4Collectives
from meshc.passes.mesh.repeat_model import RepeatModel, first_share, specialise_on_whole_batch
from meshc.passes.mesh.route_collectives import RouteCollectives, routing_for
from meshc.passes.mesh.split_batch import SplitBatch
from meshc.precision import Precision, load_precision
from meshc.targets import Quirk, Target
from meshc_dialects.meshc import Submesh

__all__ = [
    "LowerAllReduce",
    "Partition",
    "PlaceOnMesh",
    "Rank4Collectives",
    "RepeatModel",
    "RouteCollectives",
    "SplitBatch",
    "available_chips",
    "collective_passes",
    "first_share",
    "partition_pass",
    "placement_passes",
    "specialise_on_whole_batch",
]


def placement_passes(
    target: Target,
    *,
    mesh: str | Submesh | None = None,
    submesh: str | None = None,
    repeated: Sequence[str] = (),
) -> tuple[Pass, ...]:
    """The passes that choose the chips. They precede the graph passes, which see a chip's shapes.

    `repeated` names the inputs for which the model declares only one stamp's share.
    """
    available_chips(target, mesh, submesh)
    share_batch = RepeatModel(tuple(repeated)) if repeated else SplitBatch()
    return PlaceOnMesh(target, mesh or "", submesh or ""), share_batch


def partition_pass(
    target: Target,
    *,
    parallel: str | None = None,
    mesh: str | Submesh | None = None,
    submesh: str | None = None,
    precision: Precision | None = None,
    uses_l1: bool = True,
    topology: str | None = None,
    links: int | None = None,
) -> Pass:
    """The partitioner. It follows the graph passes, and so prices the ops that will run."""
    return Partition(
        target,
        mesh=mesh or "",
        submesh=submesh or "",
        parallel=str(parse_strategy(parallel)),
        precision=load_precision(precision, target),
        level=int(uses_l1),
        topology=topology or "",
        links=links or 0,
    )


def collective_passes(
    target: Target, *, topology: str | None = None, links: int | None = None
) -> tuple[Pass, ...]:
    routing = routing_for(target, topology, links)
    return (
        RouteCollectives(str(routing.topology or ""), routing.links or 0),
        LowerAllReduce(),
        *([Rank4Collectives()] if Quirk.RANK_4_COLLECTIVES in target.quirks else []),
    )
