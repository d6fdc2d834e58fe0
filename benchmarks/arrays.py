"""Prints the NPU arrays' estimates beside measured matmuls, and runs whole models on them.

python benchmarks/arrays.py build/models/minilm build/models/resnet50
"""

import argparse
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from harness import Arrays, Model, reference_outputs
from onnx import TensorProto, helper

import meshc
from meshc.api import load
from meshc.pipeline import Options
from meshc.targets import target_file

TARGETS = ("n150", "npu1", "npu4")
ROUNDS = 10
REPEATS_ON_ONE_CORE = 100


@dataclass(frozen=True)
class Row:
    """Medians of the last 10 runs in the `gh-pages` branch of nod-ai/iree-amd-aie (1ba11348).

    Times are in microseconds, with generated core code and with a hand-written kernel.
    """

    target: str
    sizes: tuple[int, int, int]
    pipeline: str
    generated: int | None
    hand_written: int
    is_one_core: bool = False


ROWS = (
    Row("npu1", (512, 512, 512), "compute only, 100 times", 200468, 92645, is_one_core=True),
    Row("npu1", (512, 512, 4096), "pack-peel", 1807, 1524),
    Row("npu1", (4096, 512, 512), "pack-peel", 1835, 1653),
    Row("npu1", (512, 4096, 512), "pack-peel", 2451, 1820),
    Row("npu1", (512, 4096, 512), "4-level", 1218, 1074),
    Row("npu4", (512, 512, 512), "compute only, 100 times", None, 31114, is_one_core=True),
    Row("npu4", (512, 4096, 512), "pack-peel", None, 864),
    Row("npu4", (512, 4096, 512), "4-level", None, 836),
    Row("npu4", (1024, 16384, 512), "4-level, pre-packed, truncated", None, 1001),
)


def launch_of(row: Row, folder: Path) -> dict[str, Any]:
    """npu1 was measured on bf16 and npu4 on i8, with results of 32 bits."""
    m, n, k = row.sizes
    op, element = (
        ("MatMul", TensorProto.FLOAT)
        if row.target == "npu1"
        else ("MatMulInteger", TensorProto.INT8)
    )
    operands = [
        helper.make_tensor_value_info(name, element, shape)
        for name, shape in (("a", (m, k)), ("b", (k, n)))
    ]
    nodes, results = (
        [helper.make_node(op, ["a", "b"], ["c"])],
        [helper.make_empty_tensor_value_info("c")],
    )
    model = helper.make_model(helper.make_graph(nodes, "matmul", operands, results))

    target = target_file(row.target)
    if row.is_one_core:
        text = (
            target.read_text().replace("grid: 4x4", "grid: 1x1").replace("grid: 4x8", "grid: 1x1")
        )
        (target := folder / "one_core.yaml").write_text(text)

    with load(model, Options(target=target), dry_run=True) as program:
        program()
        return next(op for op in program.stats["ops"] if op["runs_on"] == "array")


def print_estimates(folder: Path) -> None:
    print(
        "| Target, cores | M, N, K | Measured with | Generated | Hand-written | Estimate | Ratio |"
    )
    print("|---|---|---|---|---|---|---|")
    for row in ROWS:
        launch = launch_of(row, folder)
        ns = (
            REPEATS_ON_ONE_CORE * launch["parts_ns"]["compute"]
            if row.is_one_core
            else launch["device_ns"]
        )
        generated = f"{row.generated:,}" if row.generated else ""
        print(
            f"| {row.target}, {launch['cores_used']} | {', '.join(map(str, row.sizes))} "
            f"| {row.pipeline} | {generated} | {row.hand_written:,} "
            f"| {ns / 1000:,.0f} | {ns / 1000 / row.hand_written:.2f} |"
        )


def relative_error(actual: Arrays, expected: Arrays) -> float:
    return max(
        float(np.linalg.norm(actual[name] - array) / np.linalg.norm(array))
        for name, array in expected.items()
    )


def print_models(models: list[Model]) -> None:
    print("\n| Model | Target | Relative L2 error | Host time | Against n150 | Launches, designs |")
    print("|---|---|---|---|---|---|")
    for model in models:
        inputs = model.inputs()
        expected = reference_outputs(model.session(1), inputs)
        times = {}

        for target in TARGETS:
            with meshc.compile(
                model.path, target=target, dtype="bf16", inputs=inputs, threads=2
            ) as program:
                rounds = [(program(inputs), program.stats) for _ in range(ROUNDS)]

            outputs, statistics = rounds[-1]
            times[target] = min(statistics["host_ms"][0] for _, statistics in rounds)
            designs = [op["design"] for op in statistics["ops"] if "design" in op]
            print(
                f"| {model.name} | {target} | {relative_error(outputs, expected):.2%} "
                f"| {times[target]:.0f} ms | {times[target] / times['n150']:.1f} "
                f"| {f'{len(designs)}, {len(set(designs))}' if designs else ''} |"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="folders that export_models.py wrote")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        print_estimates(Path(folder))
    if arguments.models:
        print_models([Model(folder) for folder in arguments.models])


if __name__ == "__main__":
    main()
