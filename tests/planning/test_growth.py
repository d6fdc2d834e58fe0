"""The work and the memory of compiling grow in proportion to a graph's width."""

import cProfile
import pstats

import numpy as np
import pytest

from meshc.frontends import load_model
from meshc.passes.tile.layouts.search import rounds
from meshc.passes.tile.layouts.search.elimination import Table, minimise
from meshc.passes.tile.memory.heap import Heap
from meshc.pipeline import Options, lower
from support.models import make_model, node


def calls(function, *arguments):
    with cProfile.Profile() as profile:
        function(*arguments)
    return pstats.Stats(profile).total_calls


def joined(op, count):
    inputs = {f"x{index}": ("f4", (4, 32)) for index in range(count)}
    attributes = {"axis": 0} if op == "Concat" else {}
    return make_model([node(op, list(inputs), "y", **attributes)], inputs, ["y"])


def split(count):
    parts = [f"part{index}" for index in range(count)]
    nodes = [node("Split", ["x"], parts, axis=0, num_outputs=count)]
    nodes += [node("Softmax", [part], f"{part}_weights") for part in parts]
    outputs = [f"{part}_weights" for part in parts]
    return make_model(nodes, {"x": ("f4", (32 * count, 1024))}, outputs)


@pytest.mark.parametrize("op", ["Concat", "Sum"])
def test_many_inputs_take_linear_work(op):
    def work(count):
        return calls(lower, joined(op, count), Options(level=1))

    assert work(400) < 8.5 * work(50)


def test_the_signature_names_every_input():
    program = load_model(joined("Sum", 5)).clone()
    assert list(program.inputs) == [f"x{index}" for index in range(5)]
    assert len(program.main.function_type.inputs) == 5


def test_a_crowded_l1_does_not_enlarge_every_ops_table(monkeypatch):
    by_round = []

    def counting(sizes, tables):
        by_round.append(np.array([table.costs.size for table in tables]))
        return minimise(sizes, tables)

    monkeypatch.setattr(rounds, "minimise", counting)
    lower(split(200), Options())
    assert len(by_round) > 1, "the first round should find L1 too small"
    # Only the ops whose crowd is small, or has a few large tensors, watch others.
    assert max(np.mean(sizes > by_round[0]) for sizes in by_round) < 1 / 4


def test_a_variable_with_many_neighbours_takes_linear_work():
    def work(count):
        tables = [Table((0, leaf), np.array([[1.0, 2], [3, 0]])) for leaf in range(1, count)]
        assert minimise([2] * count, tables) == [1] * count
        return calls(minimise, [2] * count, tables)

    assert work(1000) < 11 * work(100)


def test_the_heap_takes_the_lowest_place_that_fits():
    random, heap, taken = np.random.default_rng(0), Heap(), bytearray(4000)
    for key in range(2000):
        if random.random() < 0.5 and (live := list(heap)):
            start, end = heap[victim := live[random.integers(len(live))]]
            heap.free(victim)
            taken[start:end] = bytes(end - start)
        else:
            size = int(random.integers(6))
            start = taken.find(bytes(size))
            assert heap.allocate(key, size) == (start, start + size)
            taken[start : start + size] = b"\1" * size
        assert (heap.used, heap.extent) == (taken.count(1), taken.rfind(1) + 1)


def test_equal_layers_are_eliminated_once(monkeypatch):
    spread, sums = Table.spread_over, []
    monkeypatch.setattr(Table, "spread_over", lambda *given: sums.append(1) or spread(*given))
    costs = np.array([[1.0, 2], [3, 0]])

    assert minimise([2] * 200, [Table((at, at + 1), costs) for at in range(0, 200, 2)]) == [1] * 200
    assert len(sums) == 2
