"""`generate`, `check`, `report` and `compile` on checkpoints."""

import json
import re
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
from huggingface_hub.errors import GatedRepoError, LocalEntryNotFoundError

from meshc.check import decoder as decoder_check
from meshc.check.difference import Tolerance
from meshc.demo import MODEL
from meshc.frontends.checkpoint import find_checkpoint
from meshc.targets import load_target
from meshc.toolchain import find_mpi
from support.checkpoints import (
    FAMILIES,
    edit_json,
    greedy,
    random_ids,
    write_checkpoint,
    write_config,
)
from support.programs import ON_LOOPBACK, assert_refused, execute, meshc, snapshot, succeed


def test_generate_streams_text_and_gives_its_figures_apart(llama, tmp_path):
    from transformers import AutoTokenizer

    tokenizer, stats = AutoTokenizer.from_pretrained(llama[0]), tmp_path / "stats.json"
    ids = tokenizer("Once").input_ids
    whole = tokenizer.decode(ids + greedy(llama[1], ids, 6), skip_special_tokens=True)

    result = meshc(
        "generate", llama[0], "--prompt", "Once", "--max-new-tokens", 6, "--stats", stats
    )
    assert result.stdout == whole.removeprefix("Once") + "\n"
    assert "6 tokens after a prompt of 6" in result.stderr and "(estimated)" in result.stderr

    run = json.loads(stats.read_bytes())
    assert (run["function"], run["pcie_bytes"]) == ("decode", 8)
    host_ns = load_target("n150").chip.timing.token_ns
    assert run["tokens_per_s_per_user"] == pytest.approx(1e9 / (run["device_ns"] + host_ns))


@pytest.mark.parametrize(
    ("arguments", "phrases"),
    [
        (["generate", "--prompt", "x" * 40, "--context", 32], ["42 tokens", "--context"]),
        (["generate", "--prompt", "x" * 200], ["202 tokens", "holds 128"]),
        (["generate", "--prompt", "x", "--target", "npu1"], ["is an array", "n150"]),
        (["generate", "--prompt", "x", "--stats", "config.json"], ["is an input"]),
        (["report", "--batch", 0], ["--batch 0"]),
        (["report", "--context", 10**9], ["from 1 to 16,777,216"]),
        (["report", "--context", 64, "--prompt-tokens", 65], ["65 tokens"]),
        (["report", "--dim", "batch=2"], ["leave out --dim", "--batch"]),
        (["run"], ["meshc generate"]),
    ],
    ids=lambda value: str(value[-1])[:20],
)
def test_refusals(arguments, phrases, copy, monkeypatch):
    monkeypatch.chdir(copy)
    before = snapshot(copy)
    assert_refused(meshc(arguments[0], copy, *arguments[1:]), *phrases)
    assert snapshot(copy) == before


def test_text_needs_a_tokenizer_and_a_chat_its_template(copy):
    edit_json(copy / "tokenizer_config.json", ["chat_template"])
    assert_refused(meshc("generate", copy, "--prompt", "x", "--chat"), "leave out --chat")
    (copy / "tokenizer.json").unlink()
    assert_refused(meshc("generate", copy, "--prompt", "x"), "no tokenizer.json")


def test_learned_positions_bound_the_context(tmp_path):
    folder = write_config(tmp_path, FAMILIES["gpt2"] | {"model_type": "gpt2"})
    assert_refused(meshc("report", folder, "--context", 129), "embeddings for 128 positions")


def test_a_checkpoints_options_are_refused_for_other_models():
    assert_refused(meshc("report", MODEL, "--batch", 2), "--batch is for a checkpoint", "--dim")


@pytest.fixture
def hub(llama, tmp_path, monkeypatch):
    """Serves the checkpoint as a/b, and lists what was asked for."""
    asked = []

    def download(name, file, revision=None):
        if name == "a/gated":
            raise GatedRepoError("401", response=SimpleNamespace(headers={}, request=None))
        if name != "a/b" or not (llama[0] / file).exists():
            raise LocalEntryNotFoundError(file)
        asked.append((file, revision))
        path = tmp_path / "snapshots" / "c0ffee" / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes((llama[0] / file).read_bytes())
        return str(path)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda name, revision: [])
    return asked


def test_the_hub_gives_what_a_command_needs_from_one_commit(hub):
    assert meshc("report", "hf:a/b@v2").exit_code == 0
    assert hub == [("config.json", "v2")]

    hub.clear()
    assert meshc("generate", "hf:a/b", "--prompt", "x", "--max-new-tokens", 1).exit_code == 0
    assert {revision for file, revision in hub if file != "config.json"} == {"c0ffee"}


def test_an_onnx_file_on_the_hub_comes_first(hub, llama):
    (llama[0] / "model.onnx").touch()
    try:
        assert find_checkpoint("hf:a/b") is None
        assert find_checkpoint("hf:a/b/config.json").name == "b"
    finally:
        (llama[0] / "model.onnx").unlink()


@pytest.mark.parametrize("command", [["report"], ["generate", "--prompt", "x"]], ids=str)
def test_a_gated_or_absent_repository(hub, command):
    assert_refused(meshc(*command, "hf:a/gated"), "is gated", "HF_TOKEN")
    assert_refused(meshc(*command, "hf:a/absent"), "found no config.json", "check the name")


def test_check_passes_in_f32_and_fails_in_four_bits(llama):
    result = meshc("check", llama[0], "--prompt", "Once", "--max-new-tokens", 20)
    assert result.exit_code == 0 and "Compared with transformers" in result.stdout
    assert re.search(r"top-1 agreement +100.0% +\(20 of 20\)", result.stdout)

    result = meshc("check", llama[0], "--prompt", "Once", "--dtype", "bfp4")
    assert result.exit_code == 1 and "a DEPARTURE" in result.stdout


def test_check_needs_neither_pytorch_nor_a_tokenizer(copy, monkeypatch):
    (copy / "tokenizer.json").unlink()
    monkeypatch.setattr(decoder_check, "find_spec", lambda name: None)
    result = meshc("check", copy, "--max-new-tokens", 4)
    assert result.exit_code == 0 and "Compared with NumPy" in result.stdout


def test_a_near_tie_is_told_from_a_departure():
    expected = np.tile(np.array([10, 9.9995, 8, 7, 6, 5, 4], "f4"), (3, 1))
    actual, tolerance = expected.copy(), Tolerance.usual(is_narrow=False)
    actual[1, 1] += 0.0009
    tied = decoder_check.judge(actual, expected, tolerance, "", 4)
    assert (tied.top_1, tied.top_5, tied.matches) == (2, 3, True)

    actual[2, 5] = 11
    wrong = decoder_check.judge(actual, expected, tolerance, "", 4)
    assert (wrong.top_1, wrong.top_5, wrong.matches) == (1, 2, False)
    assert [(x.position, x.is_near_tie) for x in wrong.disagreements] == [(5, True), (6, False)]


def tokens_flags(prompts):
    return [word for ids in prompts for word in ("--tokens", ",".join(map(str, ids)))]


def answers_of(result):
    return [list(map(int, line.split(","))) for line in result.stdout.splitlines()]


def test_the_executable_generates_transformers_ids(tmp_path):
    """With LongRoPE, whose frequencies change on the way for the first prompt."""
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 2, "long_factor": [3.0, 5.0]}
    changes = {"rope_parameters": rope, "original_max_position_embeddings": 38}
    model = write_checkpoint(tmp_path / "phi", "phi3", **changes, num_hidden_layers=4)
    sizes = ["--batch", 2, "--context", 48, "--chunk", 32]
    assert meshc("compile", tmp_path / "phi", *sizes, "-o", tmp_path / "out").exit_code == 0

    prompts, executable = [random_ids(35), random_ids(3, seed=1)], tmp_path / "out" / "model"
    result = succeed(executable, *tokens_flags(prompts), "--max-new-tokens", 8)
    assert answers_of(result) == [greedy(model, ids, 8) for ids in prompts]

    assert "--tokens" in succeed(executable, "--help").stdout
    assert_refused(execute(executable), "--tokens")
    assert_refused(execute(executable, "--tokens", "1,x"), "token ids")
    assert_refused(execute(executable, "--tokens", "101"), "no token 101")
    assert_refused(execute(executable, *tokens_flags([[1] * 49])), "49 tokens", "--context")
    assert_refused(execute(executable, *tokens_flags([[1]] * 3)), "3 prompts", "--batch")


@pytest.mark.slow
def test_the_executable_generates_over_mpi(llama, tmp_path):
    flags = ["--target", "n300", "--context", 32, "--mpi"]
    assert meshc("compile", llama[0], *flags, "-o", tmp_path).exit_code == 0

    ids = random_ids(7)
    command = [find_mpi().launcher, "-n", 2, tmp_path / "model", *tokens_flags([ids])]
    result = succeed(*command, "--max-new-tokens", 5, env=ON_LOOPBACK, timeout=120)
    assert answers_of(result) == [greedy(llama[1], ids, 5)]
