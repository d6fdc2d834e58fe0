"""Checks that a model's modes agree, and shows what checked mode and the levels cost.

python benchmarks/modes.py build/models/*
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import Executable, Model, Run, largest_error, reference_outputs

TOTALS = ("dram_bytes", "noc_bytes", "ethernet_bytes", "l1_peak_bytes")
TIMED = ("--threads", "2", "--repeat", "4")
ROUNDS = 5


def same_bits(a: Run, b: Run) -> bool:
    return all(a.outputs[name].tobytes() == b.outputs[name].tobytes() for name in a.outputs)


def activation_megabytes(run: Run) -> float:
    return float(run.statistics["dram_bytes"] - run.statistics["dram_weight_bytes"]) / 1e6


def planned_l1_peak(executable: Executable) -> int:
    source = (executable.folder / "program" / "model.cpp").read_text()
    return int(re.findall(r"\.l1_peak_bytes = (\d+)", source)[0])


def write_quarter_l1_target(path: Path) -> Path:
    text = subprocess.check_output([sys.executable, "-m", "meshc", "targets", "n150"], text=True)
    path.write_text(text.replace("1464 KiB", "366 KiB"))
    if path.read_text() == text:
        raise SystemExit("the n150's L1 is no longer written as 1464 KiB; update this script")
    return path


def compare_modes(executable: Executable) -> bool:
    normal, checked = executable.run(), executable.run("--checked")
    dry = executable.run("--dry-run")
    verdicts = {
        "checked is bit-identical": same_bits(normal, checked),
        "one thread is bit-identical": same_bits(normal, executable.run("--threads", "1")),
        "dry run has the same totals": all(
            dry.statistics[t] == normal.statistics[t] for t in TOTALS
        ),
        "planned L1 peak is measured": planned_l1_peak(executable)
        == normal.statistics["l1_peak_bytes"],
    }
    for claim, holds in verdicts.items():
        print(f"  {claim}: {'yes' if holds else 'NO'}")
    return all(verdicts.values())


def compare_variants(model: Model, default: Executable, folder: Path) -> None:
    quarter = write_quarter_l1_target(folder / "quarter.yaml")
    options = {"-O0": ["-O0"], "-O1": ["-O1"], "quarter L1": ["-O1", "--target", str(quarter)]}
    variants = {"default": default}
    variants |= {name: model.compile(folder / name, *flags) for name, flags in options.items()}

    rounds = [
        {name: variant.run(*TIMED) for name, variant in variants.items()}
        | {"--checked": default.run("--checked", *TIMED)}
        for _ in range(ROUNDS)
    ]
    best_ms = {name: min(runs[name].best_ms for runs in rounds) for name in rounds[0]}
    expected = reference_outputs(model.session(2), model.inputs())
    for name, run in rounds[0].items():
        print(
            f"  {name:<10}  error {largest_error(run.outputs, expected):.1e}"
            f"  time {best_ms[name] / best_ms['default']:.2f}x"
            f"  activations through DRAM {activation_megabytes(run):.0f} MB",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="folders from export_models.py")

    all_agree = True
    for model in map(Model, parser.parse_args().models):
        print(model.name)
        with tempfile.TemporaryDirectory() as scratch:
            default = model.compile(Path(scratch, "default"))
            all_agree &= compare_modes(default)
            compare_variants(model, default, Path(scratch))
    sys.exit(0 if all_agree else 1)


if __name__ == "__main__":
    main()
