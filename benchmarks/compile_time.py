"""Times `meshc compile` from a model to its executable, and the first build of the runtime.

    python benchmarks/compile_time.py models/* --against ../another-checkout --first-build

Each folder is one that export_models.py wrote. The cache holds the runtime and nothing of a model.
The checkouts take turns, with this interpreter and its packages, and the best time counts.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import Model, print_table

HERE = Path(__file__).resolve().parent.parent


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


def warm_row(model: Model, checkouts: list[Path], repeats: int, scratch: Path) -> dict[str, str]:
    rounds = [
        [compile_seconds(checkout, model, scratch, CCACHE_DISABLE="1") for checkout in checkouts]
        for _ in range(repeats)
    ]
    return row_of(model.name, [min(times) for times in zip(*rounds, strict=True)])


def cold_row(model: Model, checkouts: list[Path], scratch: Path) -> dict[str, str]:
    times = [
        compile_seconds(
            checkout, model, scratch, CCACHE_DISABLE="1", MESHC_CACHE_DIR=f"{scratch}/{number}"
        )
        for number, checkout in enumerate(checkouts)
    ]
    return row_of(f"{model.name}, from an empty cache", times)


def row_of(work: str, times: list[float]) -> dict[str, str]:
    row = {"Model": work, "This checkout": f"{times[0]:.2f} s"}
    if len(times) > 1:
        row |= {"The other": f"{times[1]:.2f} s", "Ratio": f"{times[0] / times[1]:.2f}"}
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", nargs="+", type=lambda text: Model(Path(text).resolve()))
    parser.add_argument("--against", type=Path, help="another checkout of meshc to compare with")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--first-build", action="store_true", help="also start from an empty cache")
    arguments = parser.parse_args()

    checkouts = [HERE, *([arguments.against.resolve()] if arguments.against else [])]
    if not (checkouts[-1] / "codegen" / "meshc").is_dir():
        parser.error(f"{arguments.against} is not a checkout of meshc")

    with TemporaryDirectory() as name:
        scratch, first = Path(name), arguments.models[0]
        for checkout in checkouts:
            compile_seconds(checkout, first, scratch)  # Fills the cache.

        rows = [warm_row(each, checkouts, arguments.repeats, scratch) for each in arguments.models]
        if arguments.first_build:
            rows.append(cold_row(first, checkouts, scratch))
    print_table(rows)


if __name__ == "__main__":
    main()
