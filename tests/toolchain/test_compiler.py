import pytest

from meshc.errors import MeshcError
from meshc.toolchain import find_compiler, find_mpi
from meshc.toolchain.compiler import find_ccache


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a script that answers like a compiler on a PATH that holds nothing else."""
    folder = tmp_path / "my tools"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.delenv("CXX", raising=False)

    def install(name, script):
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
        return str(folder / name)

    return install


def test_no_compiler_is_refused_with_the_cure(install):
    with pytest.raises(MeshcError, match=r"no C\+\+ compiler.*apt install g\+\+.*--no-build"):
        find_compiler()


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo '#define __GNUC__ 9'", "is GCC 9, too old"),
        ("echo '#define __GNUC__ 4'; echo '#define __clang_major__ 10'", "is clang 10, too old"),
        ("echo 'cannot find cc1plus' >&2; exit 1", "does not work.*cc1plus"),
        ("true", "neither GCC nor clang"),
    ],
)
def test_an_unfit_compiler_is_refused(install, script, cause):
    install("c++", script)

    with pytest.raises(MeshcError, match=cause):
        find_compiler()


def test_an_old_compiler_gives_way_to_a_newer_one(install):
    install("c++", "echo '#define __GNUC__ 9'")
    clang = install("clang++", "echo '#define __GNUC__ 4'; echo '#define __clang_major__ 17'")

    assert find_compiler().command == (clang,)


def test_cxx_is_a_path_with_spaces_or_a_command(install, monkeypatch):
    install("c++", "echo '#define __GNUC__ 12'")
    chosen = install("g++-14", "echo '#define __GNUC__ 14'")

    monkeypatch.setenv("CXX", chosen)
    assert find_compiler().command == (chosen,)

    monkeypatch.setenv("CXX", "g++-14 -m64")
    assert find_compiler().command == (chosen, "-m64")


def test_ccache_is_used_only_if_it_works(install, tmp_path):
    install("c++", "echo '#define __GNUC__ 12'")
    assert find_ccache(find_compiler(), tmp_path) is None

    ccache = install("ccache", 'exec "$@"')
    assert find_ccache(find_compiler(), tmp_path) == ccache

    install("ccache", "echo 'Failed to create directory: Permission denied' >&2; exit 1")
    assert find_ccache(find_compiler(), tmp_path) is None


def test_an_mpi_may_lie_in_a_folder_with_spaces(install, tmp_path, monkeypatch):
    (home := tmp_path / "my tools" / "Ann's venv").joinpath("bin").mkdir(parents=True)
    install(f"{home.name}/bin/mpicxx", f'echo "c++ -I{home}/include -L{home}/lib -lmpi"')
    monkeypatch.setenv("MPI_HOME", str(home))

    mpi = find_mpi()

    assert mpi.compile_flags[0] == f"-isystem{home}/include"
    assert mpi.link_flags == (f"-L{home}/lib", "-lmpi")


def test_fast_math_is_refused(monkeypatch):
    monkeypatch.setenv("CXXFLAGS", "-Ofast")

    with pytest.raises(MeshcError, match="fast-math"):
        find_compiler()
