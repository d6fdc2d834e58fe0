"""Estimates the time of each row of published matmuls, collectives or ops, by a dry run.

    python benchmarks/accuracy.py ROWS.csv -o OUT.csv

The rows come back with a column `predicted_ns`. docs/reference/time.md describes the other columns.
"""

import argparse
import csv
import io
import sys
from pathlib import Path
from statistics import mean, median

from measured_rows import case_of, estimate_ns, measured_ns, read_rows

from meshc.errors import MeshcError, printable
from meshc.writing import replacing

PREDICTED = "predicted_ns"


def predict(source: Path, output: Path) -> None:
    columns, rows = read_rows(source)

    errors, faults = [], []
    for number, row in enumerate(rows, start=1):
        try:
            predicted = estimate_ns(case_of(row))
        except Exception as error:  # Whatever is wrong with one row, the others are worth having.
            cause = str(error) if isinstance(error, MeshcError) else repr(error)
            faults.append(printable(f"row {number} has no estimate: {cause}"))
            row[PREDICTED] = ""
            continue
        row[PREDICTED] = f"{predicted:.1f}"
        if measured := measured_ns(row):
            errors.append(abs(predicted / measured - 1))

    if faults and len(faults) == len(rows):
        raise MeshcError(faults[0])
    for fault in faults:
        print(f"warning: {fault}", file=sys.stderr)

    text = io.StringIO()
    names = list(dict.fromkeys([*columns, PREDICTED]))
    writer = csv.DictWriter(text, names, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    with replacing(output) as file:
        file.write(text.getvalue().encode())

    print(f"Wrote estimates for {len(rows) - len(faults)} of {len(rows)} rows to {output}")
    if errors:
        print(
            f"Error on the {len(errors)} with a measured time: mean {mean(errors):.1%}, "
            f"median {median(errors):.1%}, worst {max(errors):.1%}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", type=Path, metavar="ROWS.csv")
    parser.add_argument("-o", "--output", type=Path, metavar="OUT.csv", required=True)
    arguments = parser.parse_args()

    try:
        predict(arguments.rows, arguments.output)
    except MeshcError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
