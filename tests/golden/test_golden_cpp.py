"""The emitted text, which `make goldens` refreshes."""

from pathlib import Path

import pytest

from meshc.demo import MODEL
from meshc.emitting import compile_to_cpp
from meshc.pipeline import Options
from support.models import save
from support.programs import meshc
from support.samples import transformer_block
from support.stacks import decoder

EXPECTED = Path(__file__).with_name("expected")


def emit(model, folder, *options):
    result = meshc("compile", model, "--no-build", "-o", folder, *options)
    assert result.exit_code == 0, result.stderr
    return folder


@pytest.mark.parametrize("file", ["model.cpp", "model.h", "main.cpp", "CMakeLists.txt"])
def test_the_demo(golden, tmp_path, file):
    folder = emit(MODEL, tmp_path, "--dim", "images=360")

    golden(EXPECTED / "digits" / file, (folder / file).read_text())


def test_a_transformer_block_in_bfp8(golden, tmp_path):
    model = save(transformer_block().model, tmp_path / "transformer.onnx")

    folder = emit(model, tmp_path / "out", "--dtype", "bfp8", "--fidelity", "hifi2")

    golden(EXPECTED / "transformer" / "model.cpp", (folder / "model.cpp").read_text())


def test_a_decoder_whose_layers_are_one_function(golden, tmp_path):
    model = save(decoder(6).model, tmp_path / "decoder.onnx")
    folder = tmp_path / "out"
    state = [f"past.{index}=present.{index}" for index in range(6)]

    compile_to_cpp(model, folder, Options(state=state), build=False)

    golden(EXPECTED / "decoder" / "model.cpp", (folder / "model.cpp").read_text())
