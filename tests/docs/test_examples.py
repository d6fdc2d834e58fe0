"""The commands, Python and specs that the manual shows work, with small stand-ins for models."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import meshc
from docs.pages import PAGES, blocks_of, run
from meshc.custom import load_custom_ops
from meshc.tensor_files import write_tensors
from support.checkpoints import write_checkpoint, write_tokenizer
from support.models import make_model, node, random_floats, save
from support.programs import REPOSITORY

# Capitals, brackets and dots stand for the reader's own words.
SYNOPSIS = re.compile(r"\[|\.\.\.|(?<!\S)[A-Z]{3,}\b")

# These models are exported from PyTorch first, or come with tt-mlir.
TOO_LARGE = re.compile(r"build/models/|_layer\.mlir")

# test_extensions.py runs these.
EXTENDS_MESHC = re.compile(r"^@(lowers|rules\.on)\b")

RUNS_EXECUTABLE = re.compile(r"out/(model|meshc-run) ")

COLLECTS_CASES = re.compile(r".*BackendTest.*")

MPI_ON_LOOPBACK = {"UCX_TLS": "self,sm", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}


def examples_in(language):
    return [
        pytest.param(text, id=page.name, marks=[pytest.mark.slow] * ("--mpi" in text))
        for page in PAGES
        if page.name != "tutorial.md"
        for kind, text in blocks_of(page)
        if kind == language and not EXTENDS_MESHC.match(text)
    ]


def commands_in(text):
    lines = (line.strip() for line in text.replace("\\\n", " ").splitlines())
    return [
        line
        for line in lines
        if line.startswith(("meshc ", "out/", "mpiexec "))
        and not SYNOPSIS.search(line.partition(" #")[0])
        and not TOO_LARGE.search(line)
    ]


def write_stand_in(example):
    """model.onnx and its inputs, with the open dimensions and the inputs that the example names."""
    shape, sizes = [], []
    for name, usual in (("batch_size", 8), ("sequence_length", 16)):
        bound = re.search(rf'{name}(?:=|": )(\d+)', example)
        shape.append(name if bound else usual)
        sizes.append(int(bound[1]) if bound else usual)

    names = ["input_ids", *["attention_mask"] * ("attention_mask" in example)]
    nodes = [node("Gather", ["table", "input_ids"], "rows"), node("MatMul", ["rows", "w"], "fc1")]
    weights = {"table": random_floats(50, 64), "w": random_floats(64, 64)}
    save(make_model(nodes, dict.fromkeys(names, ("i8", shape)), ["fc1"], weights), "model.onnx")

    inputs = dict.fromkeys(names, np.ones(sizes, "i8"))
    for archive in re.findall(r"--inputs (\w+\.npz)", example) or ["x.npz"]:
        np.savez(archive, **inputs)
    write_tensors(Path("in"), inputs)
    return inputs


def write_sharded_mlp():
    """mlp.mlir and in.npz, from the first example of jax.md."""
    pytest.importorskip("jax")
    names = {}
    exec(dict(reversed([*blocks_of(REPOSITORY / "docs" / "guide" / "jax.md")]))["python"], names)

    lowered = names["mlp"].trace(*names["arrays"]).lower(lowering_platforms=("cpu",))
    Path("mlp.mlir").write_text(lowered.as_text())
    inputs = {f"arg{number}": array for number, array in enumerate(names["arrays"])}
    np.savez("in.npz", **inputs)
    write_tensors(Path("in"), inputs)


def write_llama(name):
    pytest.importorskip("transformers")
    write_checkpoint(Path(name), "llama", max_position_embeddings=8192)
    write_tokenizer(Path(name), chat_template="{{ messages[0].content }}")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in MPI_ON_LOOPBACK.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize("text", [each for each in examples_in("sh") if commands_in(*each.values)])
def test_commands(text):
    commands = commands_in(text)
    shutil.copytree(REPOSITORY / "examples" / "custom_ops", ".", dirs_exist_ok=True)
    Path("model.mlir").write_text(
        dict(blocks_of(REPOSITORY / "docs" / "internals" / "passes.md"))["mlir"]
    )
    if any("mlp.mlir" in command for command in commands):
        write_sharded_mlp()

    for command in commands:
        words = shlex.split(command, comments=True)
        if words[1] == "generate" or "".join(words[2:3]).startswith("llama"):
            write_llama("llama")
            command = command.replace(words[2], "llama", 1)
        elif words[0] == "meshc" and re.match(r"hf:|.*\.onnx$", "".join(words[2:3])):
            write_stand_in(command)
            command = command.replace(words[2].rpartition("=")[2], "model.onnx", 1)
        if words[1] == "compile" and not any(map(RUNS_EXECUTABLE.search, commands)):
            command = command.replace("compile", "compile --no-build", 1)

        status, printed = run(command)
        assert status == 0, f"{command}\n{printed}"


@pytest.mark.parametrize("text", examples_in("python"))
def test_python(text):
    code = compile(COLLECTS_CASES.sub("", text), "example", "exec")
    if "import jax" in text:
        pytest.importorskip("jax")
    if '"llama/"' in text:
        write_llama("llama")

    ids = write_stand_in(text)["input_ids"]
    reshape = {"x": random_floats(2, 6), "shape": np.array([3, 4])}
    model = make_model([node("Reshape", ["x", "shape"], "y")], reshape, ["y"])

    exec(code, {"meshc": meshc, "np": np, "ids": ids, "mask": ids, "model": model, **reshape})


@pytest.mark.parametrize(
    "text", [each for each in examples_in("yaml") if "dialects:" in each.values[0]]
)
def test_specs(text):
    Path("spec.yaml").write_text(text)

    if "family:" in text and "include:" not in text:  # Only --spec brings meshc's families along.
        assert load_custom_ops("spec.yaml")
    else:
        status, printed = run("meshc gen spec.yaml -o out")
        assert status == 0, printed
