"""However each op of a random graph is split, the values stay those of the whole graph."""

from math import prod

import numpy as np
import pytest

from meshc.api import load_lowered
from meshc.execution import Mode
from meshc.ir.views import View
from meshc.op_rules.view_loops import loops_of, with_shorter_loop
from meshc.passes.mesh.partition import search
from meshc.pipeline import Options, lower
from meshc_dialects import meshc as ops
from meshc_dialects.support import ElementType, TensorType
from support.random_graphs import RandomGraph, assert_same_outputs, outputs, shape_of

SHAPES = ["2", "3", "4", "8", "2x2", "2x4", "4x2", "3x2"]


class MeshGraph(RandomGraph):
    """Adds the ops that have rules of their own for splitting."""

    def grow_sum_or_product(self, x):
        kind = self.pick([ops.ReduceKind.Sum, ops.ReduceKind.Prod, ops.ReduceKind.Min])
        bounded = self.builder.emit(ops.TanhOp(x))
        return self.builder.emit(ops.ReduceOp(bounded, kind=kind, axis=self.axis(x)))

    def grow_product_of_activations(self, x):
        rank = len(shape_of(x))
        if rank < 2:
            return None
        other = self.builder.transpose(x, [*range(rank - 2), rank - 1, rank - 2])
        bounded = [self.builder.emit(ops.TanhOp(each)) for each in (x, other)]
        return self.builder.emit(ops.MatmulOp(*bounded))

    def grow_lookup(self, x):
        """Padding that held zeros would look up row -100."""
        name, length = f"indices{len(self.arrays)}", shape_of(x)[0]
        self.arrays[name] = self.random.integers(100, 100 + length, self.pick([5, 6]))
        indices = self.program.add_input(name, TensorType(self.arrays[name].shape, ElementType.i64))
        indices = self.builder.emit(ops.SubOp(indices, self.builder.constant(np.int64(100))))
        return self.builder.emit(ops.GatherOp(x, indices, axis=0))

    def grow_scatter(self, x):
        shape, axis, batched = shape_of(x), self.axis(x), self.pick([False, True])
        span = self.pick(range(1, len(shape) - axis + 1))
        size, lists = prod(shape[axis : axis + span]), shape[:axis] if batched else ()
        indices = self.builder.constant(self.random.integers(-size, size + 2, (*lists, 3)))
        updates = self.input((*shape[:axis], 3, *shape[axis + span :]))
        attributes = {"axis": axis, "span": span, "batched": batched, "drops": True}
        op = ops.ScatterOp(x, indices, updates, combine=ops.ReduceKind.Sum, **attributes)
        return self.builder.emit(op)

    def grow_update(self, x):
        sizes = tuple(self.pick([size, size, 1, (size + 1) // 2]) for size in shape_of(x))
        starts = self.builder.constant(self.random.integers(-1, 9, len(sizes)))
        return self.builder.emit(ops.UpdateSliceOp(x, self.input(sizes), starts))

    def grow_top_k(self, x):
        return self.builder.emit(ops.TopKOp(x, k=min(2, shape_of(x)[-1])))

    def grow_window(self, x):
        if len(shape_of(x)) != 3:
            return None
        _, pixels, channels = shape_of(x)
        window = ops.Window(
            image=(pixels,),
            kernel=(3,),
            strides=(1,),
            dilations=(1,),
            pad_before=(1,),
            pad_after=(1,),
            image_dilations=(1,),
        )
        if self.pick([True, False, False]):
            return self.builder.emit(ops.PoolOp(x, kind=ops.ReduceKind.Max, window=window))

        groups = self.pick([n for n in range(1, channels + 1) if channels % n == 0])
        columns = groups * self.pick([1, 2])
        weight = self.weight(3 * channels // groups, columns)
        bias = self.builder.constant(self.numbers(columns))
        return self.builder.emit(ops.ConvOp(x, weight, bias, window=window, groups=groups))


@pytest.fixture
def at_random(monkeypatch, seed):
    random = np.random.default_rng(seed)

    def anything(sizes, tables):
        return random.integers(sizes).tolist()

    monkeypatch.setattr(search, "minimise", anything)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(64))
def test_values_survive_any_choice_of_shardings(seed, at_random, tmp_path):
    graph = MeshGraph(seed, steps=10)
    expected = outputs(graph.program, graph.arrays)
    plan = tmp_path / "plan.yaml"
    plan.write_text(f"version: 1\nmesh: {{shape: {SHAPES[seed % len(SHAPES)]}}}\n")

    program = lower(graph.program, Options(target="t3000", plan=plan, level=1))

    with load_lowered(program, "test", mode=Mode.CHECKED, threads=1) as model:
        assert_same_outputs(model(graph.arrays), expected)


def elements(view):
    positions = np.array(view.offset)
    for size, stride in view.loops:
        positions = positions[..., None] + stride * np.arange(size)
    return positions.reshape(view.shape)


def steps_of(array, place, size, taken):
    """Only some steps of a loop that a dimension runs through `outer` times."""
    dim, outer = place
    spread = array.reshape(*array.shape[:dim], outer, size, -1, *array.shape[dim + 1 :])
    return spread.take(taken, dim + 1).reshape(*array.shape[:dim], -1, *array.shape[dim + 1 :])


def random_view(random, source):
    view = View.identity(source)
    for _ in range(3):
        shape = view.shape
        first = random.choice([n for n in range(1, prod(shape) + 1) if prod(shape) % n == 0])
        starts = [int(random.choice([0, 0, size // 2, size // 3])) for size in shape]
        steps = [int(random.choice([1, 1, 1, 2])) for _ in shape]
        counts = tuple(len(range(*walk)) for walk in zip(starts, shape, steps, strict=True))
        further = [
            View.identity((int(first), prod(shape) // int(first))),
            View.transpose(shape, random.permutation(len(shape)).tolist()),
            View.slice(shape, starts, steps, counts),
            View.slice(shape, [size - 1 for size in shape], [-1] * len(shape), shape),
            View.broadcast(shape, (2, *shape)),
        ][random.choice(5, p=[0.3, 0.3, 0.25, 0.05, 0.1])]
        view = view.then(further) or view
    return view


def test_a_view_of_pieces_gives_the_pieces_of_the_view():
    random, checked = np.random.default_rng(0), 0
    for _ in range(500):
        source = tuple(random.choice([1, 2, 3, 4, 6, 12], 3).tolist())
        view, array = random_view(random, source), np.arange(prod(source)).reshape(source)

        for size, in_source, in_result in loops_of(view, source):
            taken = random.integers(size, size=random.integers(1, size))
            piece = steps_of(array, in_source, size, taken) if in_source else array
            shorter = with_shorter_loop(view, in_result, size, len(taken))

            expected = steps_of(elements(view), in_result, size, taken)
            np.testing.assert_array_equal(piece.ravel()[elements(shorter)], expected)
            checked += 1
    assert checked > 500


def test_a_reshape_that_cuts_across_a_dimension_keeps_only_what_both_shapes_share():
    assert list(loops_of(View.identity((4, 6)), (6, 4))) == [
        (2, (0, 1), (0, 1)),
        (2, (1, 2), (1, 3)),
    ]
    assert list(loops_of(View.identity((5, 7)), (7, 5))) == []
