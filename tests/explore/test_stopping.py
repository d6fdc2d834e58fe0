"""A sweep that is stopped, or that cannot write, loses no file and leaves no worker behind."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support.full_disk import no_room_for_more_than
from support.models import make_model, node, random_floats, save
from support.programs import assert_refused, execute

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds workers in /proc")


@pytest.fixture
def command(tmp_path):
    weights = {"w": random_floats(64, 64)}
    model = make_model([node("MatMul", ["x", "w"], "y")], {"x": ("f4", (64, 64))}, ["y"], weights)
    save(model, tmp_path / "m.onnx")
    (tmp_path / "s.html").write_text("earlier")
    yield [sys.executable, "-m", "meshc", "sweep", tmp_path / "m.onnx", "-o", tmp_path / "s.html"]

    assert (tmp_path / "s.html").read_text() == "earlier"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.onnx", "s.html"]


def wait_for(condition):
    deadline = time.monotonic() + 600
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stop", "status"),
    [
        (lambda sweep, _: os.killpg(sweep, signal.SIGINT), 130),
        (lambda sweep, _: os.kill(sweep, signal.SIGTERM), 143),
        (lambda sweep, _: os.killpg(sweep, signal.SIGHUP), 129),
        (lambda sweep, _: os.kill(sweep, signal.SIGKILL), -9),
        (lambda _, workers: os.kill(workers[0], signal.SIGKILL), 2),
    ],
    ids=["ctrl-c", "terminated", "hung up", "killed", "worker killed"],
)
def test_stopping_ends_every_worker(command, stop, status):
    rates = ",".join(map(str, range(1, 200)))
    with subprocess.Popen(
        [*command, "--jobs", "2", "--vary", f"chip.clock_ghz={rates}"],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: [
            signal.signal(x, signal.SIG_DFL) for x in (signal.SIGINT, signal.SIGHUP)
        ],
    ) as sweep:
        assert any(line.startswith("Sweeping") for line in sweep.stderr)
        children = Path(f"/proc/{sweep.pid}/task/{sweep.pid}/children").read_text()
        workers = list(map(int, children.split()))
        stop(sweep.pid, workers)
        errors = sweep.stderr.read()

    assert (sweep.returncode, len(workers)) == (status, 2) and "Traceback" not in errors
    wait_for(lambda: not any(map(is_running, workers)))


@pytest.mark.parametrize(("limit", "has_results"), [(8000, True), (100, False)])
def test_a_full_disk_is_an_error_and_not_a_point_that_does_not_fit(command, limit, has_results):
    with no_room_for_more_than(limit):
        result = execute(*command, "--vary", "level=0,1", "--vary", "chip.clock_ghz=1,2,3,4")

    assert_refused(result, "cannot write")
    assert ("at 8 points" in result.stdout) == has_results and "does not fit" not in result.stdout
