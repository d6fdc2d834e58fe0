"""The C++ tests and small programs, under sanitizers and for other compilers and processors.

Any report of a sanitizer makes the process end with a status other than 0 or 2.
"""

import shlex
from dataclasses import dataclass
from pathlib import Path

import ninja
import numpy as np
import pytest

from meshc.emitting import compile_to_cpp, compile_to_flatbuffer
from meshc.execution import Mode
from meshc.pipeline import Options
from meshc.tensor_files import read_tensors, write_tensors
from support.cmake import build
from support.convolution_shapes import CONVOLUTIONS, convolution
from support.models import assert_matches, make_model, reference
from support.programs import Executable, assert_refused, execute, succeed
from support.samples import echo_model, transformer_block
from support.sparse_products import PRODUCTS, product
from support.trials.trial import Trial

BLOCK = transformer_block()

ARM = "aarch64-linux-gnu"


@dataclass(frozen=True)
class Recipe:
    flags: str
    compiler: str | None = None
    is_debug: bool = False
    emulator: tuple[str, ...] = ()

    def settings(self):
        settings = {"CMAKE_CXX_FLAGS": self.flags}
        if self.compiler:
            settings["CMAKE_CXX_COMPILER"] = self.compiler
        if self.is_debug:
            settings |= {"CMAKE_BUILD_TYPE": "Debug", "CMAKE_CXX_FLAGS_DEBUG": "-g1"}
        if self.emulator:
            settings["CMAKE_SYSTEM_NAME"] = "Linux"
        return settings


def sanitized(sanitizers):
    recipe = Recipe(f"-fsanitize={sanitizers} -fno-sanitize-recover=all", is_debug=True)
    return pytest.param(recipe, id=sanitizers, marks=pytest.mark.sanitized)


def portable(name, compiler, flags, *emulator):
    recipe = Recipe(f"{flags} -Werror", compiler, emulator=emulator)
    return pytest.param(
        recipe, id=name, marks=[pytest.mark.portable, pytest.mark.xdist_group(name)]
    )


QEMU = ("qemu-aarch64", "-L", f"/usr/{ARM}")
X86_LEVELS = {"sse2": "x86-64", "avx2": "x86-64-v3", "avx512": "x86-64-v4"}

RECIPES = [
    sanitized("address,undefined"),
    sanitized("thread"),
    *(
        portable(f"{family}-{name}", compiler, f"-march={level}")
        for family, compiler in (("gcc", "g++"), ("clang", "clang++"))
        for name, level in X86_LEVELS.items()
    ),
    portable("gcc-aarch64", f"{ARM}-g++", "-march=armv8-a", *QEMU),
    portable("clang-aarch64", "clang++", f"--target={ARM} -march=armv8-a", *QEMU),
]


@pytest.fixture(scope="module", params=RECIPES)
def built(request, tmp_path_factory):
    """A folder with the commands `runtime_tests`, `meshc-run` and `model`."""
    recipe, scratch = request.param, tmp_path_factory.mktemp("build")
    compile_to_cpp(BLOCK.model, scratch / "emitted", Options(), build=False)

    settings = recipe.settings() | {
        "CMAKE_MAKE_PROGRAM": Path(ninja.BIN_DIR, "ninja"),
        "MODEL_DIR": scratch / "emitted",
    }
    flags = [f"-D{name}={value}" for name, value in settings.items()]
    folder = build(Path(__file__).parent, scratch / "build", "-GNinja", *flags)
    if not recipe.emulator:
        return folder

    for name in ("runtime_tests", "meshc-run", "model"):
        command = shlex.join([*recipe.emulator, str(folder / name)])
        (scratch / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (scratch / name).chmod(0o755)
    return scratch


def run_flatbuffer(built, folder, inputs, *flags):
    write_tensors(folder / "in", inputs)
    files = ["--inputs", "in", "--outputs", "out", "--stats", "stats.json", "--trace", "trace.json"]
    return execute(built / "meshc-run", "model.mfb", *files, "--threads", 3, *flags, cwd=folder)


def assert_runs_right(built, folder, model, inputs):
    compile_to_flatbuffer(model, folder, Options(), build=False)

    result = run_flatbuffer(built, folder, inputs)
    assert result.returncode == 0, result.stderr
    assert_matches(read_tensors(folder / "out"), reference(model, inputs))


def test_the_unit_tests(built):
    succeed(built / "runtime_tests")


@pytest.mark.parametrize("flags", [["--repeat", 2], ["--checked"]])
def test_an_emitted_program(built, flags):
    run = Executable(built / "model").run(BLOCK.inputs, "--threads", 3, *flags)

    assert_matches(run.outputs, reference(BLOCK.model, BLOCK.inputs))


def test_a_dry_run(built):
    succeed(built / "model", "--dry-run", "--threads", 3)


def test_every_element_type_and_an_error_on_a_core(built, tmp_path):
    echo = echo_model()
    assert_runs_right(built, tmp_path, echo.model, echo.inputs)

    outside = echo.inputs | {"ids": np.array([3, 0, 50])}
    assert_refused(run_flatbuffer(built, tmp_path, outside), "out of range")


@pytest.mark.parametrize("kind", PRODUCTS)
def test_products_that_skip_zeros(built, tmp_path, kind):
    nodes, x, w = product(kind)
    assert_runs_right(built, tmp_path, make_model(nodes, {"x": x}, ["y"], {"w": w}), {"x": x})


@pytest.mark.parametrize("kind", CONVOLUTIONS)
def test_convolutions_of_common_sizes(built, tmp_path, kind):
    assert_runs_right(built, tmp_path, *convolution(kind))


@pytest.mark.parametrize("seed", range(40))
def test_random_graphs_targets_and_options(built, tmp_path, seed):
    trial = Trial.of(seed)
    model, inputs = trial.case.model, trial.case.inputs
    trial.compile(lambda options: compile_to_flatbuffer(model, tmp_path, options, build=False))

    flags = [f"--{mode.name.lower()}" for mode in (Mode.CHECKED, Mode.LANES) if trial.mode & mode]
    result = run_flatbuffer(built, tmp_path, inputs, *flags)
    assert result.returncode == 0, result.stderr
    trial.check(read_tensors(tmp_path / "out"))
