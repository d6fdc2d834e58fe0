"""Runs `meshc report` on the test files of a checkout of github.com/tenstorrent/tt-mlir.

    python benchmarks/tt_mlir.py CHECKOUT [--only PATTERN]

It takes the TTIR models, and each module of the StableHLO tests of collectives. Each gets the
smallest target that has its chips. It prints the estimate or the error of each, and the counts.
"""

import argparse
import json
import re
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from click.testing import CliRunner

from meshc.cli import main as meshc

MODELS = "test/ttmlir/models"
COLLECTIVES = "test/ttmlir/Conversion/StableHLOToTTIR/ccl"
TARGETS = ("n150", "n300", "t3000", "galaxy")


def modules(folder: Path) -> Iterator[tuple[str, str]]:
    """The name and text of each module. A line of dashes parts those of one file."""
    for path in sorted(folder.rglob("*.mlir")):
        parts = re.split(r"(?m)^// -----.*$", path.read_text())
        for number, text in enumerate(parts, 1):
            yield (f"{path.stem}_{number}" if len(parts) > 1 else path.stem), text


def report(model: Path) -> tuple[bool, str]:
    stats = model.with_suffix(".json")
    for target in TARGETS:
        arguments = ["report", str(model), "--target", target, "--stats", str(stats)]
        result = CliRunner().invoke(meshc, arguments)
        if result.exit_code == 0:
            run = json.loads(stats.read_text())
            return True, f"{target:<7}{len(run['ops']):>5} ops{run['device_ns'] / 1000:>12,.0f} us"
        if "larger --target" not in result.output:
            break
    return False, " ".join((result.output or repr(result.exception)).split())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--only", default="", help="a regular expression for the names to take")
    arguments = parser.parse_args()

    for folder in (MODELS, COLLECTIVES):
        if not (arguments.checkout / folder).is_dir():
            parser.error(f"{arguments.checkout} has no folder {folder}")

        outcomes = []
        for name, text in modules(arguments.checkout / folder):
            if re.search(arguments.only, name):
                with TemporaryDirectory() as scratch:
                    (model := Path(scratch, f"{name}.mlir")).write_text(text)
                    has_report, remark = report(model)
                outcomes.append(has_report)
                print(f"{name:<44}{remark if has_report else 'FAILED: ' + remark}", flush=True)
        print(f"{folder}: {sum(outcomes)} of {len(outcomes)} give a report\n")


if __name__ == "__main__":
    main()
