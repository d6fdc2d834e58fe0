"""Small models with the names of real ones, and the formats that they were given."""

import numpy as np

from meshc.ir.tile_layouts import layout_of
from meshc.op_rules import rule_of
from meshc.pipeline import Options, lower
from support.models import make_model, node, random_floats

WIDTH = 64


def exact_in_bfp4(*shape, seed):
    """Weights that every format holds exactly."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype("f4") / 16


def language_model(layers=2, weight=exact_in_bfp4):
    """An embedding, gated MLPs with norms and biases, and a head, named as PyTorch exports them."""
    weights = {"model.embed_tokens.weight": exact_in_bfp4(96, WIDTH, seed=0) + np.float32(1 / 256)}
    nodes = [node("Gather", ["model.embed_tokens.weight", "ids"], "/model/embed_tokens/Gather")]

    def add(op, name, *inputs, **attributes):
        nodes.append(node(op, list(inputs), name, **attributes))
        return name

    def constant(name, array):
        weights[name] = array
        return name

    def linear(module, x):
        seed, stored = len(weights), module.strip("/").replace("/", ".")
        w = constant(f"onnx::MatMul_{seed}", weight(WIDTH, WIDTH, seed=seed))
        bias = constant(f"{stored}.bias", random_floats(WIDTH, seed=seed, scale=0.1))
        return add("Add", f"{module}/Add", add("MatMul", f"{module}/MatMul", x, w), bias)

    x = nodes[0].output[0]
    for index in range(layers):
        layer = f"/model/layers.{index}"
        scale = constant(f"model.layers.{index}.norm.weight", random_floats(WIDTH, seed=index))
        normed = add("LayerNormalization", f"{layer}/norm/LayerNormalization", x, scale)
        gate = add("Tanh", f"{layer}/mlp/act_fn/Tanh", linear(f"{layer}/mlp/gate_proj", normed))
        hidden = add("Mul", f"{layer}/mlp/Mul", gate, linear(f"{layer}/mlp/up_proj", normed))
        x = add("Add", f"{layer}/Add", x, linear(f"{layer}/mlp/down_proj", hidden))

    add("Identity", "logits", linear("/lm_head", x))
    return make_model(nodes, {"ids": ("i8", [32])}, ["logits"], weights)


def lowered(model, **options):
    return lower(model, Options(**{"level": 0} | options))


def format_of(value):
    return str(layout_of(value).format).replace("native", "f32")


def products(program):
    """In order, for each product: the formats of its operands and result, and its fidelity."""
    return [
        " ".join([*map(format_of, [*op.operands[:count], op.results[0]]), str(op.fidelity)])
        for op in program.running_ops()
        if (count := rule_of(op).mma_operands)
    ]


def state_formats(program):
    return {op.symbol: format_of(op.result) for op in program.state}
