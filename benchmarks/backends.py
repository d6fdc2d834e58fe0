"""Compares the flatbuffer back end with the C++ one, in alternating rounds, and times `meshc run`.

python benchmarks/backends.py build/models/*

Exits with 1 if the two back ends differ in any bit.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import THREADS, Model, largest_error, reference_outputs

REPEATS_PER_ROUND = 6
COLUMNS = ("Model", "C++ ms", "Flatbuffer ms", "Ratio", "Same bits", "Error", "`meshc run` s")


def time_meshc_run(model: Model, folder: Path) -> float:
    """From starting the command to its end, with the runtime in the cache."""
    command = [sys.executable, "-m", "meshc", "run", str(model.path)]
    command += ["--inputs", str(model.folder / "inputs.npz"), "--outputs", str(folder / "y.npz")]

    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def compare(model: Model, folder: Path, rounds: int) -> bool:
    """Prints one row of the table, and tells whether the outputs are the same."""
    programs = [model.compile(folder / kind, "--emit", kind) for kind in ("cpp", "flatbuffer")]
    flags = ("--threads", str(THREADS), "--repeat", str(REPEATS_PER_ROUND))
    pairs = [[program.run(*flags) for program in programs] for _ in range(rounds)]
    cpp, flatbuffer = (min(runs, key=lambda run: run.best_ms) for runs in zip(*pairs, strict=True))

    expected = reference_outputs(model.session(THREADS), model.inputs())
    is_same = all(cpp.outputs[n].tobytes() == flatbuffer.outputs[n].tobytes() for n in expected)
    cells = [
        model.name,
        f"{cpp.best_ms:.1f}",
        f"{flatbuffer.best_ms:.1f}",
        f"{flatbuffer.best_ms / cpp.best_ms:.2f}",
        "yes" if is_same else "NO",
        f"{largest_error(flatbuffer.outputs, expected):.0e}",
        f"{time_meshc_run(model, folder):.1f}",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return is_same


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="folders from export_models.py")
    parser.add_argument("--rounds", type=int, default=8)
    arguments = parser.parse_args()

    print(f"| {' | '.join(COLUMNS)} |")
    print("|---" * len(COLUMNS) + "|")

    all_same = True
    for folder in arguments.models:
        with tempfile.TemporaryDirectory() as scratch:
            all_same &= compare(Model(folder), Path(scratch), arguments.rounds)
    sys.exit(0 if all_same else 1)


if __name__ == "__main__":
    main()
