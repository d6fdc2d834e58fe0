"""The time of a planned op, by the formulas of ops.yaml. docs/reference/time.md explains them."""

from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

from meshc.targets.gateways import Gateways
from meshc.targets.paths import Path
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import Chip, Load, Mesh, Topology, op_ns
from meshc_dialects.support import ceil_div

__all__ = ["Amount", "Exchange", "Load", "collective_ns", "op_ns", "with_host_ns"]

Amount: TypeAlias = Any
"""A number, or a NumPy array of them, with which the planner tries many loads at once."""


@dataclass(frozen=True)
class Exchange:
    """How a collective uses the links between chips."""

    op: str
    topology: Topology
    links: int
    steps: int
    busiest_bytes: int

    @classmethod
    def along(cls, path: Path, op: str, links: int, least_bytes: float) -> Self:
        """The exchange of a collective along a path.

        `least_bytes` is the size of the smaller of the op's two tensors, on one chip.
        """
        crossings: float = path.chips - 1
        if op == "all_to_all":
            crossings = (path.chips // 2) * ceil_div(path.chips, 2) / path.chips
        elif op in ("collective_permute", "collective_broadcast"):
            crossings = 1

        directions = 2 if path.topology == Topology.Ring else 1
        busiest_bytes = round(crossings * least_bytes / directions)
        return cls(op, path.topology, links, path.steps, busiest_bytes)


def with_host_ns(chip: Chip, mesh: Mesh, gateways: Gateways, load: Load) -> Amount:
    """The time of an op that exchanges data with the host.

    Chips without PCIe share that of another, which they reach over Ethernet.
    """
    shared = replace(
        load,
        upload_bytes=load.upload_bytes * gateways.most_chips,
        download_bytes=load.download_bytes * gateways.most_chips,
    )
    if gateways.hops == 0:
        return op_ns(chip, shared)

    relayed = (load.upload_bytes + load.download_bytes) * gateways.most_relayed
    relay = ops.relay_ns(mesh, links=1, hops=gateways.hops, bytes=relayed)
    return ops.relayed_op_ns(chip, shared, relay)


def collective_ns(chip: Chip, mesh: Mesh, load: Load, exchange: Exchange) -> Amount:
    route = exchange.links, exchange.steps, exchange.busiest_bytes
    filling = ops.filling_ns(chip, mesh, exchange.op, *route)
    streaming = ops.streaming_ns(chip, mesh, exchange.op, exchange.topology, *route)
    return ops.collective_op_ns(chip, load, exchange.op, filling, streaming)
