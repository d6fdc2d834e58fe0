"""The tutorial works from top to bottom in an empty folder, and prints what it shows."""

import re

from docs.pages import blocks_of, run
from support.programs import REPOSITORY


def without_figures(line):
    """Times differ from run to run, and the last digits of errors from CPU to CPU."""
    return " ".join(re.sub(r"(?<![\w.])\d[\d,.]*(e[-+]\d+)?", "#", line).split())


def test_the_tutorial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}

    for language, text in blocks_of(REPOSITORY / "docs" / "guide" / "tutorial.md"):
        if language == "python":
            exec(text, names)
            continue

        assert language == "console"
        for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
            command, *shown = step.splitlines()
            status, printed = run(command)

            assert status == (2 if "error:" in step else 0), printed
            lines = set(map(without_figures, printed.splitlines()))
            assert set(map(without_figures, shown)) <= lines, f"{command}\n{printed}"

    assert (tmp_path / "report.html").is_file()
    assert "program" in names
