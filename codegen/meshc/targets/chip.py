"""Reads the `chip` section of a target file."""

from collections.abc import Mapping

from meshc.targets import values
from meshc.targets.entries import Entry
from meshc.targets.network import core_lines, spread_banks
from meshc.targets.timing import read_timing
from meshc_dialects.meshc import Chip, Grid, Mma, NocNode, Timing

RATES = ("clock_ghz", "noc_bytes_per_cycle", "dram_bank_gb_per_s", "pcie_gb_per_s")
REQUIRED = ("grid", "l1_bytes", "l1_reserved_bytes", "dram_banks", "dram_bank_bytes", "alignment")
PLACES = ("noc", "core_xs", "core_ys", "pcie")

ALIGNMENTS = (16, 32, 64, 128, 256)
MOST_BANKS = 1024


def read_chip(entry: Entry, intrinsics: tuple[Mma, ...] = ()) -> Chip:
    fields = entry.fields(required=REQUIRED + RATES, optional=(*PLACES, "timing"))
    grid = values.grid(fields["grid"])
    l1_bytes, l1_reserved_bytes = _l1(fields["l1_bytes"], fields["l1_reserved_bytes"])

    # Cores that the file does not place go into rows and columns that nothing else uses.
    pcie = values.position(fields["pcie"]) if "pcie" in fields else NocNode(x=0, y=0)
    banks = _listed_banks(fields["dram_banks"])
    xs = _lines(fields.get("core_xs"), grid.columns, {node.x for node in (pcie, *banks)})
    ys = _lines(fields.get("core_ys"), grid.rows, set())
    _check_apart(fields, banks, pcie, xs, ys)
    banks = banks or spread_banks(values.integer(fields["dram_banks"], 1, MOST_BANKS), xs, ys)

    listed = values.grid(fields["noc"]) if "noc" in fields else Grid(rows=1, columns=1)
    noc = Grid(
        rows=max(listed.rows, 1 + max(*ys, *(node.y for node in (pcie, *banks)))),
        columns=max(listed.columns, 1 + max(*xs, *(node.x for node in (pcie, *banks)))),
    )

    return Chip(
        grid=grid,
        l1_bytes=l1_bytes,
        l1_reserved_bytes=l1_reserved_bytes,
        dram_banks=banks,
        dram_bank_bytes=_bank_size(fields["dram_bank_bytes"]),
        alignment=_alignment(fields["alignment"]),
        noc=noc,
        core_xs=xs,
        core_ys=ys,
        pcie=pcie,
        timing=read_timing(fields["timing"]) if "timing" in fields else Timing(),
        intrinsics=intrinsics,
        **{name: values.rate(fields[name]) for name in RATES},
    )


def _l1(size: Entry, reserve: Entry) -> tuple[int, int]:
    total, reserved = values.size(size), values.size(reserve)
    if reserved >= total:
        size.clash(
            f"l1_reserved_bytes (line {reserve.line}) takes {reserved:,} bytes and leaves nothing "
            f"of {total:,}; make l1_bytes larger than {reserved}, or lower the reserve"
        )
    return total, reserved


def _bank_size(entry: Entry) -> int:
    size = values.size(entry)
    if size == 0:
        entry.refuse("a bank cannot be empty; write a size such as 1 GiB")
    return size


def _alignment(entry: Entry) -> int:
    alignment = values.size(entry)
    if alignment not in ALIGNMENTS:
        nearest = min(reversed(ALIGNMENTS), key=lambda choice: abs(choice - alignment))
        entry.refuse(f"{alignment} is not one of {', '.join(map(str, ALIGNMENTS))}; try {nearest}")
    return alignment


def _listed_banks(entry: Entry) -> tuple[NocNode, ...]:
    """The positions of the DRAM banks, or none if the file gives only their number."""
    if not entry.is_list:
        return ()
    if not 1 <= len(entry.items) <= MOST_BANKS:
        entry.refuse(f"a chip has from 1 to {MOST_BANKS} banks; list them, or give their number")
    return tuple(map(values.position, entry.items))


def _lines(entry: Entry | None, needed: int, taken: set[int]) -> tuple[int, ...]:
    listed: list[int] = []
    for item in entry.items if entry else ():
        line = values.integer(item, 0, values.LARGEST_SIDE - 1)
        if line in listed:
            item.refuse(f"{line} is listed twice, but cores cannot share a position; remove one")
        listed.append(line)
    return core_lines(listed, needed, taken)


def _check_apart(
    fields: Mapping[str, Entry],
    banks: tuple[NocNode, ...],
    pcie: NocNode,
    xs: tuple[int, ...],
    ys: tuple[int, ...],
) -> None:
    placed = list(zip(fields["dram_banks"].items, banks, strict=True)) if banks else []
    if "pcie" in fields:
        placed.append((fields["pcie"], pcie))

    for entry, node in placed:
        if node.x in xs and node.y in ys:
            free = min(set(range(max(xs) + 2)) - set(xs), key=lambda x: abs(x - node.x))
            entry.refuse(f"a core already lies at [{node.x}, {node.y}]; try [{free}, {node.y}]")
