"""Custom ops on the emulator, against NumPy. Each set of specs costs seconds of C++ compiling."""

import runpy
import shutil

import numpy as np
import pytest

import meshc as api
from meshc.tensor_files import read_tensors, write_tensors
from support.cmake import build, with_prebuilt_runtime
from support.custom_ops import (
    EXAMPLE,
    INPUTS,
    MODEL,
    SPEC_FLAGS,
    SPECS,
    expected,
    one_node,
    parse,
    write_spec,
)
from support.models import assert_matches, random_floats, save
from support.programs import Executable, assert_refused, execute, meshc, succeed


@pytest.fixture
def model(tmp_path):
    return save(MODEL, tmp_path / "shop.onnx")


def test_the_example_agrees_with_numpy(capsys):
    runpy.run_path(EXAMPLE / "run.py")
    assert "Matches NumPy" in capsys.readouterr().out


@pytest.mark.parametrize(
    "options",
    [{}, {"level": 0}, {"target": "p150"}, {"layouts": {"rows": "l1:block_sharded:2x2"}}],
    ids=str,
)
def test_custom_ops_run_in_this_process(options):
    with api.compile(MODEL, specs=SPECS, checked=True, **options) as compiled:
        assert_matches(compiled(INPUTS), expected())


def test_a_kernel_that_counts_no_arithmetic_is_charged_the_flops_of_its_spec():
    model = parse("""
    g (float[256, 512] x) => (float[256, 512] y, float[256, 512] unit) {
        y = shop.Mix <weights = [1.0, 2.0, 3.0], gain = "<factor = 1.0>"> ("", x, x, x)
        unit = com.example.UnitRows <epsilon = 0.25> (x)
    }""")
    x = random_floats(256, 512)
    with api.compile(model, specs=SPECS) as compiled:
        compiled(x)
        ops = {op["op"]: op for op in compiled.stats["ops"]}

    assert ops["mix"]["flops"] == 2 * 3 * x.size
    assert ops["mix"]["parts_ns"]["compute"] > 0
    assert ops["unit_rows"]["flops"] == 2 * x.size  # The two passes that its kernel counts.


@pytest.mark.slow
def test_an_emitted_program_runs_and_its_folder_builds_alone(model, tmp_path):
    assert meshc("compile", model, "-o", tmp_path / "out", *SPEC_FLAGS).exit_code == 0
    folder = (tmp_path / "out").rename(tmp_path / "my môdel [1]")
    built = build(folder, tmp_path / "build", *with_prebuilt_runtime(folder, tmp_path))

    for path in (folder / "model", built / "model"):
        assert_matches(Executable(path).run(INPUTS, "--checked").outputs, expected())
    succeed(folder / "model", "--dry-run")


def test_a_flatbuffer_runs_in_its_plugin_and_says_if_that_is_missing(model, tmp_path):
    folder = tmp_path / "out"
    meshc("compile", model, "--emit", "flatbuffer", "-o", folder, *SPEC_FLAGS)
    write_tensors(tmp_path / "in", INPUTS)
    command = ["./meshc-run", "model.mfb", "--inputs", "../in", "--outputs", "../results"]

    succeed(*command, "--checked", cwd=folder)
    assert_matches(read_tensors(tmp_path / "results"), expected())
    assert_matches(api.compile(folder / "model.mfb")(INPUTS), expected())

    assert "shop.MixOp" in (folder / "model.fbs").read_text()

    (plugin,) = folder.glob("*.so")
    plugin.unlink()
    run = ["run", folder / "model.mfb", "--inputs", tmp_path / "in"]
    assert_refused(execute(*command, cwd=folder), plugin.name, "is missing")
    assert_refused(meshc(*run), plugin.name, "is missing", "--spec")
    assert_refused(meshc(*run, "--spec", SPECS[0]), "compiled with other custom ops")
    assert meshc(*run, *SPEC_FLAGS).exit_code == 0

    plugin.write_text("not a library")
    assert_refused(execute(*command, cwd=folder), "cannot load the plug-in")


@pytest.mark.slow
def test_two_versions_of_an_op_keep_apart_in_one_process(tmp_path):
    edited = write_spec(tmp_path, "relu: {family: unary_float, formula: x + 1}", "shop")
    inputs = {"x": random_floats(40, 50, scale=9), "i": np.zeros((40, 50), "i4")}

    first = api.compile(one_node("shop.Relu(x)"), specs=SPECS)
    second = api.compile(one_node("shop.Relu(x)"), specs=edited)

    assert_matches(second(inputs), {"y": inputs["x"] + 1})
    assert_matches(first(inputs), {"y": inputs["x"].clip(0, 6)})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "phrases"),
    [
        ("\nint broken = ;", ["does not compile", "my kernel.cpp:2:"]),
        ("", ["must define", "void example::execute::unit_rows(", "double epsilon"]),
    ],
)
def test_a_faulty_kernel_is_refused_with_its_node(tmp_path, code, phrases):
    spec = shutil.copy(SPECS[0], tmp_path / "ops.yaml")
    spec.write_text(spec.read_text().replace("unit_rows.cpp", "my kernel.cpp"))
    (tmp_path / "my kernel.cpp").write_text(code)
    model = save(one_node("com.example.UnitRows <epsilon = 1> (x)"), tmp_path / "model.onnx")

    result = meshc("compile", model, "--spec", spec, "--emit", "flatbuffer", "-o", tmp_path / "out")
    assert_refused(result, f"y: {tmp_path / 'my kernel.cpp'}", *phrases)
    assert not (tmp_path / "out").exists()


def check(model, folder):
    return meshc("check", save(model, folder / "model.onnx"), *SPEC_FLAGS)


def test_check_says_that_it_takes_a_formula_from_the_spec(tmp_path):
    result = check(one_node("com.example.Snake <alpha = 2.0> (x)"), tmp_path)
    assert (result.exit_code, "formulas in NumPy" in result.stdout) == (0, True)


@pytest.mark.parametrize(("order", "status"), [(2, 0), (1, 1)])
def test_check_compares_a_kernel_with_the_models_own_function(tmp_path, order, status):
    model = parse(f"""
        g (float[40, 50] x) => (float[40, 50] y) {{ y = com.example.UnitRows <epsilon = 0.0> (x) }}
        <domain: "com.example", opset_import: ["": 21]>
        UnitRows <epsilon> (x) => (y) {{ y = LpNormalization <p = {order}> (x) }}""")
    assert check(model, tmp_path).exit_code == status


def test_check_refuses_a_kernel_that_nothing_else_defines(tmp_path):
    result = check(one_node("com.example.UnitRows <epsilon = 1> (x)"), tmp_path)
    assert_refused(result, "y: no reference knows the custom op example.unit_rows")
