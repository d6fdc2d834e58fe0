"""Seeded random graphs keep their values, and their IR is stable between any two passes."""

import pytest

from meshc.ir.program import Program
from meshc.ir.text import parse_program, print_program
from meshc.passes.graph import GRAPH_PASSES, Cse, Dce
from support.random_graphs import RandomGraph, assert_same_outputs, outputs


@pytest.mark.parametrize("seed", range(150))
def test_values_and_names_survive_the_passes(seed):
    graph = RandomGraph(seed)
    expected = outputs(graph.program, graph.arrays)

    for step in GRAPH_PASSES:
        step.run(graph.program)

    graph.program.verify()
    assert_same_outputs(outputs(graph.program, graph.arrays), expected)
    assert all(op.node.startswith("node") for op in graph.program.ops())


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1000, 1015))
def test_cleaning_up_and_printing_between_any_two_passes_changes_nothing(seed):
    graph = RandomGraph(seed)
    program, expected = graph.program, outputs(graph.program, graph.arrays)

    for step in GRAPH_PASSES:
        step.run(program)
        Cse().run(program)
        Dce().run(program)

        text = print_program(program)
        program = Program(parse_program(text).module, program.store)
        assert print_program(program) == text
        assert_same_outputs(outputs(program, graph.arrays), expected)
