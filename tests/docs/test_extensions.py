"""The lowering and the rule that the manual shows do their jobs, in the modules that it names."""

import numpy as np

import meshc
from docs.pages import blocks_of
from meshc.frontends import load_model
from meshc.frontends.onnx.lowerings import activations
from meshc.frontends.onnx.node import LOWERINGS
from meshc.passes.graph import simplify
from meshc.passes.graph.rewriting import Rules, rewrite
from support.models import assert_matches, make_model, node, random_floats, reference
from support.programs import REPOSITORY


def example_of(page):
    return dict(blocks_of(REPOSITORY / "docs" / page))["python"]


def test_the_lowering(monkeypatch):
    inputs = {"x": random_floats(3, 5), "slope": random_floats(5)}
    model = make_model([node("PRelu", ["x", "slope"], "y")], inputs, ["y"])

    monkeypatch.delitem(LOWERINGS, ("", "PRelu"))
    exec(example_of("guide/custom-ops.md"), names := dict(vars(activations)))

    assert LOWERINGS["", "PRelu"] is names["prelu"]
    with meshc.compile(model) as program:
        assert_matches(program(inputs), reference(model, inputs))


def test_the_rule():
    nodes = [node("Sqrt", ["x"], "root"), node("Reciprocal", ["root"], "y")]
    program = load_model(make_model(nodes, {"x": np.ones(4, "f4")}, ["y"]))
    assert [op.name for op in program.ops()] == ["meshc.sqrt", "meshc.reciprocal"]

    exec(example_of("internals/passes.md"), vars(simplify) | {"rules": (rules := Rules())})
    rewrite(program, rules)

    assert [(op.name, op.node) for op in program.ops()] == [("meshc.rsqrt", "y")]
