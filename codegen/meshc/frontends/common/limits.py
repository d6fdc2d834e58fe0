"""How much the importer takes on, so that an absurd model is refused and does not hang it."""

from pathlib import Path

from meshc.errors import MeshcError

MAX_BRACKETS = 256
MAX_JSON_BYTES = 1 << 28
MAX_MLIR_BYTES = 1 << 33
MAX_NESTING = 48
MAX_NODES = 200_000
MAX_RANK = 32
MAX_REGIONS = 32
MAX_TABLE_SIZE = 1 << 26
MAX_TRIPS = 4096


def read_mlir(path: Path) -> bytes:
    if path.stat().st_size > MAX_MLIR_BYTES:
        raise MeshcError(
            f"{path} is larger than {MAX_MLIR_BYTES >> 30} GiB, the limit for an .mlir file; "
            "make its weights arguments of the function"
        )
    return path.read_bytes()


def check_table_size(size: int) -> int:
    """Bounds an array that is spelled out at compile time."""
    if size > MAX_TABLE_SIZE:
        raise MeshcError(
            f"it needs a table of {size:,} values, and the limit is {MAX_TABLE_SIZE:,}; "
            "use smaller shapes"
        )
    return size


def check_trip_count(trips: int) -> None:
    if trips > MAX_TRIPS:
        raise MeshcError(
            f"it unrolls into over {MAX_TRIPS:,} steps, which is the limit; "
            "give it fewer steps at a time"
        )


def check_node_count(nodes: float) -> None:
    if nodes > MAX_NODES:
        raise MeshcError(
            f"with its loops unrolled and its functions inlined, the model would have over "
            f"{MAX_NODES:,} nodes, which is the limit; shorten the loops or split the model"
        )


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise MeshcError(
            f"subgraphs and functions are nested over {MAX_NESTING} deep, which is the limit; "
            "a function may not call itself"
        )
