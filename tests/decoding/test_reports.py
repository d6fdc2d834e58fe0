"""What a decoder moves and what fits, from a config alone."""

import json
import re

import pytest

import meshc as package
from support.checkpoints import LLAMA_8B, random_ids, write_config
from support.programs import assert_refused, meshc

TWO_LAYERS = LLAMA_8B | {"num_hidden_layers": 2, "vocab_size": 4096}
LAYER_WEIGHTS = 4096 * (2 * 4096 + 2 * 1024 + 3 * 14336)
CACHED_VALUES = 2 * 1024
"""For each token and layer."""


def report(folder, config, *flags):
    result = meshc("report", write_config(folder, config), *flags, "--stats", folder / "s.json")
    assert result.exit_code == 0, result.stderr
    return json.loads((folder / "s.json").read_bytes())


def test_a_step_reads_the_weights_and_the_live_cache_once(tmp_path):
    flags = ["--dtype", "bf16", "--batch", 32, "--context", 16384, "--prompt-tokens", 4000]
    run = report(tmp_path, TWO_LAYERS, *flags, "-o", tmp_path / "page.html")
    weights, cache = 2 * (2 * LAYER_WEIGHTS + 4096 * 4096), 2 * 2 * 32 * CACHED_VALUES

    assert run["dram_bytes"] == pytest.approx(weights + cache * 4001, rel=0.03)
    assert run["pcie_bytes"] == 2 * 32 * 4
    assert run["decoder"]["dram_bytes"]["cache"] == pytest.approx(cache * 16384, rel=1e-3)
    # The embedding is stored too, and sharding a weight over 12 banks pads it.
    assert 1 <= run["decoder"]["dram_bytes"]["weights"] / (weights + 2 * 4096 * 4096) < 1.04
    assert {"first_token_ns", "tokens_per_s_per_user"} <= set(run["estimated"])
    assert "model.layers.1.mlp.gate_proj" in {op["name"] for op in run["ops"]}
    assert "Largest context" in (tmp_path / "page.html").read_text()


def test_a_step_reads_only_the_chosen_experts(tmp_path):
    run = report(tmp_path, TWO_LAYERS | {"model_type": "mixtral"}, "--dtype", "bf16")
    layer = LAYER_WEIGHTS + 3 * 4096 * 14336
    assert run["dram_bytes"] == pytest.approx(2 * (2 * layer + 4096 * 4096), rel=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["n150", "n300"])
def test_the_largest_context_fits_and_the_next_is_refused(target, tmp_path):
    flags = ["--target", target, "--dtype", "bf16", "--batch", 32]
    largest = report(tmp_path, TWO_LAYERS, *flags)["max_context"]
    assert report(tmp_path, TWO_LAYERS, *flags, "--context", largest)["max_context"] == largest

    refusal = meshc("report", tmp_path, *flags, "--context", largest + 1)
    assert_refused(refusal, "does not fit", f"--context {largest}")


def test_weights_that_do_not_fit(tmp_path):
    folder = write_config(tmp_path, TWO_LAYERS | {"intermediate_size": 200_000})
    assert_refused(meshc("report", folder), "at any context", "--precision")


def test_a_report_counts_what_a_real_run_does(llama, tmp_path):
    config, sizes = (
        json.loads((llama[0] / "config.json").read_bytes()),
        {"context": 96, "chunk": 32},
    )
    run = report(tmp_path, config, "--context", 96, "--chunk", 32, "--prompt-tokens", 70)

    with package.compile_decoder(llama[0], prompt_tokens=70, **sizes) as decoder:
        decoder.generate([random_ids(70)], 2)
        for key in ("dram_bytes", "noc_bytes", "flops", "first_token_ns", "tokens_per_s_per_user"):
            assert decoder.stats[key] == pytest.approx(run[key])


@pytest.mark.slow
def test_llama_8b_fits_as_tenstorrent_serves_it(tmp_path):
    recipe = ["--precision", "performance"]
    assert 65536 <= report(tmp_path, LLAMA_8B, *recipe, "--context", 65536)["max_context"] < 131072

    refusal = meshc("report", tmp_path, *recipe, "--batch", 32, "--context", 8192)
    assert_refused(refusal, "does not fit")
    assert 2048 <= int(re.search(r"--context (\d+)", refusal.stderr)[1]) < 4096
