"""Times emitted programs beside ONNX Runtime and OpenVINO, in alternating rounds of one run.

python benchmarks/speed.py build/models/* [--cold]
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median

import peers
from harness import Executable, Model, Run, largest_error, print_table, reference_outputs

THREADS = 2
REPEATS_PER_ROUND = 6
LEAST_SHARE_SHOWN = 0.005


@dataclass(frozen=True)
class Comparison:
    model: Model
    executable: Executable
    runs: list[Run]

    peer_ms: dict[str, list[float]]
    """The best time of each round."""

    one_thread_ms: float

    peak_gflops: float
    """The best of the same rounds, since a shared machine's peak moves too."""

    @property
    def best(self) -> Run:
        return min(self.runs, key=lambda run: run.best_ms)

    @property
    def ratio(self) -> float:
        return self.best.best_ms / min(map(min, self.peer_ms.values()))

    @property
    def median_ratio(self) -> float:
        """Less at the mercy of one lucky moment on a shared machine."""
        ours = median(run.best_ms for run in self.runs)
        return ours / min(map(median, self.peer_ms.values()))


def compare(model: Model, folder: Path, rounds: int, fma_peak: Path) -> Comparison:
    executable = model.compile(folder)
    others = {
        "ONNX Runtime": peers.onnx_runtime(model, THREADS),
        "OpenVINO": peers.openvino(model, THREADS),
    }

    runs, alone, peaks, peer_ms = [], [], [], defaultdict(list)
    for _ in range(rounds):
        for name, run in others.items():
            peer_ms[name].append(peers.best_ms(run, REPEATS_PER_ROUND))
        runs.append(executable.run("--threads", str(THREADS), "--repeat", str(REPEATS_PER_ROUND)))
        alone.append(executable.run("--threads", "1", "--repeat", "3").best_ms)
        peaks.append(peers.fma_peak_gflops(fma_peak, THREADS))
    return Comparison(model, executable, runs, peer_ms, min(alone), max(peaks))


def speed_row(result: Comparison, peak_gflops: float) -> dict[str, str]:
    best, model = result.best, result.model
    expected = reference_outputs(model.session(THREADS), model.inputs())
    return {
        "Model": model.name,
        "meshc ms": f"{best.best_ms:.1f}",
        **{f"{name} ms": f"{min(times):.1f}" for name, times in result.peer_ms.items()},
        "Ratio": f"{result.ratio:.2f}",
        "Ratio of medians": f"{result.median_ratio:.2f}",
        "Of FMA peak": f"{model.product_flops() / best.best_ms / 1e6 / peak_gflops:.0%}",
        "Gain of 2 threads": f"{result.one_thread_ms / best.best_ms:.2f}",
        "Error": f"{largest_error(best.outputs, expected):.0e}",
    }


def cost_row(result: Comparison) -> dict[str, str]:
    return {
        "Model": result.model.name,
        "Cores": str(result.best.statistics["cores_used"]),
        "Compile s": f"{result.executable.compile_seconds:.1f}",
        "Start ms": f"{min(start_ms(result.executable) for _ in range(3)):.0f}",
        "Weights MB": f"{result.model.weight_bytes() / 1e6:.0f}",
        "Peak MB": f"{max(run.peak_bytes for run in result.runs) / 1e6:.0f}",
        "ONNX Runtime MB": f"{peers.onnx_runtime_peak_bytes(result.model, THREADS) / 1e6:.0f}",
    }


def start_ms(executable: Executable) -> float:
    """All that a process takes beside its one run, in which the weights are paged in."""
    command = [*executable.command(), "--inputs", executable.folder / "inputs"]
    start = time.perf_counter()
    printed = subprocess.check_output(command, text=True)
    took = 1000 * (time.perf_counter() - start)
    return took - float(printed.rpartition(" ms on the host")[0].split()[-1])


def profile_row(result: Comparison) -> dict[str, str]:
    microseconds: Counter[str] = Counter()
    for op in result.best.statistics["ops"]:
        microseconds[op["op"]] += op["host_us"]
    shares = [(op, spent / microseconds.total()) for op, spent in microseconds.most_common()]
    shown = (f"{op} {share:.1%}" for op, share in shares if share >= LEAST_SHARE_SHOWN)
    return {"Model": result.model.name, "Host time by op": ", ".join(shown)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="folders from export_models.py")
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--cold", action="store_true", help="also time the first runtime build")
    arguments = parser.parse_args()
    models = [Model(folder) for folder in arguments.models]

    with tempfile.TemporaryDirectory() as scratch:
        if arguments.cold:
            os.environ |= {"MESHC_CACHE_DIR": str(Path(scratch, "cache")), "CCACHE_DISABLE": "1"}
        first = models[0].compile(Path(scratch, "model"))
        if arguments.cold:
            print(f"First compile, with the runtime's build: {first.compile_seconds:.0f} s")

        fma_peak = peers.build_fma_peak(Path(scratch))
        results = [
            compare(model, Path(scratch, model.name), arguments.rounds, fma_peak)
            for model in models
        ]
        peak_gflops = max(result.peak_gflops for result in results)
        print(f"FMA peak of {THREADS} threads: {peak_gflops:.0f} GFLOP/s")
        print_table([speed_row(result, peak_gflops) for result in results])
        print(f"\nGeometric mean of the ratios: {geometric_mean(r.ratio for r in results):.2f}")
        print_table(list(map(cost_row, results)))
        print_table(list(map(profile_row, results)))


if __name__ == "__main__":
    main()
