"""Runs meshc and the executables that it builds, as a user would."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from click.testing import CliRunner

from meshc.api import load_lowered
from meshc.cli import main
from meshc.emitting import compile_to_cpp
from meshc.execution import Mode
from meshc.pipeline import Options
from meshc.tensor_files import read_tensors, write_tensors

REPOSITORY = Path(__file__).resolve().parents[2]

# The environment for mpiexec.
ON_LOOPBACK = os.environ | {"UCX_TLS": "self,sm", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}


def meshc(*arguments, env=None):
    """Runs the command in this process. An exception that it lets through fails the test."""
    return CliRunner().invoke(main, list(map(str, arguments)), env=env, catch_exceptions=False)


def execute(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)


def succeed(*command, **options):
    result = execute(*command, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def assert_refused(result, *phrases):
    """Takes the result of `meshc` or of `execute`."""
    status = result.returncode if hasattr(result, "returncode") else result.exit_code
    assert status == 2, result.stderr
    for phrase in phrases:
        assert str(phrase) in result.stderr
    assert "a fault in meshc" not in result.stderr


def snapshot(folder):
    """Everything below a folder, for telling later whether it has changed."""
    return {
        str(path.relative_to(folder)): path.read_bytes() if path.is_file() else None
        for path in folder.rglob("*")
    }


@dataclass(frozen=True)
class Run:
    outputs: dict
    stats: dict

    @classmethod
    def in_process(cls, program, inputs, mode=Mode.CHECKED):
        """Runs a lowered program without the seconds that compiling its C++ would take."""
        with load_lowered(program, "test", mode=mode) as compiled:
            return cls(compiled(inputs), compiled.stats)


@dataclass(frozen=True)
class Executable:
    path: Path

    @classmethod
    def compile(cls, model, folder, **options):
        """Takes seconds, so share the result between tests. `options` are pipeline.Options."""
        compile_to_cpp(model, folder, Options(**options))
        return cls(folder / "model")

    def run(self, inputs, *flags):
        with TemporaryDirectory() as scratch:
            write_tensors(Path(scratch, "in"), inputs)
            Path(scratch, "out").mkdir()

            files = ["--inputs", "in", "--outputs", "out", "--stats", "stats.json"]
            succeed(self.path, *files, *flags, cwd=scratch)

            stats = json.loads(Path(scratch, "stats.json").read_bytes())
            return Run(read_tensors(Path(scratch, "out")), stats)
