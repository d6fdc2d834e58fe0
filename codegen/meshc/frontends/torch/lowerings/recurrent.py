"""RNN, GRU and LSTM layers, whose steps are a loop on the device if there are many."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from meshc.frontends.common import functions as fn
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.torch.lowerings.control_flow import over_time
from meshc.frontends.torch.node import Node, lowers


class Cell(NamedTuple):
    """The weights of one direction of one layer."""

    input: Tensor
    recurrence: Tensor
    input_bias: Tensor | None
    recurrence_bias: Tensor | None
    projection: Tensor | None


def _cells(node: Node, count: int) -> Iterator[Cell]:
    weights = [fn.widened(weight) for weight in node["params"]]
    each = len(weights) // count
    for start in range(0, len(weights), each):
        input, recurrence, *rest = weights[start : start + each]
        biases = rest[:2] if node["has_biases"] else [None, None]
        yield Cell(input.mT, recurrence.mT, biases[0], biases[1], rest[-1].mT if each % 2 else None)


def _step(kind: str, cell: Cell, x: Tensor, state: list[Tensor]) -> list[Tensor]:
    """`x` is the input's share in the gates. The state starts with the hidden vector."""
    recurrent = fn.linear(state[0], cell.recurrence, cell.recurrence_bias)
    if kind == "lstm":
        admit, keep, candidate, emit = (x + recurrent).chunks(1, 4)
        memory = fn.sigmoid(keep) * state[1] + fn.sigmoid(admit) * fn.tanh(candidate)
        hidden = fn.sigmoid(emit) * fn.tanh(memory)
        return [hidden if cell.projection is None else hidden @ cell.projection, memory]
    if kind == "gru":
        new, old = x.chunks(1, 3), recurrent.chunks(1, 3)
        reset, update = (fn.sigmoid(new[i] + old[i]) for i in (0, 1))
        return [(1 - update) * fn.tanh(new[2] + reset * old[2]) + update * state[0]]
    return [(fn.tanh if kind == "rnn_tanh" else fn.relu)(x + recurrent)]


def _run(node: Node, cell: Cell, x: Tensor, state: list[Tensor], backwards: bool) -> list[Tensor]:
    """The final state, and then the hidden vectors of all steps."""
    steps, batch, _ = x.shape
    projected = fn.linear(x.flatten(0, 2), cell.input, cell.input_bias)

    def step(time: int | Tensor, old: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        if isinstance(time, int):
            rows = projected.slice(0, time * batch, (time + 1) * batch)
        else:
            rows = projected.take(0, fn.scaled(time, batch) + np.arange(batch))
        new = _step(node.op, cell, rows, old)
        return new, new[:1]

    return over_time(node, steps, state, step, backwards=backwards)


@lowers("lstm.input", "gru.input", "rnn_tanh.input", "rnn_relu.input")
def recurrent_layers(node: Node) -> list[Tensor]:
    if node["train"] and node["dropout"]:
        raise node.unsupported("dropout, which module.eval() turns off,")
    directions = [False, True] if node["bidirectional"] else [False]
    initial = node["hx"] if node.op == "lstm" else [node["hx"]]
    cells = enumerate(_cells(node, node["num_layers"] * len(directions)))
    x, finals = fn.widened(node.x).moveaxis(int(node["batch_first"]), 0), []

    for _ in range(node["num_layers"]):
        histories = []
        for backwards, (index, cell) in zip(directions, cells, strict=False):
            state = [fn.widened(part.at(0, index)) for part in initial]
            *final, history = _run(node, cell, x, state, backwards)
            finals.append(final)
            histories.append(history)
        x = fn.concat(histories, 2)
    y = x.moveaxis(0, int(node["batch_first"]))
    return [y, *(fn.stack(parts, 0) for parts in zip(*finals, strict=True))]
