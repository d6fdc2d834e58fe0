"""Reading precision files, and how the options combine."""

import pytest

from meshc.errors import MeshcError, Note
from meshc.precision import RECIPES, load_precision, recipe_for
from meshc.targets import load_target
from support.precision import language_model, lowered

GOOD = """\
version: 1
default: {activations: bf16, weights: bfp8, state: bfp8, fidelity: hifi2}
nodes:
  "*.gate_proj": {weights: bfp4, fidelity: lofi}
"""
N150 = load_target("n150")


def spelt(settings):
    return {key: str(value) for key, value in settings.given().items()}


def write(tmp_path, text):
    path = tmp_path / "p.yaml"
    path.write_bytes(text.encode())
    return path


def test_a_file_as_people_save_it_equals_its_dict(tmp_path):
    typed = "\ufeff" + GOOD.replace("hifi2", "HiFi2").replace("weights", "Weights")
    default = {"activations": "bf16", "weights": "bfp8", "state": "bfp8", "fidelity": "hifi2"}
    rules = {"default": default, "nodes": {"*.gate_proj": {"weights": "bfp4", "fidelity": "lofi"}}}

    precision = load_precision(write(tmp_path, typed.replace("\n", "\r\n")))
    assert precision == load_precision(rules)
    assert spelt(precision.default) == default
    assert spelt(precision.nodes[0].settings) == {"weights": "bfp4", "fidelity": "lofi"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version: 1\n", "", "p.yaml:1:1: add version"),
        ("version: 1", "version: 2\nnew: 1", "p.yaml:1:.*upgrade meshc"),
        ("default", "defaults", "p.yaml:2:.*did you mean 'default'"),
        ("{weights: bfp4", "{weight: bfp4", "p.yaml:4:.*did you mean 'weights'"),
        ("bfp4", "bfp4_b", "p.yaml:4:.*did you mean 'bfp4'"),
        ("lofi", "low", "p.yaml:4:.*not one of lofi, hifi2"),
        ("bfp4", "", "p.yaml:4:.*not one of f32"),
        ("bfp4", "f8", "p.yaml:4: weights: n150 has no f8.*f32, bf16, bfp8, bfp4"),
        ('"*.gate_proj"', "*.gate_proj", "p.yaml:4:.*in quotes"),
        ('"*.gate_proj"', "*gate_proj", "p.yaml:4:.*in quotes"),
        ("{weights: bfp4, fidelity: lofi}", "bfp4", "p.yaml:4:.*write a rule such as"),
        ("{weights: bfp4, fidelity: lofi}", "", "p.yaml:4:.*the rule is empty"),
        ('  "*', '  - "*', "p.yaml:4:.*write PATTERN: RULE"),
        ("nodes:", 'nodes:\n  "*.gate_proj": {state: f32}', "p.yaml:5:.*also on line 4"),
    ],
)
def test_a_fault_is_named_with_its_line_and_cure(tmp_path, old, new, message):
    with pytest.raises(MeshcError, match=message):
        load_precision(write(tmp_path, GOOD.replace(old, new)), N150)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "perfomance"}, "no such file; did you mean 'performance'"),
        ({"precision": "bf16"}, "use --dtype bf16"),
        ({"precision": 8}, "a file, a recipe's name or a dict"),
        ({"precision": {"weights": "bfp8"}}, "^precision: unknown key 'weights'.*default"),
        ({"weights": "bfp9"}, "--weights bfp9: n150 has only the formats"),
        ({"precision": "performance", "target": "mfma-mesh"}, "mfma-mesh has no bfp8"),
        ({"precision": {"default": {"fidelity": "lofi"}}, "target": "mfma-mesh"}, "has none"),
        ({"precision": {"default": {"weights": "f32"}}, "target": "wmma-mesh"}, "has no f32"),
        ({"precision": "accuracy", "target": "npu1"}, "leave out --precision: npu1 is an array"),
        ({"weights": "bfp8", "target": "npu1"}, "leave out --weights: npu1 is an array"),
    ],
)
def test_bad_options_are_refused_before_the_model_is_read(options, message):
    with pytest.raises(MeshcError, match=message):
        lowered("absent.onnx", **options)


def test_the_default_overrides_dtype_and_the_other_options_override_it():
    rules = {"default": {"activations": "f32", "weights": "bf16", "fidelity": "hifi4"}}
    precision = load_precision(rules, N150, dtype="bfp8", weights="bfp4", fidelity="lofi")

    expected = {"activations": "native", "weights": "bfp4", "state": "bfp8", "fidelity": "lofi"}
    assert spelt(precision.default) == expected


def test_a_dtype_that_changes_nothing_is_pointed_out():
    with pytest.warns(Note, match="--dtype f32 changes nothing"):
        lowered(language_model(1), precision="performance", dtype="f32")


@pytest.mark.parametrize(
    ("asked", "model_type", "billions", "layers", "expected"),
    [
        ("performance", "llama", 1.24, 16, "performance"),
        ("performance", "mistral", 7.25, 32, "performance"),
        ("performance", "qwen2", 7.62, 28, "accuracy"),
        ("accuracy", "llama", 8.03, 32, "accuracy-llama"),
        ("accuracy", "phi3", 3.82, 32, "accuracy-llama"),
        ("accuracy", "qwen3", 32.8, 64, "accuracy"),
        ("accuracy", "llama", 70.55, 80, "performance"),
        ("Accuracy", "qwen2", 72.7, 80, "performance"),
    ],
)
def test_a_recipe_follows_the_family_and_size(asked, model_type, billions, layers, expected):
    found = recipe_for(asked, model_type=model_type, parameters=billions * 1e9, layers=layers)
    assert found == load_precision(expected)
    assert [load_precision(name) for name in RECIPES].count(found) == 1


@pytest.mark.parametrize("given", [None, "my.yaml", "accuracy-llama", {"default": {}}])
def test_anything_else_is_left_as_it_is(given):
    assert recipe_for(given, model_type="qwen2", parameters=72e9, layers=80) is given
