"""What programs compute, against ONNX's reference evaluator and plain arithmetic."""

import re

import numpy as np
import pytest

from meshc.execution import Mode
from meshc.pipeline import Options, lower
from support.models import assert_matches, make_model, node, random_floats, reference, save
from support.programs import Executable, Run
from support.samples import transformer_block


@pytest.mark.parametrize("level", [0, 1])
def test_a_transformer_block_is_right_and_the_same_in_every_mode(tmp_path, level):
    sample = transformer_block()
    executable = Executable.compile(sample.model, tmp_path, level=level)

    run = executable.run(sample.inputs)

    assert_matches(run.outputs, reference(sample.model, sample.inputs))
    assert run.stats["l1_peak_bytes"] == run.stats["planned_l1_peak_bytes"]
    for flags in (["--checked"], ["--threads", "1"], ["--threads", "5", "--repeat", "2"]):
        assert_matches(executable.run(sample.inputs, *flags).outputs, run.outputs, tolerance=0)


def test_the_runtime_decodes_the_weights_that_the_compiler_encodes():
    # Every block of 16 holds a 4, so that even bfp4 has these whole numbers exactly.
    weight = np.random.default_rng(0).integers(-7, 8, (70, 45)).astype("f4")
    weight[:, ::16] = 4
    inputs = {"x": np.eye(70, dtype="f4")}
    model = make_model([node("MatMul", ["x", "w"], "y")], inputs, ["y"], {"w": weight})

    for dtype in ("bf16", "bfp8", "bfp4"):
        run = Run.in_process(lower(model, Options(dtype=dtype)), inputs, Mode.NORMAL)
        np.testing.assert_array_equal(run.outputs["y"], weight, err_msg=dtype)


def test_a_view_of_a_tensor_in_l1_outlives_the_name_of_its_buffer(tmp_path):
    nodes = [
        node("Softmax", ["x"], "rows"),
        node("Reshape", ["rows", "shape"], "halves"),
        node("MatMul", ["halves", "other"], "y"),
    ]
    inputs = {"x": random_floats(128, 40), "other": random_floats(2, 40, 50)}
    model = make_model(nodes, inputs, ["rows", "y"], {"shape": np.array([2, 64, 40])})

    run = Executable.compile(model, tmp_path).run(inputs, "--checked")

    assert re.search(r"view\(device, [^;]*\{l1_", (tmp_path / "model.cpp").read_text())
    assert_matches(run.outputs, reference(model, inputs))


def test_padding_never_reaches_a_result():
    nodes = [
        node("ReduceMax", ["negative", "last"], "largest"),
        node("Exp", ["zeros"], "ones"),  # This makes ones of any zeros in the padding, too.
        node("ReduceSumSquare", ["ones", "last"], "count"),
    ]
    inputs = {"negative": np.full((1, 2, 3, 4), -1, "f4"), "zeros": np.zeros((1, 1, 37, 72), "f4")}
    model = make_model(nodes, inputs, ["largest", "count"], {"last": np.array([-1])})
    program = lower(model, Options())

    expected = {
        "largest": np.full((1, 2, 3, 1), -1, "f4"),
        "count": np.full((1, 1, 37, 1), 72, "f4"),
    }
    for mode in (Mode.NORMAL, Mode.CHECKED):
        assert_matches(Run.in_process(program, inputs, mode).outputs, expected, tolerance=0)


def test_any_name_compiles_and_stays_at_the_interface(tmp_path):
    names = [
        *("layer1.weight", "1234", "new", "int", "a/b", "a.b", "a_b", "../up", "名前", "__LINE__"),
        *(
            "errno",
            "NULL",
            "linux",
            "device",
            "weights",
            "softmax",
            "host",
            "dram_tiles",
            "forward",
        ),
        *("what??/", 'quote" */ \\', "line\nbreak", "nul\0byte", "${x};{{ y }}"),
    ]
    inputs = {name: random_floats(2, 3, seed=seed) for seed, name in enumerate(names)}
    nodes = [node("Softmax", [name], f"{name}.out", name=name) for name in names]
    model = make_model(nodes, inputs, [step.output[0] for step in nodes])

    folder = tmp_path / "my môdel [1]; $HOME"
    folder.mkdir()
    run = Executable.compile(save(model, folder / 'int "main".onnx'), folder).run(inputs)

    assert_matches(run.outputs, reference(model, inputs))
    assert {op["name"] for op in run.stats["ops"] if op["op"] == "softmax"} == set(names)


def test_a_model_may_ignore_its_inputs_and_repeat_its_outputs(tmp_path):
    nodes = [node("Neg", ["w"], "y"), node("Identity", ["y"], "again")]
    inputs = {"unused": random_floats(3)}
    model = make_model(nodes, inputs, ["y", "again"], {"w": random_floats(40, 5)})

    run = Executable.compile(model, tmp_path).run(inputs)

    assert_matches(run.outputs, reference(model, inputs), tolerance=0)
