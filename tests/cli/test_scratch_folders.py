"""The temporary folder of a killed process goes with the next one that is made."""

import os
import subprocess
import sys

from meshc.writing import scratch_folder

HOLDER = """
from meshc.writing import scratch_folder

with scratch_folder("the weights") as folder:
    (folder / "weights.bin").write_text("weights")
    print(folder, flush=True)
    input()
"""


def test_only_a_folder_whose_maker_is_dead_is_removed(tmp_path, monkeypatch):
    def left_after_another():
        with scratch_folder("others"):
            pass
        return set(map(str, tmp_path.iterdir())) - {str(own)}

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (own := tmp_path / "meshc-notes").mkdir()
    (own / "notes.txt").write_text("mine")

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", HOLDER], env=environment, **pipes) as holder:
        folder = holder.stdout.readline().strip()
        assert left_after_another() == {folder}
        holder.kill()

    assert left_after_another() == set()
    assert (own / "notes.txt").read_text() == "mine"
