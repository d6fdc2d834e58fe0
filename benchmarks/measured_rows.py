"""Reads rows of published measurements, and tells which program each describes."""

import csv
from contextlib import suppress
from functools import cache
from math import inf
from pathlib import Path

from measured_kernels import COLLECTIVES, Collective, Matmul, Row
from measured_ops import ProfiledOp
from row_programs import Counted

from meshc.errors import MeshcError
from meshc_dialects.support import VerifyError

Case = Matmul | Collective | ProfiledOp


def read_rows(path: Path) -> tuple[list[str], list[dict[str, str]]]:
    """The names of the columns, and the rows."""
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            reader = csv.DictReader(file, restval="")
            return list(reader.fieldnames or ()), list(reader)
    except (OSError, UnicodeError, csv.Error) as error:
        raise MeshcError(f"cannot read {path}: {error}; give a CSV file of rows") from None


def case_of(row: Row) -> Case:
    try:
        kind = Matmul if "card" in row else ProfiledOp if "in0_shape" in row else Collective
        case = kind.of(row)
        if isinstance(case, Collective) and case.op not in COLLECTIVES:
            raise KeyError(case.op)
    except (KeyError, ValueError, VerifyError) as error:
        raise MeshcError(
            f"cannot use {error} in the row {','.join(map(str, row.values()))}; "
            "docs/reference/time.md lists the columns and their values"
        ) from None
    return case


def measured_ns(row: Row) -> float | None:
    for column, unit in (("ns", 1), ("time_ns", 1), ("time_us", 1000)):
        with suppress(ValueError):  # Such as "" or "n/a".
            if 0 < (time := float(row.get(column, ""))) < inf:
                return time * unit
    return None


@cache
def counts_of(case: Case) -> list[Counted]:
    return case.count()


def estimate_ns(case: Case) -> float:
    target = case.target()
    on_device = sum(op.estimate_ns(target) for op in counts_of(case))
    return on_device + case.beyond_ops_ns(target.chip.timing, len(counts_of(case)))
