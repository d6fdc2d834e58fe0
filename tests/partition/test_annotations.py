"""JAX programs that only say how some tensors are sharded, and hand-written rivals."""

import jax
import jax.numpy as jnp
import pytest
from jax import lax
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

from meshc.errors import MeshcError
from meshc.pipeline import Options, lower
from partition.blocks import collectives_in, dry_run, run, write_plan
from support.xla import assert_same, floats, mesh, sharded, weight

MLP_SPECS = (P("rows"), P(None, "columns"), P("columns"))
MLP_INPUTS = (floats(40, 48), weight(48, 160), weight(160, 48))


def mlp(x, up, down):
    return jax.nn.gelu(x @ up) @ down


def annotated(function, inputs, output, on=None):
    def named(spec):
        return NamedSharding(on or mesh(), spec)

    return jax.jit(function, in_shardings=[*map(named, inputs)], out_shardings=named(output))


def constrained(x, *spec, on=None):
    return lax.with_sharding_constraint(x, NamedSharding(on or mesh(), P(*spec)))


def matches(function, arguments, **options):
    inputs = {f"arg{index}": array for index, array in enumerate(arguments)}
    outputs, stats, _ = run(function.lower(*arguments), inputs, **{"target": "t3000"} | options)
    assert_same(outputs, jax.tree.leaves(function(*arguments)), 1e-4)
    return stats


def shapes_of(stats, op):
    return [each["shape"] for each in stats["ops"] if each["op"] == op]


def test_annotations_give_the_program_that_shard_map_spells_out():
    by_hand = sharded(lambda *a: lax.psum(mlp(*a), "columns"), MLP_SPECS, P("rows"))
    found, expected = (
        matches(function, MLP_INPUTS)
        for function in (annotated(mlp, MLP_SPECS, P("rows")), by_hand)
    )

    assert shapes_of(found, "matmul") == [[20, 40], [20, 48]]
    assert sorted(op["op"] for op in found["ops"]) == sorted(op["op"] for op in expected["ops"])
    assert found["ethernet_bytes"] == expected["ethernet_bytes"]


def test_a_sum_that_is_wanted_split_is_scattered():
    stats = matches(annotated(mlp, MLP_SPECS, P("rows", "columns")), MLP_INPUTS)
    assert collectives_in(stats) == ["reduce_scatter"]


def test_weights_that_are_split_like_the_batch_are_gathered():
    stats = matches(annotated(mlp, [P("columns")] * 3, P("columns")), MLP_INPUTS)

    assert shapes_of(stats, "all_gather") == [[48, 160], [160, 48]]
    assert shapes_of(stats, "matmul") == [[10, 160], [10, 48]]


def test_a_constraint_alone_spreads_both_ways():
    function = jax.jit(lambda x, up, down: constrained(x @ up, ("rows", "columns")) @ down)
    stats = matches(function, MLP_INPUTS)

    assert (shapes_of(stats, "matmul"), collectives_in(stats)) == ([[5, 160], [5, 48]], [])


def test_an_open_dimension_keeps_the_split_that_reaches_it():
    def body(x, up):
        return jnp.tanh(constrained(x @ up, P.UNCONSTRAINED, "columns"))

    stats = matches(annotated(body, [P("rows"), P()], P("rows", "columns")), MLP_INPUTS[:2])
    assert (shapes_of(stats, "matmul"), collectives_in(stats)) == ([[20, 40]], [])


def test_sizes_need_not_divide_and_reshapes_may_cut_across():
    def body(x):
        x = constrained(jnp.cumsum(constrained(x, "columns", "rows"), 1), None, "columns")
        return constrained(x.reshape(7, 5), "columns").sum(0)

    assert matches(jax.jit(body), [floats(5, 7)])["chips_used"] == 8


def test_meshes_of_the_same_chips_are_reconciled():
    def body(x):
        x = constrained(x, "a", on=mesh((8,), ("a",)))
        return constrained(
            jnp.exp(constrained(x * 2, "rows", "columns")), "columns", on=mesh((4, 2))
        )

    assert matches(jax.jit(body), [floats(16, 12)])["chips_used"] == 8


def test_explicit_shardings_are_followed():
    explicit = jax.make_mesh((2, 4), ("rows", "columns"), (AxisType.Explicit,) * 2)
    arguments = [
        jax.device_put(array, NamedSharding(explicit, spec))
        for array, spec in zip(MLP_INPUTS[:2], MLP_SPECS, strict=False)
    ]
    assert shapes_of(matches(jax.jit(jnp.matmul), arguments), "matmul") == [[20, 40]]


def test_stamps_share_the_batch_of_an_annotated_program():
    function = annotated(mlp, MLP_SPECS, P("rows"))
    stats = matches(function, MLP_INPUTS, target="galaxy", submesh="2x4")
    assert (stats["chips_used"], shapes_of(stats, "matmul")) == (32, [[5, 40], [5, 48]])


def test_a_program_in_shard_map_is_left_alone():
    lowered = sharded(jnp.tanh, P("a"), P("a"), mesh((2,), ("a",))).lower(floats(64, 64))
    stats, plan = dry_run(lowered, target="galaxy", parallel="tensor")
    assert (stats["chips_used"], plan) == (2, None)


def by_hand(folder, body):
    path = folder / "model.mlir"
    path.write_text(f"""
        sdy.mesh @six = <["a"=2, "b"=3]>
        sdy.mesh @other_six = <["b"=3, "a"=2]>
        func.func @main(%x: tensor<12xf32>) -> tensor<12xf32> {{
          {body}
          return %z : tensor<12xf32>
        }}""")
    return path


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("@six", "@other_six", "contradicts that of one: their meshes of 3x2 and 2x3"),
        ("@six", "@six", "contradicts the .* of two.* in the same sharding group"),
    ],
)
def test_contradictory_annotations_are_refused(first, second, message, tmp_path):
    body = f"""
        %y = sdy.sharding_constraint %x <{first}, [{{"a"}}]> : tensor<12xf32> loc("one")
        %z = sdy.sharding_constraint %y <{second}, [{{"b"}}]> : tensor<12xf32> loc("two")"""
    if first == second:
        body += """
        sdy.sharding_group %z group_id=0 : tensor<12xf32> loc("two")
        sdy.sharding_group %y group_id=0 : tensor<12xf32> loc("two")"""

    with pytest.raises(MeshcError, match=f"^two.*{message}"):
        lower(by_hand(tmp_path, body), Options(target="t3000"))


def test_a_mesh_that_the_target_lacks_is_refused():
    lowered = annotated(mlp, MLP_SPECS, P("rows")).lower(*MLP_INPUTS)
    with pytest.raises(MeshcError, match=r"^x: its sharding needs a rectangle of 8 chips"):
        lower(lowered, Options(target="n300"))


def test_a_plan_cannot_overrule_an_annotation(tmp_path):
    lowered = annotated(mlp, MLP_SPECS, P("rows")).lower(*MLP_INPUTS)
    plan = write_plan(tmp_path, "{ops: {arg1: {split: [d0, d1]}}}")
    with pytest.raises(MeshcError, match=r"^arg1: .*contradicts the model's annotation"):
        lower(lowered, Options(target="t3000", plan=plan))


def block(x, weights, gather, combine, head=64):
    """A transformer block. Its weights may be one chip's, if `combine` sums over the chips."""
    wq, wk, wv, wo, up, down = weights
    h = gather(jax.nn.standardize(x))
    q, k, v = ((h @ w).reshape(*h.shape[:2], -1, head) for w in (wq, wk, wv))
    shares = jax.nn.softmax(jnp.einsum("bqhd,bkhd->bhqk", q, k) / head**0.5)
    x = x + combine(jnp.einsum("bhqk,bkhd->bqhd", shares, v).reshape(*h.shape[:2], -1) @ wo)
    return x + combine(mlp(gather(jax.nn.standardize(x)), up, down))


def megatron(weights, on, splits_tokens):
    """Columns and then rows along the mesh's columns, and the batch along its rows."""

    def gather(x):
        return lax.all_gather(x, "columns", axis=1, tiled=True) if splits_tokens else x

    def combine(x):
        if splits_tokens:
            return lax.psum_scatter(x, "columns", scatter_dimension=1, tiled=True)
        return lax.psum(x, "columns")

    tokens = P("rows", "columns" if splits_tokens else None)
    specs = [P(None, "columns")] * 3 + [P("columns"), P(None, "columns"), P("columns")]
    function = sharded(lambda x, *own: block(x, own, gather, combine), (tokens, *specs), tokens, on)
    return jax.jit(lambda x: function(x, *weights))


@pytest.mark.slow
@pytest.mark.parametrize(("batch", "shape"), [(1, (1, 8)), (4, (2, 4))])
def test_auto_is_at_least_as_fast_as_megatron(batch, shape):
    width = 1024
    weights = [weight(width, width, seed) for seed in range(4)]
    weights += [weight(width, 4 * width), weight(4 * width, width)]
    x = jax.ShapeDtypeStruct((batch, 128, width), "f4")

    plain = jax.jit(lambda x: block(x, weights, lambda h: h, lambda h: h))
    stats, plan = dry_run(plain.lower(x), target="t3000")
    assert plan.estimate_ns == pytest.approx(stats["device_ns"], rel=0.15)

    for splits_tokens in (False, True):
        written, _ = dry_run(megatron(weights, mesh(shape), splits_tokens).lower(x), target="t3000")
        assert stats["device_ns"] <= written["device_ns"] * (1 + 1e-9)
