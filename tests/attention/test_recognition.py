"""Attention is found however it is spelled, and gives what the source graph gives."""

import numpy as np
import pytest

import meshc
from meshc.frontends import load_model
from meshc.ir.recipes import evaluate
from meshc.passes.graph import GRAPH_PASSES, SpecialiseAttention
from meshc.pipeline import Options, lower
from support.attention import (
    LOWEST,
    Graph,
    additive,
    attentions,
    band,
    check,
    expected,
    kinds,
    layer,
    run,
)
from support.models import assert_matches, random_floats
from support.traffic import dry_statistics

MOVES = {"transpose", "rearrange", "slice", "broadcast", "concat"}
CAUSAL = band(70, 70)

# The first sequence is padded on the left, and the second has no token at all.
PRESENT = np.stack([np.arange(70) >= 40, np.zeros(70, bool)]).reshape(2, 1, 1, 70)


def adding(mask):
    return lambda graph, scores: graph.Add(scores, mask)


@pytest.mark.parametrize(
    "shape",
    [
        (70,),
        (70, 1),
        (70, 70),
        (2, 1, 1, 70),
        (2, 1, 70, 70),
        (3, 70, 70),
        (3, 1, 70),
        (2, 3, 1, 1),
    ],
)
def test_masks_broadcast_in_any_way(shape):
    check(*layer(lambda graph, scores: graph.Add(graph.random(*shape), scores)))
    visible = random_floats(*shape) > -0.5
    check(*layer(lambda graph, scores: graph.Where(graph.input(visible), scores, -1e9)))


@pytest.mark.parametrize("fill", [float(LOWEST), -1e9, -np.inf])
@pytest.mark.parametrize("guard", [False, True])
def test_rows_without_a_key_are_uniform_nan_or_zero_as_in_the_source(fill, guard):
    def adjust(graph, scores):
        causal = graph.Where(CAUSAL, scores, fill)
        return graph.Add(causal, graph.input(additive(PRESENT, fill)))

    _, attention = check(*layer(adjust, guard=guard))

    # With a finite mask, such a row attends to later tokens too.
    assert (attention.band is not None) == (fill == -np.inf)


@pytest.mark.parametrize("guard", [False, True])
@pytest.mark.parametrize("poisoned", ["input0", "input1", "input2"])
def test_nan_spreads_as_in_the_source_even_from_masked_keys(poisoned, guard):
    mask = additive(np.arange(70) < 20, LOWEST)
    graph, output = layer(lambda graph, scores: graph.Add(scores, graph.input(mask)), guard=guard)
    graph.inputs[poisoned][0, 50, 7] = np.nan
    check(graph, output)


@pytest.mark.parametrize(
    ("visible", "fill", "is_band"),
    [
        (band(70, 100), LOWEST, True),
        (band(70, 100, ahead=30), -1e9, True),
        (band(70, 100, behind=5, ahead=3), -np.inf, True),
        (band(70, 100, ahead=-40), -np.inf, True),
        (~band(70, 100), -np.inf, True),
        (band(70, 100, ahead=-40), LOWEST, False),
        (band(70, 100), -3.0, False),
        (band(70, 100) ^ (np.arange(7000).reshape(70, 100) == 4002), -np.inf, False),
    ],
)
def test_a_constant_mask_becomes_a_band_only_if_that_changes_nothing(visible, fill, is_band):
    _, attention = check(*layer(adding(additive(visible, fill)), keys=100, batch=1))
    assert (attention.band is not None, len(attention.operands)) == (is_band, 3 + (not is_band))


def test_a_mask_that_hides_nothing_is_dropped():
    _, attention = check(*layer(lambda graph, x: graph.Where(CAUSAL | CAUSAL.T, x, -np.inf)))
    assert len(attention.operands) == 3
    assert not attention.adjust.steps


@pytest.mark.parametrize(
    "sizes",
    [
        {"size": 64, "heads": 6, "group": 3},
        {"size": 40, "heads": 4, "group": 4},
        {"size": 7, "value_size": 19, "heads": 9},
        {"size": 80, "value_size": 48, "queries": 1, "keys": 150},
        {"size": 16, "queries": 33, "keys": 5},
    ],
    ids=str,
)
def test_heads_are_read_and_written_in_place(sizes):
    program, attention = check(*layer(**sizes))
    assert not kinds(program) & MOVES
    assert attention.heads.group == sizes.get("group", 1)


def test_grouped_heads_of_a_cache_are_not_repeated():
    graph = Graph(opset=23)
    query, key, value = graph.random(2, 6, 3, 24), *(graph.random(2, 2, 90, 24) for _ in "kv")
    program, attention = check(graph, graph.Attention(query, key, value))
    assert not kinds(program) & MOVES
    assert attention.heads is None


@pytest.mark.parametrize(
    ("queries", "mask", "level"),
    [(1, (2, 1, 1, 300), 2), (1, (1, 6, 1, 300), 1), (3, (3, 300), 2), (3, (2, 6, 3, 1), 1)],
)
def test_few_grouped_queries_read_their_cache_once(queries, mask, level):
    graph = Graph(opset=23)
    query = graph.random(2, 6, queries, 64)
    key, value = (graph.random(2, 2, 300, 64) for _ in "kv")
    bias = graph.Expand(graph.random(*mask), [1, 1, 1, 300])
    output = graph.Attention(query, key, value, bias)
    check(graph, output, level=level)

    stats = dry_statistics(graph.model(output), resident=(key, value), level=level)
    (counted,) = (op for op in stats["ops"] if op["op"] == "attention")
    assert counted["dram_bytes"] == 2 * (2 * 2 * 320 * 64 * 4)


@pytest.mark.parametrize("interleaved", [False, True])
def test_one_projection_may_hold_queries_keys_and_values(interleaved):
    graph = Graph()
    shape, order = ([1, 50, 4, 3, 24], [3, 0, 2, 1, 4])
    if not interleaved:
        shape, order = [1, 50, 3, 4, 24], [2, 0, 3, 1, 4]
    parts = graph.Transpose(graph.Reshape(graph.random(1, 50, 288), shape), perm=order)

    output = graph.join_heads(graph.attend(*(graph.Gather(parts, index) for index in range(3))))
    assert not kinds(check(graph, output)[0]) & MOVES


@pytest.mark.parametrize("size", [6, 24, 32, 64, 80, 96])
def test_rotary_embeddings_turn_heads_where_they_stand(size):
    graph = Graph(opset=23)
    angles = random_floats(2, 40, size // 2, scale=3)
    query, key = (
        graph.RotaryEmbedding(
            graph.random(2, 40, size * n), np.cos(angles), np.sin(angles), num_heads=n
        )
        for n in (4, 2)
    )
    value = graph.random(2, 40, 64)
    output = graph.Attention(query, key, value, q_num_heads=4, kv_num_heads=2, is_causal=1)

    program, attention = check(graph, output)
    assert "rotary" in kinds(program)
    assert not kinds(program) & MOVES
    assert attention.heads.group == 2
    assert attention.band.ahead == 0


def test_heads_may_be_folded_into_the_batch_round_the_mask():
    graph = Graph()
    query, key, value = (
        graph.Reshape(graph.split_heads(x, 3, 32), [6, -1, 32])
        for x in (graph.Div(graph.random(2, 20, 96), 3.0), *(graph.random(2, 70, 96) for _ in "kv"))
    )
    scores = graph.Reshape(
        graph.MatMul(query, graph.Transpose(key, perm=[0, 2, 1])), [2, 3, 20, 70]
    )
    masked = graph.Max(graph.Add(scores, graph.input(additive(PRESENT, LOWEST))), float(LOWEST))
    weights = graph.Softmax(graph.Reshape(masked, [6, 20, 70]), axis=-1)
    output = graph.join_heads(graph.Reshape(graph.MatMul(weights, value), [2, 3, 20, 32]))

    assert not kinds(check(graph, output)[0]) & MOVES


def test_the_attention_op_caps_scores_and_clears_blind_rows():
    graph = Graph(opset=23)
    inputs = [graph.random(2, 3, 70, 16) for _ in "qkv"]
    mask = graph.input(np.broadcast_to(PRESENT, (2, 1, 70, 70)).copy())
    check(graph, graph.Attention(*inputs, mask, softcap=2.0, is_causal=1))


def test_weights_that_something_else_reads_are_stored():
    graph, output = layer()
    weights = next(each.name for each in graph.nodes if each.op_type == "Softmax")
    program = lower(graph.model(output, weights), Options())

    assert not attentions(program)
    assert_matches(run(program, graph.inputs)[0], expected(graph, output, weights))


def test_the_compiler_evaluates_the_op_as_the_source_does():
    bias = random_floats(6, 70, 70) + additive(PRESENT[:1], -np.inf)
    graph, output = layer(
        lambda graph, scores: graph.Where(CAUSAL, graph.Add(scores, bias), -np.inf),
        heads=6,
        group=2,
        guard=True,
    )
    program = load_model(graph.model(output))
    for step in (*GRAPH_PASSES, SpecialiseAttention()):
        step.run(program)

    (attention,) = attentions(program)
    assert attention.head_masks
    assert attention.band
    bindings = {value: graph.inputs[name] for name, value in program.inputs.items()}
    actual = evaluate(program.outputs[output], program.store, bindings)
    assert_matches({output: actual}, expected(graph, output))


@pytest.mark.parametrize("spelling", ["einsum", "library", "grouped", "window", "vmap"])
def test_jax_spellings(spelling):
    jax = pytest.importorskip("jax")
    jnp, attend = jax.numpy, jax.nn.dot_product_attention

    def einsum(query, key, value, present):
        scores = jnp.einsum("bqhd,bkhd->bhqk", query / 4, key)
        weights = jax.nn.softmax(jnp.where(present, scores, LOWEST))
        return jnp.einsum("bhqk,bkhd->bqhd", weights, value)

    def one_head(query, key, value):
        return jax.nn.softmax(query @ key.T * 0.2) @ value

    function = {
        "einsum": einsum,
        "library": lambda q, k, v, present: attend(q, k, v, mask=present),
        "grouped": lambda q, k, v, _: attend(q, k[:, :, :2], v[:, :, :2], is_causal=True),
        "window": lambda q, k, v, _: attend(q, k, v, local_window_size=(9, 2)),
        "vmap": lambda q, k, v, _: jax.vmap(jax.vmap(one_head, 1, 1))(q, k, v),
    }[spelling]
    arrays = [*(random_floats(2, 70, 4, 16, seed=seed, scale=2) for seed in range(3)), PRESENT]
    lowered = jax.jit(function, keep_unused=True).lower(*arrays)

    model = meshc.compile(lowered, checked=True)
    actual = model(**{f"arg{index}": array for index, array in enumerate(arrays)})
    assert_matches(actual, {"out0": np.asarray(function(*arrays))})
    assert [op["op"] for op in model.stats["ops"]].count("attention") == 1


@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 2e-3), ("bfloat16", 1e-2)])
def test_sixteen_bit_models_are_fused_and_compute_in_f32(dtype, tolerance):
    jax = pytest.importorskip("jax")

    def attend(query, key, value):
        return jax.nn.softmax(jax.numpy.where(CAUSAL, query @ key.mT / 4, -np.inf)) @ value

    arrays = [random_floats(3, 70, 16, seed=seed, scale=2).astype(dtype) for seed in range(3)]
    model = meshc.compile(jax.jit(attend).lower(*arrays), checked=True)
    actual = model(**{f"arg{index}": array for index, array in enumerate(arrays)})

    exact = np.asarray(attend(*(array.astype("f4") for array in arrays)))
    assert_matches(actual, {"out0": exact.astype(dtype)}, tolerance)
    assert [op["op"] for op in model.stats["ops"]].count("attention") == 1


def test_a_softmax_in_f16_is_fused_from_onnx():
    graph = Graph(opset=23)
    inputs = [graph.input(random_floats(1, 2, 70, 16, seed=n).astype("f2")) for n in range(3)]
    check(graph, graph.Attention(*inputs, is_causal=1), tolerance=2e-3)
