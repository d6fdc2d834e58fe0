"""Inputs that once crashed a parser, and checks that keep the harnesses working."""

import pytest

from fuzz import expressions, layouts, seeds
from meshc.toolchain import find_compiler
from support.programs import REPOSITORY, succeed


@pytest.mark.parametrize("text", [f"(0x{'f' * 5000},)", "f'{\"\u200b\"}'"], ids=["hex", "f-string"])
def test_an_expression_that_python_cannot_print_is_refused(text):
    assert not expressions.try_text(f"0{text}")


def test_the_seeds_of_expressions_reach_the_emitters():
    assert all(expressions.try_text(seed.decode()) for seed in seeds.expressions()[0])


def test_the_seeds_of_layouts_reach_the_checks():
    assert all(layouts.try_text(seed.decode()) for seed in seeds.layouts()[0])


@pytest.mark.parametrize("parser", ["npy", "weights", "flatbuffer"])
def test_a_cpp_harness_compiles(parser):
    flags = ("-std=c++20", "-fsyntax-only", "-Iruntime_cpp", "-Igenerated/cpp")

    succeed(*find_compiler().command, *flags, f"tests/fuzz/{parser}.cpp", cwd=REPOSITORY)
