"""What meshc is timed against: ONNX Runtime, OpenVINO, and the processor's own peaks."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness import Model, run_measuring_memory

HERE = Path(__file__).parent

# A peer's threads spin for a while after a run, and would take a processor from the next one.
SETTLE_SECONDS = 0.3


def onnx_runtime(model: Model, threads: int) -> Callable[[], object]:
    session, inputs = model.session(threads), model.inputs()
    return lambda: session.run(None, inputs)


def _openvino_core() -> Any:
    # Importing it would otherwise report to its makers.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    from openvino import Core

    return Core()


def has_bf16_products() -> bool:
    return "BF16" in _openvino_core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def openvino(model: Model, threads: int, precision: str = "f32") -> Callable[[], object]:
    """With static shapes and no copies."""
    core, inputs = _openvino_core(), model.inputs()
    graph = core.read_model(model.path)
    graph.reshape({name: list(array.shape) for name, array in inputs.items()})
    settings = {
        "INFERENCE_PRECISION_HINT": precision,
        "INFERENCE_NUM_THREADS": threads,
        "PERFORMANCE_HINT": "LATENCY",
    }
    request = core.compile_model(graph, "CPU", settings).create_infer_request()
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True)


def best_ms(run: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    time.sleep(SETTLE_SECONDS)
    return 1000 * min(times)


def onnx_runtime_peak_bytes(model: Model, threads: int) -> int:
    """Less what Python and NumPy take without it."""
    prelude = "import sys; sys.path.insert(0, sys.argv[1]); import peers;"
    work = f"peers.onnx_runtime(peers.Model(peers.Path(sys.argv[2])), {threads})()"
    with_it, without_it = (
        run_measuring_memory([sys.executable, "-c", script, str(HERE), str(model.folder)])
        for script in (prelude + work, prelude)
    )
    return with_it - without_it


def build_probe(name: str, folder: Path) -> Path:
    """Compiles fma_peak or read_peak."""
    program = folder / name
    command = [os.environ.get("CXX", "c++"), "-std=c++20", "-O3", "-march=native"]
    command += ["-ffp-contract=fast", f"-I{HERE.parent / 'runtime_cpp'}"]
    subprocess.run([*command, HERE / f"{name}.cpp", "-pthread", "-o", program], check=True)
    return program


def fma_peak_gflops(program: Path, threads: int) -> float:
    """Of so many processes at once."""
    processes = [subprocess.Popen(program, stdout=subprocess.PIPE) for _ in range(threads)]
    return sum(float(process.communicate()[0]) for process in processes)


def read_peak_gb_per_s(program: Path, threads: int) -> float:
    return float(subprocess.check_output([program, str(threads)]))
