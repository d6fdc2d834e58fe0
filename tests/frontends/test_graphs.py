"""Names, order, functions, control flow and values that must be known at compile time."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from meshc.errors import MeshcError
from meshc.frontends import load_model, supported_ops
from meshc.ir.provenance import specialised_inputs
from support.importing import (
    assert_matches_onnxruntime,
    assert_same,
    execute,
    parse,
    random,
    run,
    single_node,
)

X = {"x": random(2, 3)}

RESHAPE = """
    g (float[2, 3] x, int64[2] shape) => (float[?, ?] y) {
        [flat] y = Reshape(x, shape)
    }"""


def refusal(model, **options):
    with pytest.raises(MeshcError) as caught:
        load_model(model, **options)
    return str(caught.value)


def test_awkward_names_stay_at_the_interface():
    names = ["layer1.weight", "1234", "new", "int", "a/b", "a.b", "a_b"]
    inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1]) for name in names]
    output = helper.make_tensor_value_info("class", TensorProto.FLOAT, [7])
    node = helper.make_node("Concat", names, ["class"], axis=0)
    program = load_model(helper.make_model(helper.make_graph([node], "g", inputs, [output])))

    outputs = execute(program, {name: np.float32([i]) for i, name in enumerate(names)})
    assert list(program.inputs) == names
    assert outputs["class"].tolist() == list(range(7))


def test_every_node_gets_a_name_of_its_own():
    model = parse("""
        g (float[2, 3] x) => (float[2, 3] y) {
            a = Relu(x)
            [step] b = Exp(a)
            [step] c = Neg(b)
            [step_2] y = Abs(c)
        }""")
    assert [op.node for op in load_model(model).ops()] == ["Relu_a", "step", "step_3", "step_2"]


def test_unsorted_nodes_are_sorted():
    model = parse("g (float[2, 3] x) => (float[2, 3] y) { y = Neg(a) a = Exp(x) }")
    assert_same(run(model, X), [-np.exp(X["x"])])


def test_a_cycle_is_refused_with_a_node_on_it():
    model = parse("""
        g (float[2] x) => (float[2] y) {
            [outside] y = Neg(a)
            [first] a = Add(x, b)
            [second] b = Relu(a)
        }""")
    assert refusal(model).startswith("first: the graph has a cycle")


@pytest.mark.parametrize(
    "nodes, message",
    [
        ("[n] y = Add(x, ghost)", "n: nothing in the model produces 'ghost'"),
        ("[m] y = Neg(x) [n] y = Abs(x)", "n: its output 'y' is also written by m"),
        ("[n] y = MatMul(x, x)", "n: MatMul cannot take (float32[2, 3], float32[2, 3])"),
        ("[n] y = Softmax<axis = 2>(x)", "n: Softmax cannot take (float32[2, 3]): there is no"),
        ("[n] y = Softmax<axes = 0>(x)", "n: Softmax of opset 13 has no attribute 'axes'"),
        ("[n] y = Softmax<axis = 0.5>(x)", "n: attribute 'axis' of Softmax of opset 13 must be"),
        ("y = IsNaN(x)", "output 'y' is declared as float32, but the nodes give bool"),
        ("[n] y = Add(x)", "n: Add of opset 14 cannot take 1 inputs"),
        ("[n] y = Cast<to = 8>(x)", "n: string tensors are not supported"),
    ],
)
def test_a_malformed_node_is_named(nodes, message):
    model = parse(f"g (float[2, 3] x) => (float[2, 3] y) {{ {nodes} }}")
    assert refusal(model).startswith(message)


def test_all_unsupported_ops_are_reported_at_once():
    model = parse("""
        g (float[n] x, bool c) => (float[n] y) {
            [one] a = Det(x)
            [two] b = Det(a)
            [unused] z = StringSplit(x)
            [call] d = local.Wrapper(b)
            [branch] y = If(c) <
                then_branch = t () => (float[n] p) { [inner] p = local.Mystery(d) },
                else_branch = e () => (float[n] q) { q = Neg(d) }>
        }
        <domain: "local", opset_import: ["" : 18]>
        Wrapper (i) => (o) { [hidden] o = Unheard(i) }""")
    assert refusal(model).splitlines()[1:-1] == [
        "  Det: one, two",
        "  local.Mystery: branch/inner",
        "  Unheard: Wrapper/hidden",
    ]


@pytest.mark.parametrize("opset", [6, 99])
def test_an_opset_with_other_meanings_is_refused(opset):
    model, _ = single_node("Add", [random(2), random(2)], opset=opset)
    assert f"Add of opset {opset}: node" in refusal(model)


def test_supported_ops_include_those_that_onnx_defines_by_others():
    supported = supported_ops()
    assert {("", "Conv"), ("", "CenterCropPad"), ("com.microsoft", "FastGelu")} <= set(supported)
    assert ("", "StringSplit") not in supported


def test_an_absurd_table_is_refused_before_it_is_made():
    model, _ = single_node("Range", [0, 10**12, 1], constants=[0, 1, 2])
    assert refusal(model).startswith("node: it needs a table of 1,000,000,000,000 values")


def test_local_functions_are_inlined():
    model = parse("""
        g (float[2, 3] x) => (float[2, 3] y) {
            [first] a = local.Twice<slope = 0.5>(x)
            [second] y = local.Twice(a)
        }
        <domain: "local", opset_import: ["" : 18, "local" : 1]>
        Twice <slope: float = 0.25> (x) => (y) {
            a = local.Leak<rate: float = @slope>(x)
            [sum] y = Add(a, a)
        }
        <domain: "local", opset_import: ["" : 18]>
        Leak <rate> (x) => (y) { y = LeakyRelu<alpha: float = @rate>(x) }""")
    assert_same(run(model, X), [np.where(X["x"] < 0, X["x"] / 2, X["x"] * 4)])
    assert load_model(model).ops()[-1].node == "second/sum"


def test_a_function_that_calls_itself_is_refused():
    model = parse("""
        g (float[2] x) => (float[2] y) { y = local.Again(x) }
        <domain: "local", opset_import: ["local" : 1]>
        Again (x) => (y) { y = local.Again(x) }""")
    assert "may not call itself" in refusal(model)


def test_shape_arithmetic_leaves_no_ops():
    model = parse("""
        g (float[n, 3] x) => (float[?] y) <int64[1] two = {2}> {
            rows = Shape<end = 1>(x)
            half = Div(rows, two)
            rest = Constant<value_ints = [-1]>()
            shape = Concat<axis = 0>(half, rest)
            y = Reshape(x, shape)
        }""")
    (op,) = load_model(model, dims={"n": 4}).ops()
    assert op.attribute_values() == {"shape": (2, 6)}


def test_a_shape_from_an_input_is_refused_unless_its_value_is_given():
    message = refusal(parse(RESHAPE), sample_inputs=X)
    assert message.startswith("flat: its input 'shape' must be known at compile time")


def test_specialising_assumes_the_shape_and_not_the_data():
    samples = {**X, "shape": np.array([3, 2])}
    program = load_model(parse(RESHAPE), sample_inputs=samples)

    assert [each.name for each in specialised_inputs(program)] == ["shape"]
    assert_same(execute(program, samples | {"x": -X["x"]})["y"], -X["x"].reshape(3, 2))


def test_inner_values_can_be_returned_too():
    model = parse("g (float[2, 3] x) => (float[2, 3] y) { a = Exp(x) y = Neg(a) }")
    outputs = execute(load_model(model, extra_outputs=["a"]), X)

    assert list(outputs) == ["y", "a"]
    assert_same(outputs["a"], np.exp(X["x"]))


def test_only_the_branch_that_is_taken_must_be_supported():
    model = parse("""
        g (float[2, 3] x) => (float[2, 3] y) <int64 six = {6}> {
            size = Size(x)
            c = Equal(size, six)
            y = If(c) <
                then_branch = t () => (float[2, 3] p) { p = Neg(x) },
                else_branch = e () => (float[2, 3] q) { q = Det(x) }>
        }""")
    assert_same(run(model, X), [-X["x"]])


def counting_loop(trips, stop):
    return parse(f"""
        g (float[2, 3] x) => (float[2, 3] y, float[?, 2, 3] all)
        <int64 trips = {{{trips}}}, int64 stop = {{{stop}}}, bool go = {{1}}> {{
            [loop] y, all = Loop(trips, go, x) <
                body = b (int64 i, bool c, float[2, 3] v)
                    => (bool d, float[2, 3] w, float[2, 3] s) {{
                    d = Less(i, stop)
                    w = Add(v, x)
                    s = Neg(w)
                }}>
        }}""")


@pytest.mark.parametrize("trips, stop", [(3, 9), (9, 1), (0, 9)])
def test_a_loop_ends_by_count_or_condition(trips, stop):
    assert_matches_onnxruntime(counting_loop(trips, stop), X)


def test_an_endless_loop_that_stacks_its_outputs_is_refused(monkeypatch):
    monkeypatch.setattr("meshc.frontends.common.limits.MAX_TRIPS", 20)
    assert refusal(counting_loop(2**62, 2**62)).startswith("loop: it unrolls into over 20 steps")


def test_scan_follows_its_axes_and_directions():
    model = parse("""
        g (float[2] s, float[2, 3] x) => (float[2] last, float[2, 3] all) {
            last, all = Scan(s, x) <
                num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
                scan_output_axes = [-1], scan_output_directions = [1],
                body = b (float[2] v, float[2] item) => (float[2] w, float[2] out) {
                    w = Sub(item, v)
                    out = Exp(w)
                }>
        }""")
    assert_matches_onnxruntime(model, {"s": random(2), **X})
