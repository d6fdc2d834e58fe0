"""Times meshc beside other runtimes, in alternating rounds of one run.

    python benchmarks/speed.py build/models/* [--decoder OWNER/REPO] [--against CHECKOUT]

Each folder is one that export_models.py wrote.
"""

import argparse
import shutil
import subprocess
import tempfile
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median

import compile_time
import decoding_speed
import peers
from harness import THREADS, Executable, Model, Run, largest_error, print_table, reference_outputs

NARROW = {"bf16": ("--dtype", "bf16"), "bfp8 at HiFi2": ("--dtype", "bfp8", "--fidelity", "hifi2")}
OPENVINO_IN_BF16 = "OpenVINO in bf16"
REPEATS_PER_ROUND = 6
LEAST_SHARE_SHOWN = 0.005


@dataclass(frozen=True)
class Comparison:
    model: Model
    executable: Executable
    runs: list[Run]

    peer_ms: dict[str, list[float]]
    """The best time of each round."""

    narrow_ms: dict[str, float]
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


def compare(model: Model, folder: Path, rounds: int, fma_peak: Path, formats: bool) -> Comparison:
    executable = model.compile(folder)
    narrow = {name: model.compile(folder / name, *NARROW[name]) for name in NARROW if formats}
    others = {
        "ONNX Runtime": peers.onnx_runtime(model, THREADS),
        "OpenVINO": peers.openvino(model, THREADS),
    }

    in_bf16 = formats and peers.has_bf16_products() and peers.openvino(model, THREADS, "bf16")
    timed = "--threads", str(THREADS), "--repeat", str(REPEATS_PER_ROUND)

    runs, peaks, peer_ms, narrow_ms = [], [], defaultdict(list), defaultdict(list)
    for _ in range(rounds):
        for name, run in others.items():
            peer_ms[name].append(peers.best_ms(run, REPEATS_PER_ROUND))
        runs.append(executable.run(*timed))
        for name, variant in narrow.items():
            narrow_ms[name].append(variant.run(*timed).best_ms)
        if in_bf16:
            narrow_ms[OPENVINO_IN_BF16].append(peers.best_ms(in_bf16, REPEATS_PER_ROUND))
        peaks.append(peers.fma_peak_gflops(fma_peak, THREADS))

    alone = executable.run("--threads", "1", "--repeat", "3").best_ms
    best_narrow = {name: min(times) for name, times in narrow_ms.items()}
    return Comparison(model, executable, runs, peer_ms, best_narrow, alone, max(peaks))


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


def format_row(result: Comparison) -> dict[str, str]:
    times = result.narrow_ms
    row = {f"{name} to f32": f"{times[name] / result.best.best_ms:.2f}" for name in NARROW}
    if OPENVINO_IN_BF16 in times:
        row[f"bf16 to {OPENVINO_IN_BF16}"] = f"{times['bf16'] / times[OPENVINO_IN_BF16]:.2f}"
    return {"Model": result.model.name} | row


def cost_row(result: Comparison) -> dict[str, str]:
    return {
        "Model": result.model.name,
        "Cores": str(result.best.statistics["cores_used"]),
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


def compare_all(models: list[Model], rounds: int, formats: bool, scratch: Path) -> None:
    fma_peak = peers.build_probe("fma_peak", scratch)
    results = [compare(each, scratch / each.name, rounds, fma_peak, formats) for each in models]
    peak_gflops = max(result.peak_gflops for result in results)

    print(f"FMA peak of {THREADS} threads: {peak_gflops:.0f} GFLOP/s")
    print_table([speed_row(result, peak_gflops) for result in results])
    print(f"\nGeometric mean of the ratios: {geometric_mean(r.ratio for r in results):.2f}")
    for row in (format_row, cost_row, profile_row) if formats else (cost_row, profile_row):
        print_table(list(map(row, results)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", nargs="*", type=Path, help="folders from export_models.py")
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--f32-only", action="store_true", help="leave out bf16 and bfp8")
    parser.add_argument("--decoder", metavar="OWNER/REPO", help="also time a Llama-style decoder")
    parser.add_argument("--peer-files", type=Path, default=Path("build/peers"), metavar="DIR")
    parser.add_argument("--llama-bench", default=shutil.which("llama-bench"), metavar="PROGRAM")
    parser.add_argument("--against", type=Path, help="also time compiles beside this checkout's")
    parser.add_argument("--first-build", action="store_true", help="and from an empty cache")
    arguments = parser.parse_args()
    models = [Model(folder.resolve()) for folder in arguments.models]
    if not models and not arguments.decoder:
        parser.error("give folders from export_models.py, or --decoder")
    if arguments.against and not (arguments.against / "codegen" / "meshc").is_dir():
        parser.error(f"{arguments.against} is not a checkout of meshc")

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        if models:
            compare_all(models, arguments.rounds, not arguments.f32_only, scratch)
        if arguments.decoder:
            decoding_speed.compare(
                arguments.decoder,
                arguments.peer_files / arguments.decoder,
                arguments.llama_bench,
                arguments.rounds,
                peers.build_probe("read_peak", scratch),
            )
        if models and (arguments.against or arguments.first_build):
            compile_time.compare(models, arguments.against, arguments.first_build, scratch)


if __name__ == "__main__":
    main()
