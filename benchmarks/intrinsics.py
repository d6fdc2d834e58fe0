"""Runs transformers on the targets with matrix intrinsics, and prints errors and counters.

python benchmarks/intrinsics.py build/models/minilm build/models/vit
"""

import argparse
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx
from harness import Arrays, Model, largest_error, reference_outputs
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

import meshc

FORMATS = (
    ("mfma-mesh", "f32"),
    ("mfma-mesh", "f16"),
    ("wmma-mesh", "f16"),
    ("mfma-mesh", "bf16"),
    ("mfma-mesh", "f8"),
)
FORCED = (
    ("f16", "MFMA_F32_16x16x16_F16"),
    ("f16", "VMFMA_F32_16x16x32_F16"),
    ("f16", None),
    ("f8", "MFMA_F32_16x16x32_F8E4M3FNUZ"),
    ("f8", "VMFMA_F32_16x16x32_F8E4M3FNUZ"),
    ("f8", None),
)


class MatMul(OpRun):
    """Makes ONNX's own evaluator round both factors to f8, and nothing else."""

    def _run(self, *factors: Any) -> tuple[Any]:
        a, b = (each.clip(-240, 240).astype(ml_dtypes.float8_e4m3fnuz) for each in factors)
        return (a.astype("f4") @ b.astype("f4"),)


def run(model: Path | onnx.ModelProto, inputs: Arrays, **options: Any) -> tuple[Arrays, Any]:
    with meshc.compile(model, inputs=inputs, level=1, **options) as program:
        return program(inputs), program.stats


def relative_l2(actual: Arrays, expected: Arrays) -> float:
    norm = np.linalg.norm
    return max(float(norm(actual[name] - array) / norm(array)) for name, array in expected.items())


def first_layer(model: Model) -> onnx.ModelProto:
    """The model up to what the second layer's first projection reads."""
    proto = onnx.load(model.path)
    matmuls = [node for node in proto.graph.node if node.op_type == "MatMul"]
    layers = sum(node.op_type == "Softmax" for node in proto.graph.node)

    del proto.graph.output[:]
    name = matmuls[len(matmuls) // layers].input[0]
    proto.graph.output.append(onnx.helper.make_empty_tensor_value_info(name))
    return proto


def show_errors(model: Model) -> None:
    inputs = model.inputs()
    expected = reference_outputs(model.session(threads=1), inputs)

    def show(label: str, outputs: Arrays) -> None:
        errors = f"{largest_error(outputs, expected):.1e}, L2 {relative_l2(outputs, expected):.1e}"
        print(f"{model.name} {label}: largest error {errors}", flush=True)

    for target, dtype in FORMATS:
        show(f"on {target} in {dtype}", run(model.path, inputs, target=target, dtype=dtype)[0])

    evaluator = ReferenceEvaluator(onnx.load(model.path), new_ops=[MatMul])
    show("in NumPy with f8 factors", dict(zip(expected, evaluator.run(None, inputs), strict=True)))


def show_lanes(layer: onnx.ModelProto, inputs: Arrays) -> None:
    for target, dtype in FORMATS:
        (fast, counted), (lanes, lane_counted) = (
            run(layer, inputs, target=target, dtype=dtype, lanes=each) for each in (False, True)
        )
        same = [op["load"] for op in counted["ops"]] == [op["load"] for op in lane_counted["ops"]]
        print(
            f"one layer on {target} in {dtype}: lanes differ by L2 {relative_l2(lanes, fast):.1e}, "
            f"counters {'agree' if same else 'DIFFER'}",
            flush=True,
        )


def show_counters(layer: onnx.ModelProto, inputs: Arrays) -> None:
    for dtype, name in FORCED:
        _, counted = run(layer, inputs, target="mfma-mesh", dtype=dtype, intrinsics=name)
        reads = {
            kind: sum(op["local_reads"] for op in counted["ops"] if op["op"] == kind)
            for kind in ("matmul", "attention")
        }
        print(
            f"one layer in {dtype} on {name or 'the chosen intrinsics'}: local reads {reads}, "
            f"re-layout {counted['relayout_bytes']} bytes",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="lanes run a layer of the first")
    models = [Model(folder) for folder in parser.parse_args().models]

    layer = first_layer(models[0])
    show_lanes(layer, models[0].inputs())
    show_counters(layer, models[0].inputs())
    for model in models:
        show_errors(model)


if __name__ == "__main__":
    main()
