"""Mesh programs as executables: emitted C++ and meshc-run, in one process and under mpiexec."""

import json
import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from meshc.emitting import compile_to_cpp, compile_to_flatbuffer
from meshc.errors import MeshcError
from meshc.pipeline import Options
from meshc.tensor_files import read_tensors, write_tensors
from meshc.toolchain import BuildProgress, RuntimeSources, find_compiler, find_mpi, runtime_library
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import ChipGroups, ReduceKind
from support import meshes
from support.meshes import join, program_of, split
from support.programs import ON_LOOPBACK, REPOSITORY, assert_refused, execute, succeed

ROWS, COLUMNS, BOTH = (ChipGroups(mesh=(2, 4), axes=axes) for axes in ((1,), (0,), (0, 1)))
OPTIONS = Options(target="galaxy", mesh="2x4@3,0")

RNG = np.random.default_rng(0)
INPUTS = {"x": RNG.standard_normal((80, 280), np.float32), "at": np.arange(8)}
WEIGHT = RNG.standard_normal((280, 48), np.float32)

# A hang is a failure. Nothing here comes near this many seconds.
PATIENCE = 120


def every_collective(builder, x, at, kind=ReduceKind.Sum):
    emit = builder.emit
    weight = split(builder, builder.constant(WEIGHT), ROWS, (0,))
    value = emit(ops.MatmulOp(split(builder, x, BOTH, (0, 1)), weight))
    total = emit(ops.AllReduceOp(value, kind=kind, groups=BOTH, node="total"))
    value = emit(ops.AllToAllOp(value, split_axis=0, concat_axis=1, groups=ROWS))
    value = emit(ops.CollectivePermuteOp(value, sources=(0, 7, 2), targets=(7, 1, 0), groups=BOTH))
    value = emit(ops.CollectiveBroadcastOp(value, source=0, groups=COLUMNS))
    joined = join(builder, value, BOTH, (1, 0))
    picked = emit(ops.GatherOp(total, split(builder, at, BOTH, (0, 0)), axis=0, node="pick"))
    return {
        "total": total,
        "moved": emit(ops.NegOp(joined)),
        "picked": join(builder, picked, BOTH, (0, 0)),
    }


def expected_outputs():
    shards = [piece for band in np.split(INPUTS["x"], 2) for piece in np.split(band, 4, 1)]
    products = list(map(np.matmul, shards, np.split(WEIGHT, 4) * 2))
    moved = meshes.all_to_all(products[:4], 0, 1) + meshes.all_to_all(products[4:], 0, 1)
    first_row = np.concatenate(meshes.collective_permute(moved, (0, 7, 2), (7, 1, 0))[:4])
    total = sum(products)
    return {"total": total, "moved": -np.tile(first_row, 2), "picked": total[:8]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mesh")
    write_tensors(folder / "in", INPUTS)
    compile_to_cpp(program_of(every_collective, **INPUTS), folder / "cpp", OPTIONS, mpi=True)
    compile_to_flatbuffer(program_of(every_collective, **INPUTS), folder / "mfb", OPTIONS, mpi=True)
    return folder


def mpiexec(*command):
    return [find_mpi().launcher, *map(str, command)]


def run(folder, *command):
    """The bits of the outputs, and the statistics with the trace but without host times."""
    files = ["--inputs", "in", "--outputs", "out", "--stats", "stats.json"]
    files += ["--trace", "trace.json"]
    (folder / "out").mkdir(exist_ok=True)
    for stale in (folder / "out").iterdir():
        stale.unlink()
    succeed(*command, *files, cwd=folder, env=ON_LOOPBACK, timeout=PATIENCE)

    stats = json.loads((folder / "stats.json").read_bytes()) | {"host_ms": [], "mode": ""}
    stats["ops"] = [op | {"host_us": 0} for op in stats["ops"]]
    stats["trace"] = (folder / "trace.json").read_bytes()
    return {name: np.array(array) for name, array in read_tensors(folder / "out").items()}, stats


@pytest.fixture(scope="module")
def on_threads(folder):
    return run(folder, "cpp/model")


def test_the_emitted_program_matches_numpy(on_threads):
    for name, expected in expected_outputs().items():
        np.testing.assert_allclose(on_threads[0][name], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("processes", "command"),
    [
        (2, ["cpp/model", "--threads", 2]),
        (3, ["cpp/model", "--checked"]),
        (4, ["cpp/model", "--repeat", 2]),
        (2, ["mfb/meshc-run", "mfb/model.mfb"]),
    ],
)
def test_processes_give_the_bits_and_counters_of_threads(folder, on_threads, processes, command):
    outputs, stats = run(folder, *mpiexec("-n", processes, *command))

    assert {name: array.tobytes() for name, array in outputs.items()} == {
        name: array.tobytes() for name, array in on_threads[0].items()
    }
    assert stats == on_threads[1]


@pytest.mark.skipif(sys.platform != "linux", reason="needs ru_maxrss in KiB")
def test_each_process_holds_only_its_own_chips(folder):
    def body(builder):
        number = builder.emit(ops.ChipIndexOp(groups=BOTH))
        large = builder.broadcast(number, (2048, 4096))
        return {"y": builder.emit(ops.TopKOp(large, k=1))}

    def peak_mib(processes):
        report = (
            "import os, resource, sys; os.spawnv(os.P_WAIT, sys.argv[1], sys.argv[1:]); "
            "os.write(1, b'%d ' % (resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10))"
        )
        model = ["mfb/meshc-run", "large/model.mfb", "--stats", "large.json"]
        command = mpiexec("-n", processes, sys.executable, "-c", report, *model)
        printed = succeed(*command, cwd=folder, env=ON_LOOPBACK, timeout=PATIENCE).stdout
        return max(map(int, printed.split()))

    # Each chip holds 32 MiB, so a process with two of them holds 192 MiB less than one with eight.
    compile_to_flatbuffer(program_of(body), folder / "large", OPTIONS, build=False)
    assert peak_mib(4) < peak_mib(1) - 150


def fail(folder, *command):
    return execute(*mpiexec(*command), cwd=folder, env=ON_LOOPBACK, timeout=PATIENCE)


def test_more_processes_than_chips_are_refused(folder):
    result = fail(folder, "-n", 9, "cpp/model", "--inputs", "in")
    assert_refused(result, "9 processes cannot share the program's 8 chips")


def test_an_error_in_one_process_ends_all(folder):
    write_tensors(folder / "bad", INPUTS | {"at": np.array([0, 1, 2, 3, 4, 5, 99, 7])})
    result = fail(folder, "-n", 2, "cpp/model", "--inputs", "bad")
    assert_refused(result, "pick (gather): chip (4, 2)")


@pytest.mark.skipif(sys.platform != "linux", reason="needs FIONREAD at a pipe's writing end")
def test_the_job_ends_only_once_its_error_is_read(folder, tmp_path):
    os.mkfifo(pipe := tmp_path / "errors")
    model = ["sh", "-c", 'exec "$@" 2> "$0"', pipe, "cpp/model", "--inputs", "absent"]

    with (
        pipe.open("r+b", buffering=0) as errors,
        subprocess.Popen(mpiexec("-n", 2, *model), cwd=folder, env=ON_LOOPBACK) as job,
    ):
        assert select.select([errors], [], [], PATIENCE)[0]
        with pytest.raises(subprocess.TimeoutExpired):
            job.wait(timeout=0.5)

        assert b"absent" in errors.read(1 << 16)
        assert job.wait(timeout=PATIENCE) == 2


def test_a_mismatched_collective_names_the_op_and_the_chips(folder):
    other = program_of(lambda *values: every_collective(*values, ReduceKind.Max), **INPUTS)
    compile_to_flatbuffer(other, folder / "other", OPTIONS, build=False)

    first, second = (
        ["mfb/meshc-run", f"{n}/model.mfb", "--inputs", "in"] for n in ("mfb", "other")
    )
    result = fail(folder, "-n", 1, *first, ":", "-n", 1, *second)
    assert_refused(result, "total (reduce_scatter)", "out of step", "chips (4, 0) to (4, 3)")


@pytest.mark.skipif(sys.platform != "linux", reason="finds the processes in /proc")
@pytest.mark.parametrize(
    ("victim", "blow", "phrase"),
    [
        ("worker", signal.SIGKILL, "has died"),
        ("watchdog", signal.SIGKILL, "has died"),
        ("worker", signal.SIGSTOP, "has not answered for 3 s"),
    ],
)
def test_a_lost_process_names_the_op_and_its_chips(folder, tmp_path, victim, blow, phrase):
    timeout = 3 if blow == signal.SIGSTOP else PATIENCE
    model = ["cpp/model", "--inputs", "in", "--repeat", 10**7, "--timeout", timeout]
    noting_its_id = ["sh", "-c", 'echo $$ > "$0"; exec "$@"', tmp_path / "pid"]
    command = mpiexec("-n", 1, *model, ":", "-n", 1, *noting_its_id, *model)

    job = subprocess.Popen(command, cwd=folder, env=ON_LOOPBACK, stderr=subprocess.PIPE, text=True)
    try:
        os.kill(processes_at_work(tmp_path / "pid")[victim], blow)
        _, message = job.communicate(timeout=PATIENCE)
    finally:
        job.terminate()

    assert job.returncode != 0
    assert phrase in message
    (line, *_) = [line for line in message.splitlines() if phrase in line]
    assert "process 1 with chips (4, 0) to (4, 3)" in line
    assert any(f"({op})" in line for op in ops.OPS)


def processes_at_work(pid_file):
    """Waits until the process has mapped its weights and then computed for a moment."""
    deadline, began = time.monotonic() + PATIENCE, None
    while time.monotonic() < deadline:
        time.sleep(0.02)
        if not (pid_file.exists() and (watchdog := pid_file.read_text().strip())):
            continue
        worker = Path(f"/proc/{watchdog}/task/{watchdog}/children").read_text().strip()
        if worker and "weights.bin" in Path(f"/proc/{worker}/maps").read_text():
            ticks = int(Path(f"/proc/{worker}/stat").read_text().split()[13])
            began = ticks if began is None else began
            if ticks > began + 5:
                return {"watchdog": int(watchdog), "worker": int(worker)}
    raise TimeoutError


def test_a_missing_mpi_is_refused_with_its_cure(monkeypatch, tmp_path):
    monkeypatch.setenv("MPI_HOME", str(tmp_path))
    with pytest.raises(MeshcError, match=r"pip install 'meshc\[mpi\]'"):
        find_mpi()


def test_the_cpp_example_checks_every_chip(tmp_path):
    sources, compiler = RuntimeSources.installed(), find_compiler()
    runtime = runtime_library(sources, compiler, BuildProgress())
    succeed(
        *(*compiler.command, "-std=c++20", "-Wall", "-Wextra", "-pthread", *compiler.compile_flags),
        *(*runtime.options, "-Iruntime_cpp", "-Igenerated/cpp", "examples/mesh/all_gather.cpp"),
        *(runtime.archive, *compiler.link_flags, "-o", tmp_path / "example"),
        cwd=REPOSITORY,
    )

    in_python = succeed(sys.executable, REPOSITORY / "examples/mesh/all_gather.py").stdout
    assert succeed(tmp_path / "example").stdout == in_python
    assert in_python.count("has all of it") == 8
