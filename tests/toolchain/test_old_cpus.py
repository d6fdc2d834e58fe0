"""The check for another CPU must not itself use an instruction that an old one lacks."""

import platform
import shutil

import pytest

from meshc.toolchain import find_compiler
from support.programs import REPOSITORY, assert_refused, execute, succeed

pytestmark = pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="needs qemu-user"
)


@pytest.mark.parametrize(("cpu", "lacking"), [("core2duo", "sse4.2"), ("Nehalem", "avx")])
def test_a_program_for_a_new_cpu_says_so_on_an_old_one(tmp_path, cpu, lacking):
    (tmp_path / "main.cpp").write_text("int main() {}\n")
    runtime = REPOSITORY / "runtime_cpp"
    flags = ["-std=c++20", "-O1", "-march=icelake-server", f"-I{runtime}"]
    sources = [runtime / "program" / "cpu_check.cpp", "main.cpp"]
    succeed(*find_compiler().command, *flags, *sources, "-o", "new", cwd=tmp_path)

    assert_refused(execute("qemu-x86_64", "-cpu", cpu, "new", cwd=tmp_path), f"it uses {lacking},")
