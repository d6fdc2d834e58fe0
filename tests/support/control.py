"""Seeded random programs with loops, branches and state, built beside their meaning in NumPy.

They hold small integers, so every format and every split over chips must give the same values.
"""

import numpy as np

from meshc.frontends.common import control_flow
from meshc.frontends.common.indexing import scatter
from meshc.frontends.common.tensor import Tensor
from meshc.ir.builder import Builder
from meshc.ir.program import Program
from meshc_dialects.meshc import ReduceKind
from meshc_dialects.support import ElementType, TensorType

MODULUS = 7
SHAPES = [(8, 8), (40, 40), (64, 64), (96, 96)]


def draw_block(random, visible, count, depth=0):
    """Steps that each add values to a list, and then the positions of `count` results in it."""
    steps = []
    for _ in range(random.integers(1, 6)):
        kinds = ["add", "product", "row", "row", "sum_row", "turn", "view", "constant"]
        kind = str(random.choice(kinds + ["for", "while", "if"] * (depth < 2)))
        recent = [max(0, visible - int(back)) for back in random.geometric(0.4, 4)]

        width = int(random.integers(1, 4)) if kind in ("for", "while", "if") else 1
        blocks = []
        if kind in ("for", "while"):
            blocks = [draw_block(random, visible + width, width, depth + 1)]
        elif kind == "if":
            blocks = [draw_block(random, visible, width, depth + 1) for _ in range(2)]
        steps.append((kind, recent, width, int(random.integers(1, 4)), blocks))
        visible += width
    return steps, [max(0, visible - int(back)) for back in random.geometric(0.3, count)]


def run_block(block, values, how):
    """`how` is OnHost or OnDevice."""
    steps, results = block
    values = list(values)
    for kind, recent, width, number, blocks in steps:
        x, y = values[recent[0]], values[recent[1]]
        carried = [values[position] for position in recent[:width]]

        def body(tensors, blocks=blocks, outer=tuple(values)):
            return run_block(blocks[0], [*outer, *tensors], how)

        if kind == "for":
            values += how.repeat(number, carried, body)
        elif kind == "while":
            values += how.repeat(how.corner(x) % 3, carried, body)
        elif kind == "if":
            branches = [lambda b=b, v=tuple(values): run_block(b, v, how) for b in blocks]
            values += how.choose(how.corner(x) < 3, branches)
        elif kind in ("row", "sum_row"):
            values.append(how.with_row(x, how.corner(y), y, adds=kind == "sum_row"))
        else:
            values.append(_PLAIN[kind](x, y, number, how))
    return [values[position] for position in results]


_PLAIN = {
    "add": lambda x, y, number, how: (x + y + number) % MODULUS,
    "product": lambda x, y, number, how: ((x % 2) @ (y % 2)) % MODULUS,
    "turn": lambda x, y, number, how: x.transpose(1, 0),
    "view": lambda x, y, number, how: x.reshape(1, *x.shape).reshape(*x.shape),
    "constant": lambda x, y, number, how: how.full(x, number),
}


class OnHost:
    def corner(self, x):
        return int(x[0, 0]) % MODULUS

    def full(self, like, number):
        return np.full_like(like, number)

    def with_row(self, x, index, source, adds):
        x = x.copy()
        x[index] = np.maximum(x[index], source[1]) if adds else source[1]
        return x

    def repeat(self, trips, carried, body):
        for _ in range(trips):
            carried = body(carried)
        return carried

    def choose(self, condition, branches):
        return branches[0 if condition else 1]()


class OnDevice:
    def __init__(self, builder):
        self.builder = builder

    def corner(self, x):
        return x.at(0, 0).at(0, 0).astype(np.dtype("i8")) % MODULUS

    def full(self, like, number):
        return like.full(like.shape, number)

    def with_row(self, x, index, source, adds):
        return scatter(x, index.reshape(1), source.slice(0, 1, 2), ReduceKind.Max if adds else None)

    def repeat(self, trips, carried, body):
        if isinstance(trips, int):
            return for_loop(self.builder, trips, carried, body)
        return while_loop(
            self.builder,
            [trips, *carried],
            lambda state: state[0] > 0,
            lambda state: [state[0] - 1, *body(state[1:])],
        )[1:]

    def choose(self, condition, branches):
        return control_flow.switch([condition, condition.equals(False)], branches)


def for_loop(builder, trips, initial, body):
    if trips == 0:
        return list(initial)

    loop = control_flow.Loop(builder, initial)
    with loop.inside():
        loop.carry(body(loop.state))
    return loop.as_for(trips)


def while_loop(builder, initial, condition, body, assumed_trips=1):
    enters = condition(list(initial))
    loop = control_flow.Loop(builder, initial)
    with loop.inside():
        loop.carry(body(loop.state))
        proceeds = condition(loop.next_state)
    return loop.as_while(enters, proceeds, assumed_trips)


class ControlProgram:
    """Takes x and the state a and b. Gives y, and the next values of a and b."""

    STATE = ("a=next_a", "b=next_b")

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.shape = SHAPES[self.random.integers(len(SHAPES))]
        self.block = draw_block(self.random, 3, 3)

    def array(self):
        return self.random.integers(0, MODULUS, self.shape).astype("f4")

    def expected(self, x, a, b):
        return run_block(self.block, [x, a, b], OnHost())

    def build(self):
        program = Program.empty()
        builder, type = Builder(program, node="step"), TensorType(self.shape, ElementType.f32)
        inputs = [Tensor(builder, program.add_input(name, type)) for name in "xab"]

        results = run_block(self.block, inputs, OnDevice(builder))
        names = ("y", "next_a", "next_b")
        program.set_outputs({name: each.value for name, each in zip(names, results, strict=True)})
        return program
