"""Fits the time model's constants to rows of published measurements, and cross-validates the fit.

    python benchmarks/fit_time_model.py MATMULS.csv COLLECTIVES.csv OPS.csv [--write]
    python benchmarks/fit_time_model.py --decoders DECODERS.csv SIZES.csv [--write]

Decoders come second, since their reports use the constants of the ops. What the emulator counts
hardly depends on the constants, so each row is dry-run only once. Needs SciPy, and Matplotlib for
--plot.
"""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from fit_decoders import calibrate_decoders
from fit_ops import FAMILIES, Constants, Validation, calibrate_chips, samples_in

from meshc.targets.loader import target_file


def write_constants(path: Path, constants: Constants) -> None:
    """Changes the numbers in place, so that the file keeps its comments."""
    text = path.read_text()
    for key, value in constants.items():
        keys = r".*?".join(rf"^ +{name}:" for name in key.split("."))
        text, found = re.subn(rf"(?ms)({keys}) \S+", rf"\1 {value:.10g}", text, count=1)
        if not found:
            raise SystemExit(f"{path} has no {key}; add it under timing")
    path.write_text(text)


def print_errors(validations: Sequence[Validation]) -> None:
    print("\n| Rows | Chip | Count | Mean error | Median | Worst |\n|---|---|--:|--:|--:|--:|")
    for rows in dict.fromkeys(each.rows for each in validations):
        groups = {each.family: each.errors for each in validations if each.rows == rows}
        for family, errors in (groups | {"all": np.concatenate([*groups.values()])}).items():
            figures = f"{errors.mean():.1%} | {np.median(errors):.1%} | {errors.max():.0%}"
            print(f"| {rows} | {family} | {len(errors)} | {figures} |")


def plot(validations: Sequence[Validation], path: Path) -> None:
    from matplotlib import rcParams
    from matplotlib.figure import Figure

    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "meshc", "font.size": 9})
    titles = list(dict.fromkeys(each.rows for each in validations))
    figure = Figure(figsize=(3.2 * len(titles), 3.2), layout="constrained")
    panels = figure.subplot_mosaic([titles])

    for each in validations:
        label = f"{each.family}: {np.median(each.errors):.0%} median error"
        times = each.measured_ns / 1000, each.estimated_ns / 1000
        panels[each.rows].loglog(*times, "o", markersize=3.5, alpha=0.6, mew=0, label=label)

    for title, panel in panels.items():
        least = panel.get_xlim()[0]
        panel.axline((least, least), (10 * least, 10 * least), color="grey", lw=0.6, zorder=0)
        panel.set(title=title.capitalize(), xlabel="Published measurement (µs)")
        panel.set(ylabel="Estimate, with the row held out (µs)")
        panel.minorticks_off()
        panel.legend(frameon=False)
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", type=Path, nargs="*", metavar="ROWS.csv")
    parser.add_argument("--decoders", type=Path, nargs=2, metavar=("DECODERS.csv", "SIZES.csv"))
    parser.add_argument("--write", action="store_true", help="update the built-in target files")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="plot estimated against measured")
    arguments = parser.parse_args()
    if bool(arguments.rows) == bool(arguments.decoders):
        parser.error("give either rows of ops, or --decoders")

    if arguments.decoders:
        constants, validations = calibrate_decoders(*arguments.decoders)
    else:
        constants, validations = calibrate_chips(samples_in(arguments.rows))

    for family, own in constants.items():
        print(family, *(f"  {key}: {value:g}" for key, value in own.items()), sep="\n")
        for target in FAMILIES[family] if arguments.write else ():
            write_constants(target_file(target), own)
    print_errors(validations)
    if arguments.plot:
        plot(validations, arguments.plot)


if __name__ == "__main__":
    main()
