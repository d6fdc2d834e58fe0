"""The built-in model, which examples/train_digits.py trains, and a checked run of it."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from onnx.reference import ReferenceEvaluator

from meshc.emitting import compile_to_cpp
from meshc.errors import MeshcError
from meshc.ir.arrays import Array
from meshc.pipeline import Options
from meshc.tensor_files import read_tensors, write_tensors
from meshc.toolchain import BuildProgress
from meshc.writing import scratch_folder
from meshc_dialects import meshc as ops

MODEL = Path(__file__).with_name("digits.onnx")
HELD_OUT = Path(__file__).with_name("held_out.npz")
TOLERANCE = 1e-4


@dataclass(frozen=True)
class Outcome:
    images: int
    correct: int
    difference: float
    chip: ops.Chip
    statistics: dict[str, Any]


def run_demo(folder: Path, progress: BuildProgress) -> Outcome:
    """Compiles the model into a folder, and runs its executable on the held-out images."""
    held_out = read_tensors(HELD_OUT)
    inputs = {"pixels": held_out["pixels"].astype(np.float32)}

    program = compile_to_cpp(MODEL, folder, Options(sample_inputs=inputs), progress=progress)
    outputs, statistics = _run(folder.absolute() / "model", inputs)

    (expected,) = ReferenceEvaluator(str(MODEL)).run(None, inputs)
    probabilities = outputs["probabilities"]
    return Outcome(
        images=len(probabilities),
        correct=int((probabilities.argmax(axis=1) == held_out["labels"]).sum()),
        difference=float(np.abs(probabilities - expected).max()),
        chip=program.chip,
        statistics=statistics,
    )


def _run(executable: Path, inputs: dict[str, Array]) -> tuple[dict[str, Array], dict[str, Any]]:
    with scratch_folder("the images") as scratch:
        write_tensors(Path(scratch, "in"), inputs)

        command = [str(executable), "--inputs", "in", "--outputs", "out", "--stats", "stats.json"]
        run = subprocess.run(command, cwd=scratch, capture_output=True, text=True)
        if run.returncode != 0:
            raise MeshcError(f"{executable} ended with status {run.returncode}\n{run.stderr}")

        statistics = json.loads(Path(scratch, "stats.json").read_bytes())
        return read_tensors(Path(scratch, "out")), statistics
