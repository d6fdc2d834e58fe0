"""The rows of speed.py that time `meshc compile`, from a model to its executable.

The cache holds the runtime and nothing of a model. Checkouts take turns, with this interpreter and
its packages, and the best time counts.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from harness import Model, print_table

HERE = Path(__file__).resolve().parent.parent
REPEATS = 2


def compile_seconds(checkout: Path, model: Model, scratch: Path, **variables: str) -> float:
    """The wall time of one command, from the start of Python, into a new folder."""
    paths = [checkout / "codegen", checkout / "generated" / "python", os.environ.get("PYTHONPATH")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, filter(None, paths)))}

    # An installed package has its bytecode.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)

    command: list[str | Path] = [sys.executable, "-m", "meshc", "compile", model.path]
    command += ["--inputs", model.folder / "inputs.npz", "-o", scratch / "program"]
    start = time.perf_counter()
    subprocess.run(command, env=environment | variables, check=True, stdout=subprocess.DEVNULL)
    seconds = time.perf_counter() - start

    shutil.rmtree(scratch / "program")
    return seconds


def warm_row(model: Model, checkouts: list[Path], scratch: Path) -> dict[str, str]:
    rounds = [
        [compile_seconds(checkout, model, scratch, CCACHE_DISABLE="1") for checkout in checkouts]
        for _ in range(REPEATS)
    ]
    return row_of(model.name, [min(times) for times in zip(*rounds, strict=True)])


def cold_row(model: Model, scratch: Path) -> dict[str, str]:
    cache = str(scratch / "cache")
    seconds = compile_seconds(HERE, model, scratch, CCACHE_DISABLE="1", MESHC_CACHE_DIR=cache)
    return row_of(f"{model.name}, from an empty cache", [seconds])


def row_of(work: str, times: list[float]) -> dict[str, str]:
    row = {"Model": work, "This checkout": f"{times[0]:.2f} s"}
    if len(times) > 1:
        row |= {"The other": f"{times[1]:.2f} s", "Ratio": f"{times[0] / times[1]:.2f}"}
    return row


def compare(models: list[Model], other: Path | None, first_build: bool, scratch: Path) -> None:
    checkouts = [HERE, other.resolve()] if other else [HERE]
    for checkout in checkouts:
        compile_seconds(checkout, models[0], scratch)  # Fills the cache.

    print_table([warm_row(model, checkouts, scratch) for model in models])
    if first_build:
        print_table([cold_row(models[0], scratch)])
