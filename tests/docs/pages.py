"""Reads the examples out of the manual, and runs its commands."""

import os
import re
import shlex
import sys
from pathlib import Path

from support.programs import REPOSITORY, execute, meshc

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").rglob("*.md"))]

_BLOCK = re.compile(
    r"^```(?P<language>\w*)\n(?P<fenced>(?s:.*?))^```|(?<=\n\n)(?P<indented>(?: {4}.*\n)+)",
    re.MULTILINE,
)


def blocks_of(page):
    """The language and text of each block of code. An indented one counts as shell."""
    for block in _BLOCK.finditer(page.read_text(encoding="utf-8")):
        if block["indented"]:
            yield "sh", block["indented"]
        else:
            yield block["language"], block["fenced"]


def run(command):
    """Gives the exit status and all that was printed. meshc runs in this process, to save time."""
    program, *arguments = shlex.split(command, comments=True)
    if program != "meshc":
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        result = execute("sh", "-c", command, env=os.environ | {"PATH": path})
        return result.returncode, result.stdout + result.stderr

    if arguments[-2:-1] == [">"]:
        result = meshc(*arguments[:-2])
        Path(arguments[-1]).write_text(result.stdout, encoding="utf-8")
    else:
        result = meshc(*arguments)
    return result.exit_code, result.output
