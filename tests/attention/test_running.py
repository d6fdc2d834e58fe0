"""The attention op in every mode, format and layout, and at great lengths."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from meshc.execution import Mode
from meshc.pipeline import Options, lower
from meshc.targets import load_target
from support.attention import (
    LOWEST,
    Graph,
    additive,
    attentions,
    band,
    check,
    expected,
    layer,
    run,
)
from support.models import assert_matches

COUNTERS = ("cores_used", "l1_peak_bytes", "dram_bytes", "noc_bytes", "device_ns")


def masked_layer(**sizes):
    """Causal, with padding that hides whole tiles of keys."""
    padding = additive(np.arange(100) < 45, LOWEST)

    def adjust(graph, scores):
        return graph.Add(graph.Where(band(100, 100), scores, -np.inf), graph.input(padding))

    return layer(adjust, queries=100, keys=100, **sizes)


def n150_with(**changes):
    target = load_target("n150")
    return replace(target, chip=replace(target.chip, **changes))


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ({}, 1e-5),
        ({"level": 0}, 1e-5),
        ({"dtype": "bf16"}, 0.02),
        ({"dtype": "bfp8", "fidelity": "hifi2"}, 0.05),
        ({"fidelity": "hifi3"}, 0.01),
    ],
    ids=str,
)
def test_all_modes_give_the_same_bits_and_counters(options, tolerance):
    graph, output = masked_layer(size=40)
    program = lower(graph.model(output), Options(**options))
    normal, checked, dry = (
        run(program, graph.inputs, mode) for mode in (Mode.NORMAL, Mode.CHECKED, Mode.DRY_RUN)
    )

    assert_matches(normal[0], expected(graph, output), tolerance)
    assert normal[0][output].tobytes() == checked[0][output].tobytes()
    for counter in COUNTERS:
        assert normal[1][counter] == checked[1][counter] == dry[1][counter], counter


def test_each_fidelity_is_nearer_than_the_last():
    graph, output = layer()
    errors = []
    for fidelity in ("lofi", "hifi2", "hifi3", "hifi4", "exact"):
        actual, _ = run(lower(graph.model(output), Options(fidelity=fidelity)), graph.inputs)
        errors.append(np.linalg.norm(actual[output] - expected(graph, output)[output]))
    assert all(later < earlier for earlier, later in pairwise(errors))


@pytest.mark.parametrize(
    "layout",
    ["l1:block_sharded:3x3", "l1:width_sharded:1x8", "l1:height_sharded:1x3", "dram:row_major"],
)
def test_blocks_may_cut_through_heads(layout):
    graph, output = masked_layer(size=72)
    (attention,) = attentions(lower(graph.model(output), Options()))
    check(graph, output, layouts={attention.node: layout})


@pytest.mark.parametrize("kilobytes", [64, 128, 256])
def test_heads_may_be_larger_than_l1(kilobytes):
    reserved = load_target("n150").chip.l1_reserved_bytes
    target = n150_with(l1_bytes=reserved + 1024 * kilobytes)
    check(*masked_layer(size=300, value_size=170, heads=2, batch=1), target=target)


def attention_statistics(graph, output):
    _, statistics = run(lower(graph.model(output), Options()), {}, Mode.DRY_RUN)
    return next(op for op in statistics["ops"] if op["op"] == "attention")


def test_a_band_saves_the_work_on_what_it_hides():
    def windowed(graph, scores):
        return graph.Add(scores, additive(band(1024, 1024, behind=64), LOWEST))

    full, narrow = (
        attention_statistics(*layer(adjust, queries=1024, keys=1024)) for adjust in (None, windowed)
    )
    assert narrow["flops"] < full["flops"] / 4
    assert narrow["noc_bytes"] <= full["noc_bytes"], "it reads hidden tiles, but no more"
    assert narrow["device_ns"] < full["device_ns"]


def long_attention(length, fill):
    """The first tenth of the tokens is padding, so those queries see no key."""
    graph = Graph()
    query, key, value = (graph.random(1, 2, length, 64) for _ in "qkv")
    present = np.arange(length) >= length // 10

    def adjust(graph, scores):
        keys, queries = graph.input(present), graph.input(present[:, None])
        return graph.Add(scores, graph.Where(graph.And(keys, queries), 0.0, fill))

    return graph, graph.attend(query, key, value, adjust)


@pytest.mark.parametrize("fill", [float(LOWEST), -np.inf])
def test_4096_tokens_match_the_reference(fill):
    graph, output = long_attention(4096, fill)
    actual, _ = run(lower(graph.model(output), Options()), graph.inputs, Mode.NORMAL)
    assert_matches(actual, expected(graph, output))

    mean = graph.inputs["input2"][0, 0].mean(axis=0)
    blind = np.full(64, np.nan) if fill == -np.inf else mean
    np.testing.assert_allclose(actual[output][0, 0, 0], blind, atol=1e-6)


def test_memory_is_linear_in_the_length():
    def dram_bytes(length):
        graph, output = long_attention(length, -np.inf)
        program = lower(graph.model(output), Options(level=0))
        return program.memory_plan.dram_bytes

    assert dram_bytes(8192) < 2.1 * dram_bytes(4096) < 2.1**2 * dram_bytes(2048)
