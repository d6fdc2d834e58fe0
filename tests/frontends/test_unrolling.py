"""Loops that would pass the limit on nodes are refused long before they reach it."""

import numpy as np
import onnx
import pytest

from meshc.errors import MeshcError
from meshc.frontends import load_model
from meshc.frontends.common import limits, unrolling

LIMIT = 2000

LOOP = """
    Loop({most}, yes, x{outer}) <body = body (int64 i{k}, bool go{k}, float x{k})
                                             => (bool on{k}, float y{k}) {{
        next{k} = Add(i{k}, one)
        on{k} = {proceed}
        y{k} = {inner}
    }}>
"""

KINDS = {
    "counted": ("trips", "Identity(go{k})"),
    "constant condition": ("trips", "Constant <value = bool {{1}}> ()"),
    "while": ("ever", "Less(next{k}, trips)"),
    "while, turned round": ("ever", "Greater(trips, next{k})"),
}


@pytest.fixture(autouse=True)
def counts(monkeypatch):
    """Scales the limit down, and lists the nodes that were imported."""
    monkeypatch.setattr(limits, "MAX_NODES", LIMIT)
    monkeypatch.setattr(unrolling, "_NODES_BEFORE_FORECAST", LIMIT // 10)

    counts, add = [], unrolling.NodeCount.add
    monkeypatch.setattr(
        unrolling.NodeCount, "add", lambda self, n: counts.append(n) or add(self, n)
    )
    return counts


def nested_loops(kind, trips, depth):
    (most, proceed), text = KINDS[kind], f"Sin(x{depth})"
    for k in range(depth, 0, -1):
        text = LOOP.format(most=most, outer=k - 1, k=k, proceed=proceed.format(k=k), inner=text)

    return onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 21]>
        loops (float x0) => (float y)
            <int64 trips = {{{trips}}}, int64 ever = {{{2**62}}},
             int64 one = {{1}}, bool yes = {{1}}>
        {{ y = {text} }}
    """)


@pytest.mark.parametrize("kind", KINDS)
def test_nested_loops_are_refused_early(counts, kind):
    with pytest.raises(MeshcError, match="over 2,000 nodes"):
        load_model(nested_loops(kind, trips=30, depth=2), unroll=True)

    assert sum(counts) < LIMIT // 5


def test_so_are_many_short_loops_inside_each_other(counts):
    with pytest.raises(MeshcError, match="over 2,000 nodes"):
        load_model(nested_loops("counted", trips=2, depth=14), unroll=True)

    assert sum(counts) < LIMIT // 5


@pytest.mark.parametrize("kind", KINDS)
def test_loops_just_below_the_limit_are_taken(counts, kind):
    program = load_model(nested_loops(kind, trips=21, depth=2), unroll=True)

    assert sum(op.name == "meshc.sin" for op in program.ops()) == 21 * 21
    assert sum(counts) > 0.9 * LIMIT


@pytest.mark.slow
@pytest.mark.parametrize(("trips", "depth"), [(30, 2), (2, 14), (10**6, 1)])
@pytest.mark.parametrize("kind", KINDS)
def test_loops_on_the_device_count_once(kind, trips, depth):
    program = load_model(nested_loops(kind, trips, depth))

    assert sum(op.name == "meshc.sin" for op in program.ops()) <= unrolling.SHORT_LOOP


def test_jaxs_loops_are_refused_early_too(counts):
    jax = pytest.importorskip("jax")

    def repeated(step):
        return lambda x: jax.lax.fori_loop(0, 25, lambda _, x: step(x), x)

    lowered = jax.jit(repeated(repeated(jax.numpy.sin))).trace(np.float32(1))
    with pytest.raises(MeshcError, match="over 2,000 nodes"):
        load_model(lowered.lower(lowering_platforms=("cpu",)), unroll=True)

    assert sum(counts) < LIMIT // 5
