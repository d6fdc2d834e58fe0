"""Values past a stated limit are refused before anything is planned."""

import pytest

import meshc
from meshc.errors import MeshcError
from support.checkpoints import LLAMA_8B, write_config
from support.programs import assert_refused
from support.programs import meshc as command


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"hidden_size": 1 << 17, "intermediate_size": 1 << 24}, [], "parameters, and the limit"),
        ({"num_hidden_layers": 513}, [], "from 1 to 512"),
        ({"rope_theta": 1e-300}, [], "from 1e-30 to 1e30"),
        ({}, ["--context", (1 << 24) + 1], "from 1 to 16,777,216"),
        ({}, ["--prompt-tokens", 100_000, "--chunk", 1], "give at least 13"),
        ({}, ["--set", "chip.clock_ghz=1e-320"], "out of range"),
        ({}, ["--set", "chip.dram_bank_gb_per_s=1e308"], "out of range"),
        ({}, ["--set", "chip.timing.launch_ns=1e308"], "out of range"),
    ],
)
def test_a_size_or_a_rate(changes, options, message, tmp_path):
    write_config(tmp_path, LLAMA_8B | changes)
    assert_refused(command("report", tmp_path, *options), message)


def test_the_extreme_rates_themselves_give_a_page(tmp_path):
    small = {"num_hidden_layers": 1, "intermediate_size": 32, "vocab_size": 32, "hidden_size": 64}
    write_config(tmp_path, LLAMA_8B | small | {"num_attention_heads": 8})
    vary = {"chip.clock_ghz": [1e-30, 1e30], "chip.dram_bank_gb_per_s": [1e-30, 1e30]}
    sweep = meshc.sweep(tmp_path, vary, jobs=1, level=1)
    sweep.save(tmp_path / "s.html")
    assert all(row["fits"] for row in sweep.rows)


def test_the_patterns_of_a_precision_file(tmp_path):
    rules = {"nodes": {f"n{at}": {"weights": "bfp8"} for at in range(16_385)}}
    with pytest.raises(MeshcError, match="16,385 patterns, and the limit is 16,384"):
        meshc.sweep(write_config(tmp_path, LLAMA_8B), "batch=1", precision=rules)


@pytest.mark.parametrize("values", ["1," * 10**6 + "1", range(10**18)], ids=["text", "range"])
def test_the_values_of_a_sweep(values, tmp_path):
    with pytest.raises(MeshcError, match="too many points, and the limit is 4,096"):
        meshc.sweep(write_config(tmp_path, LLAMA_8B), {"chip.clock_ghz": values})


def test_the_ops_of_an_mlir_file(tmp_path):
    type = "tensor<4xf32>"
    ops = "".join(f'%v{at} = "ttir.relu"(%x) : ({type}) -> {type}\n' for at in range(200_000))
    text = f"func.func @main(%x: {type}) -> {type} {{\n{ops}return %x : {type}\n}}"
    (tmp_path / "m.mlir").write_text(text)
    assert_refused(command("report", tmp_path / "m.mlir"), "over 200,000 nodes")


def test_the_bytes_of_an_mlir_file(tmp_path):
    with (tmp_path / "m.mlir").open("wb") as file:
        file.truncate((8 << 30) + 1)
    assert_refused(command("report", tmp_path / "m.mlir"), "larger than 8 GiB")
    (tmp_path / "m.mlir").unlink()


@pytest.mark.parametrize("call", [meshc.compile_decoder, lambda *x, **y: meshc.sweep(*x, "", **y)])
def test_a_misspelt_keyword(call, tmp_path):
    with pytest.raises(MeshcError, match="no option 'weight'; did you mean 'weights'"):
        call(write_config(tmp_path, LLAMA_8B), weight="bfp8")
