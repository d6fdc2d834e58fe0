"""Compiles and runs the models that export_models.py wrote, as a user would."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
from numpy.typing import NDArray

# Before anything imports ONNX Runtime, which would otherwise upload telemetry.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

THREADS = 2

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Run:
    statistics: dict[str, Any]
    outputs: Arrays
    peak_bytes: int

    @property
    def best_ms(self) -> float:
        return float(min(self.statistics["host_ms"]))


@dataclass(frozen=True)
class Executable:
    folder: Path
    compile_seconds: float

    def command(self) -> list[Path]:
        program = self.folder / "program"
        if (program / "model.mfb").exists():
            return [program / "meshc-run", program / "model.mfb"]
        return [program / "model"]

    def run(self, *flags: str) -> Run:
        outputs, statistics = self.folder / "outputs", self.folder / "statistics.json"
        command = [*self.command(), "--inputs", self.folder / "inputs"]
        command += ["--outputs", outputs, "--stats", statistics]
        peak_bytes = run_measuring_memory([*map(str, command), *flags])
        arrays = {unquote(file.stem): np.load(file) for file in outputs.glob("*.npy")}
        return Run(json.loads(statistics.read_text()), arrays, peak_bytes)


@dataclass(frozen=True)
class Model:
    """A folder with model.onnx and inputs.npz."""

    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def path(self) -> Path:
        return self.folder / "model.onnx"

    def inputs(self) -> Arrays:
        return dict(np.load(self.folder / "inputs.npz"))

    def weight_bytes(self) -> int:
        return sum(file.stat().st_size for file in self.folder.glob("model.onnx*"))

    def product_flops(self) -> int:
        """Of the matmuls and convolutions as the model spells them, without any padding."""
        from meshc.frontends import load_model
        from meshc.op_rules import rule_of

        program = load_model(self.path, dims={}, sample_inputs=self.inputs())
        return sum(op.flops() for op in program.ops() if rule_of(op).is_contraction)

    def compile(self, folder: Path, *options: str) -> Executable:
        (folder / "inputs").mkdir(parents=True, exist_ok=True)
        for name, array in self.inputs().items():
            np.save(folder / "inputs" / f"{quote(name, safe='')}.npy", array)

        command = [sys.executable, "-m", "meshc", "compile", str(self.path), *options]
        command += ["--inputs", str(folder / "inputs"), "-o", str(folder / "program")]
        start = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return Executable(folder, time.perf_counter() - start)

    def session(self, threads: int) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        return onnxruntime.InferenceSession(self.path, options, ["CPUExecutionProvider"])


def reference_outputs(session: Any, inputs: Arrays) -> Arrays:
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def largest_error(actual: Arrays, expected: Arrays) -> float:
    """The largest difference in any output, as a share of that output's largest magnitude."""
    errors = [
        np.abs(actual[name] - array).max() / np.abs(array).max() for name, array in expected.items()
    ]
    return float(np.max(errors))


def print_table(rows: list[dict[str, str]]) -> None:
    """In Markdown, ready for the manual."""
    print(f"\n| {' | '.join(rows[0])} |\n{'|---' * len(rows[0])}|")
    for row in rows:
        print(f"| {' | '.join(row.values())} |", flush=True)


def run_measuring_memory(command: list[str]) -> int:
    """Runs a command and gives its peak resident memory."""
    # A child's peak starts from its parent's size, so a small process in between does the waiting.
    waiter = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    peak = int(subprocess.check_output([sys.executable, "-S", "-c", waiter, *command]))
    return peak if sys.platform == "darwin" else peak * 1024
