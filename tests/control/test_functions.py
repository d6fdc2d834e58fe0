"""Several models become the functions of one program, which share its weights and its state."""

import numpy as np
import pytest

import meshc
from meshc.emitting import compile_to_flatbuffer, compile_to_ir
from meshc.errors import MeshcError
from meshc.ir.text import print_program, read_program
from meshc.pipeline import Options
from support.models import assert_matches, make_model, node, random_floats, reference, save
from support.stateful import CACHE, Reference, decoder, step_inputs

MODEL = decoder(batch="batch", tokens="tokens")
MODULE = {"prefill": MODEL, "decode": MODEL}
DIMS = {"batch": 2, "prefill/tokens": 5, "decode/tokens": 1}


def assert_generates(program, tolerance=1e-5):
    expected = Reference()
    for name, position, tokens in [("prefill", 0, 5), ("decode", 5, 1), ("decode", 6, 1)]:
        inputs = step_inputs(position, tokens=tokens)
        assert_matches(program.run(name, inputs), expected(MODEL, inputs), tolerance)
        assert program.stats["function"] == name
    assert_matches(dict(program.state), expected.state, tolerance)


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ({}, 1e-5),
        ({"level": 0}, 1e-5),
        ({"level": 1, "dtype": "bfp8"}, 0.1),
        ({"target": "n300", "parallel": "data"}, 1e-5),
        ({"target": "t3000", "parallel": "tensor"}, 1e-5),
        ({"target": "wmma-mesh", "dtype": "f16", "data_tiled": True}, 0.01),
        ({"target": "npu1"}, 0.03),
    ],
    ids=str,
)
def test_functions_share_a_cache(options, tolerance):
    program = meshc.compile(MODULE, dims=DIMS, state=CACHE, checked=True, threads=1, **options)

    assert_generates(program, tolerance)


def test_samples_can_differ_between_functions():
    samples = {"prefill": step_inputs(0, tokens=5), "decode": step_inputs(0)}

    assert_generates(meshc.compile(MODULE, inputs=samples, state=CACHE, threads=1))


def test_a_name_without_a_function_is_for_those_that_have_it():
    other = make_model([node("Neg", ["z"], "y")], {"z": ("f4", ["n"])}, ["y"])
    dims = {"batch": 2, "decode": {"tokens": 1}}
    z = random_floats(3)

    program = meshc.compile({"decode": MODEL, "negate": other}, dims=dims, inputs={"z": z})

    assert_matches(program.run("negate", z), {"y": -z})


def test_each_function_is_specialised_on_its_own_sample():
    x, shapes = random_floats(2, 6), {"a": np.array([3, 4]), "b": np.array([12, 1])}
    model = make_model([node("Reshape", ["x", "to"], "y")], {"x": x, "to": shapes["a"]}, ["y"])
    samples = {f"{name}/to": shape for name, shape in shapes.items()}
    with pytest.warns(UserWarning, match="specialised"):
        program = meshc.compile(dict.fromkeys(shapes, model), inputs=samples, threads=1)

    for name, shape in shapes.items():
        assert_matches(program.run(name, x=x, to=shape), {"y": x.reshape(shape)})
    with pytest.raises(MeshcError, match="specialised"):
        program.run("a", x=x, to=shapes["b"])


def test_an_output_can_overwrite_state_in_one_function_only():
    inputs = {"w": ("f4", [4]), "x": ("f4", [4])}
    train = make_model([node("Add", ["w", "x"], "y")], inputs, ["y"])
    evaluate = make_model([node("Mul", ["w", "x"], "y")], inputs, ["y"])
    program = meshc.compile({"train": train, "evaluate": evaluate}, state={"w": "train/y"})
    x = random_floats(4)

    assert program.run("train", x) == program.run("train", x) == {}
    assert_matches(program.run("evaluate", x), {"y": 2 * x * x})
    assert_matches(dict(program.state), {"w": 2 * x})
    assert program.state.outputs == {"w": "train/y"}


def wide_layers(rows):
    weights = {
        "w1": random_floats(256, 512),
        "b": random_floats(512),
        "w2": random_floats(512, 256),
    }
    nodes = [
        node("Gemm", ["x", "w1", "b"], "hidden"),
        node("Relu", ["hidden"], "active"),
        node("Transpose", ["w2"], "turned"),
        node("Gemm", ["active", "turned"], "y", transB=1),
    ]
    return make_model(nodes, {"x": ("f4", [rows, 256])}, ["y"], weights)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"dtype": "bfp8"},
        {"target": "n300", "parallel": "data"},
        {"target": "t3000", "parallel": "tensor"},
        {"target": "t3000"},
        {"target": "npu1"},
    ],
    ids=str,
)
@pytest.mark.parametrize("is_external", [False, True])
def test_shared_weights_are_stored_once(tmp_path, options, is_external):
    def stored(model):
        compile_to_flatbuffer(model, tmp_path / "out", Options(**options), build=False)
        return (tmp_path / "out" / "weights.bin").stat().st_size

    models = {}
    for name, rows in {"many": 256, "few": 2}.items():
        place = {"save_as_external_data": is_external, "location": f"{name}.data"}
        models[name] = save(wide_layers(rows), tmp_path / f"{name}.onnx", **place)

    assert stored(models) < 1.3 * max(map(stored, models.values()))


def test_weights_of_one_name_and_other_values_stay_apart():
    def scaled(seed):
        weights = {"w": random_floats(64, 64, seed=seed)}
        return make_model([node("MatMul", ["x", "w"], "y")], {"x": x}, ["y"], weights)

    x = random_floats(2, 64)
    models = {"a": scaled(1), "b": scaled(2)}
    program = meshc.compile(models, threads=1)

    for name, model in models.items():
        assert_matches(program.run(name, x), reference(model, {"x": x}))


@pytest.mark.parametrize("target", ["n150", "n300", "npu1"])
def test_the_ir_prints_and_parses_back(tmp_path, target):
    options = Options(target=target, parallel="tensor", dims=DIMS, state=[CACHE])
    compile_to_ir(MODULE, tmp_path, options)

    program = read_program(tmp_path / "model.mlir")

    assert [each.name for each in program.functions] == list(MODULE)
    assert print_program(program) == (tmp_path / "model.mlir").read_text()


@pytest.mark.parametrize("options", [{}, {"target": "n300", "parallel": "tensor"}], ids=str)
def test_plans_and_layouts_apply_to_all_functions(tmp_path, options):
    options = options | {"dims": DIMS, "state": CACHE, "layouts": {"q": "dram"}, "threads": 1}
    meshc.compile(MODULE, save_plan=tmp_path / "plan.yaml", **options)

    assert_generates(meshc.compile(MODULE, plan=tmp_path / "plan.yaml", **options))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dims": {"batch": 2, "decode/tokens": 1}}, "function prefill: these dimensions"),
        ({"dims": DIMS | {"bach": 2}}, "no function has the dimension 'bach'.*'batch'"),
        ({"dims": DIMS | {"decode/n": 2}}, "function decode: the model has no dimension 'n'"),
        ({"dims": DIMS | {"decode/batch": 4}}, r"prefill takes f32 \[2, 32, 64\] and decode"),
        ({"entry": "decode"}, "name one when you run it"),
        ({"target": "n300", "submesh": "1x1"}, "use --parallel data"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(MeshcError, match=message):
        meshc.compile(MODULE, **({"dims": DIMS, "state": CACHE} | options))


@pytest.mark.parametrize("module", [{}, {"": MODEL}, {"a/b": MODEL}, {1: MODEL}])
def test_functions_need_plain_names(module):
    with pytest.raises(MeshcError, match="function"):
        meshc.compile(module)
