"""Applies `--topology` and `--links`."""

from dataclasses import dataclass
from typing import ClassVar

from meshc.errors import MeshcError, choice_among
from meshc.ir.meshes import altered, routing_of
from meshc.ir.passes import Pass
from meshc.ir.program import Program
from meshc.targets import Target
from meshc_dialects.meshc import Routing, Topology


@dataclass(frozen=True)
class RouteCollectives(Pass):
    """Forces a topology and a number of links on the collectives that have none of their own."""

    name: ClassVar[str] = "route-collectives"

    topology: str = ""
    links: int = 0

    def run(self, program: Program) -> None:
        forced = _routing(self.topology or None, self.links or None)

        for op in program.ops():
            if (own := routing_of(op)) is not None:
                topology = forced.topology if own.topology is None else own.topology
                routing = Routing(topology=topology, links=own.links or forced.links)
                if routing != own:
                    program.replace(op, altered(op, routing=routing))


def routing_for(target: Target, topology: str | None, links: int | None) -> Routing:
    """Checks the user's choices against the target."""
    routing = _routing(topology, links)
    if (routing.links or 0) > target.mesh.links:
        raise MeshcError(
            f"--links {links}: {target.name} has {target.mesh.links} between neighbouring chips; "
            "ask for fewer, or leave the option out"
        )
    return routing


def _routing(topology: str | None, links: int | None) -> Routing:
    forced = None if topology is None else choice_among(Topology, "--topology", topology)
    if links is not None and not (isinstance(links, int) and 1 <= links < 2**31):
        raise MeshcError(f"--links {links}: give a whole number of links, from 1 up")
    return Routing(topology=forced, links=links)
