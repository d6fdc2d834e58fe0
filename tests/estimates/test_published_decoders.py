"""Reports on decoders, against the speeds in tt-metal's models/tt_transformers/PERF.md.

The host's two constants were fitted to 28 rows, these among them. docs/reference/time.md
has the errors with each model left out.
"""

import json

import pytest

from support.checkpoints import LLAMA_8B, write_config
from support.programs import meshc

LLAMA_1B = LLAMA_8B | {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16}

# The model, the target, tokens/s for one user, and the milliseconds to the first of 128 tokens.
PUBLISHED = [
    (LLAMA_1B, "n150", 87.8, 26),
    (LLAMA_1B, "n300", 105.9, 22),
    (LLAMA_1B, "t3000", 119.8, 32),
    (LLAMA_8B, "n150", 28.3, 104),
    (LLAMA_8B, "n300", 44.2, 67),
    (LLAMA_8B, "t3000", 64.3, 53),
]

pytestmark = pytest.mark.slow


def report(folder, config, *options):
    stats = folder / "stats.json"
    sizes = "--context", 256, "--precision", "performance", "--stats", stats
    result = meshc("report", write_config(folder, config), *sizes, *options)
    assert result.exit_code == 0, result.output
    return json.loads(stats.read_text())


def test_most_published_figures_lie_in_the_likely_range(tmp_path):
    inside = []
    for config, target, tokens_per_s, first_token_ms in PUBLISHED:
        run = report(tmp_path, config, "--target", target)
        assert run["tokens_per_s_per_user"] == pytest.approx(tokens_per_s, rel=0.3)

        figures = {"tokens_per_s_per_user": tokens_per_s, "first_token_ns": first_token_ms * 1e6}
        for key, published in figures.items():
            low, high = run[f"{key}_range"]
            assert high < 3 * low, "a wider range would say little"
            inside.append(low <= published <= high)
    assert sum(inside) >= 2 / 3 * len(inside)


def test_decoding_follows_the_rate_of_dram(tmp_path):
    half, whole, twice = (
        report(tmp_path, LLAMA_8B, "--set", f"chip.dram_bank_gb_per_s={rate}")
        for rate in (12, 24, 48)
    )
    assert whole["tokens_per_s_per_user"] >= 1.4 * half["tokens_per_s_per_user"]
    assert twice["tokens_per_s_per_user"] >= 1.1 * whole["tokens_per_s_per_user"]
