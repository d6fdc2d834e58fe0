"""The rows of speed.py that time a decoder's step after 128 tokens, with its logits."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import peers
from decoder_peers import PROMPT_TOKENS, gguf_file, llama_bench, onnx_step
from harness import THREADS, print_table

import meshc

TOKENS_PER_ROUND = 16
LARGE_BATCH = 32
STEPS_OF_LARGE_BATCH = 4


def mean_ms(step: Callable[[], object], steps: int) -> float:
    start = time.perf_counter()
    for _ in range(steps):
        step()
    took = time.perf_counter() - start
    time.sleep(peers.SETTLE_SECONDS)
    return 1000 * took / steps


class Emulated:
    """One user starts afresh in each round. A large batch, whose prompts take long, goes on."""

    def __init__(self, repository: str, weights: str, batch: int, rounds: int) -> None:
        self.steps = TOKENS_PER_ROUND if batch == 1 else STEPS_OF_LARGE_BATCH
        self.decoder = meshc.compile_decoder(
            f"hf:{repository}/config.json",
            batch=batch,
            context=2 * PROMPT_TOKENS + rounds * self.steps * (batch > 1),
            weights=weights,
            threads=THREADS,
        )

    def __call__(self) -> float:
        batch = self.decoder.batch
        if batch == 1 or not any(self.decoder.lengths):
            self.decoder.prefill([range(PROMPT_TOKENS)] * batch)
        return mean_ms(partial(self.decoder.step, [1] * batch), self.steps)

    def weight_bytes(self) -> int:
        """What the products of a step read."""
        ops = self.decoder.stats["ops"]
        return sum(op["dram_weight_bytes"] for op in ops if op["op"] == "matmul")


def compare(repository: str, folder: Path, llama: str | None, rounds: int, read_peak: Path) -> None:
    """The peers' files are kept in `folder`."""
    ours = {
        f"meshc, {weights} weights": Emulated(repository, weights, 1, rounds)
        for weights in ("f32", "bf16", "bfp8")
    }
    ours[f"meshc, f32, batch {LARGE_BATCH}"] = Emulated(repository, "f32", LARGE_BATCH, rounds)

    onnx = peers.onnx_runtime(onnx_step(repository, folder), THREADS)
    others: dict[str, Callable[[], float]] = {
        "ONNX Runtime, f32": partial(mean_ms, onnx, TOKENS_PER_ROUND)
    }
    builds = set()

    def llama_ms(file: Path) -> float:
        result = llama_bench(str(llama), file, THREADS, TOKENS_PER_ROUND)
        builds.add(f"llama.cpp build {result['build_commit']}, with {result['backends']}")
        return float(result["avg_ns"]) / 1e6 / TOKENS_PER_ROUND

    for kind in ("F32", "Q8_0") if llama else ():
        others[f"llama.cpp, {kind}"] = partial(llama_ms, gguf_file(repository, kind, folder))

    times: dict[str, list[float]] = {name: [] for name in ours | others}
    bandwidth = 0.0
    for _ in range(rounds):
        for name, run in (ours | others).items():
            times[name].append(run())
        bandwidth = max(bandwidth, peers.read_peak_gb_per_s(read_peak, THREADS))

    f32_ms = min(next(iter(times.values())))
    print(f"\n{THREADS} threads read {bandwidth:.1f} GB/s", *builds, sep="; ")
    rows = []
    for name, own in times.items():
        read = ours[name].weight_bytes() / min(own) / 1e6 if name in ours else None
        rows.append(
            {
                "A step of " + repository.partition("/")[2]: name,
                "Best ms": f"{min(own):.1f}",
                "Median ms": f"{median(own):.1f}",
                "To meshc's f32": f"{min(own) / f32_ms:.2f}",
                "Of the bandwidth": f"{read / bandwidth:.0%}" if read else "",
            }
        )
    print_table(rows)
