"""Runs a build tool, and turns its failure into a message."""

import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from meshc.errors import MeshcError

_LINES_SHOWN = 30


class ToolError(MeshcError):
    """A tool's failure, with its output, for callers that know better whose fault it is."""

    def __init__(self, purpose: str, tool: str, lines: list[str]) -> None:
        self.output = "\n".join(lines)
        self.excerpt = _excerpt(lines)
        super().__init__(
            f"could not {purpose}. Check CXX, CXXFLAGS and the free space on the disk. "
            f"{tool} said:\n{self.excerpt}"
        )


def run_tool(
    command: Sequence[str | Path],
    *,
    purpose: str,
    folder: Path,
    environment: Mapping[str, str] | None = None,
    on_line: Callable[[str], None] = lambda line: None,
) -> None:
    """Runs a build tool. `purpose` completes the sentence "could not ..."."""
    with tool_running(
        command, purpose=purpose, folder=folder, environment=environment, on_line=on_line
    ):
        pass


@contextmanager
def tool_running(
    command: Sequence[str | Path],
    *,
    purpose: str,
    folder: Path,
    environment: Mapping[str, str] | None = None,
    on_line: Callable[[str], None] = lambda line: None,
) -> Iterator[None]:
    """Runs a build tool beside a block, and waits for it at the block's end."""
    output = []
    with subprocess.Popen(
        command,
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:
        try:
            yield
            for line in process.stdout or ():
                output.append(line.rstrip())
                on_line(line)
        except BaseException:
            process.terminate()
            process.wait()
            raise

    if process.returncode != 0:
        raise ToolError(purpose, Path(command[0]).name, output)


def _excerpt(output: list[str]) -> str:
    """The lines around the first error, which is the one that explains the rest."""
    errors = [
        number
        for number, line in enumerate(output)
        if "error:" in line or line.startswith("CMake Error")
    ]
    start = max(0, errors[0] - 3 if errors else len(output) - _LINES_SHOWN)
    return "\n".join(f"  {line[:300]}" for line in output[start : start + _LINES_SHOWN])
