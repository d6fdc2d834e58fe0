"""Keeps ONNX Runtime's products of bytes exact.

On x86 without VNNI it adds pairs of u8 x i8 products in 16 bits, where they saturate. With both
factors in u8 it does not.
"""

from typing import NamedTuple

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, numpy_helper


class _Inputs(NamedTuple):
    weights: dict[int, int]
    """The position of each weight, with that of its zero point."""

    zero_point: int | None
    """That of the other factor, unless the op quantises that to u8 itself."""


_PRODUCTS = {
    "MatMulInteger": _Inputs({1: 3}, 2),
    "MatMulIntegerToFloat": _Inputs({1: 5}, 4),
    "QAttention": _Inputs({1: 7}, 6),
    "QGemm": _Inputs({3: 5}, 2),
    "QLinearConv": _Inputs({3: 5}, 2),
    "QLinearMatMul": _Inputs({3: 5}, 2),
    "DynamicQuantizeMatMul": _Inputs({1: 3}, None),
    "DynamicQuantizeLSTM": _Inputs({1: 9, 2: 11}, None),
}


def make_weights_unsigned(graph: GraphProto) -> None:
    """Adds 128 to i8 weights and to their zero points, where the other factor is u8."""
    stored = {tensor.name: tensor for tensor in graph.initializer}
    unsigned = {name for name, tensor in stored.items() if tensor.data_type == TensorProto.UINT8}
    unsigned |= {x.name for x in graph.input if x.type.tensor_type.elem_type == TensorProto.UINT8}
    unsigned |= {x for n in graph.node if n.op_type == "DynamicQuantizeLinear" for x in n.output}
    copies: dict[str, str] = {}

    def is_signed(name: str) -> bool:
        tensor = stored.get(name)
        is_inline = tensor is not None and tensor.data_location != TensorProto.EXTERNAL
        return is_inline and stored[name].data_type == TensorProto.INT8

    def shifted(name: str) -> str:
        if name not in copies:
            values = numpy_helper.to_array(stored[name]) if name else np.int8(0)
            copies[name] = f"{name} as u8"
            moved = np.asarray(values.view(np.uint8) ^ np.uint8(128))
            graph.initializer.append(numpy_helper.from_array(moved, copies[name]))
        return copies[name]

    for node in graph.node:
        weights, other = _PRODUCTS.get(node.op_type, _Inputs({}, None))
        if other is None or not unsigned.isdisjoint([node.input[0], _input(node, other)]):
            for weight, position in weights.items():
                point = _input(node, position)
                if is_signed(node.input[weight]) and (not point or is_signed(point)):
                    node.input.extend([""] * (position + 1 - len(node.input)))
                    node.input[weight] = shifted(node.input[weight])
                    node.input[position] = shifted(point)


def _input(node: NodeProto, position: int) -> str:
    return node.input[position] if position < len(node.input) else ""
