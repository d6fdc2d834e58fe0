"""`cache_update` and `cached_attention` give what NumPy gives in f64."""

from functools import partial

import numpy as np
import pytest
from xdsl.ir import Block

from meshc.errors import MeshcError
from meshc.execution import Mode
from meshc.ir.arrays import element_type_of
from meshc.op_rules import evaluate_op, rule_of
from meshc_dialects.support import TensorType, to_xdsl
from support.caches import Layer, Step, entry
from support.programs import Run
from support.tile_programs import n150_with

# A layer, and the position of each sequence.
CASES = {
    "first token": (Layer(), [0]),
    "split keys": (Layer(kv_heads=1, group=4, capacity=700), [650]),
    "unequal users": (Layer(sequences=4, users=4, group=3), [199, -1, 31, 64]),
    "more jobs than cores": (Layer(sequences=35, users=35, size=16, capacity=70), range(35, 70)),
    "size 8": (Layer(sequences=2, kv_heads=3, group=1, size=8), [150, 7]),
    "odd size": (Layer(kv_heads=3, group=3, size=7), [170]),
    "size 80": (Layer(sequences=2, group=1, size=80), [97, 180]),
    "size 256": (Layer(kv_heads=1, size=256, soft_cap=1.5), [133]),
    "large group": (Layer(kv_heads=1, group=37, size=16), [140]),
    "window": (Layer(sequences=3, window=70, soft_cap=2.0), [190, 20, 101]),
    "past the end": (Layer(sequences=2, window=5), [2**31 - 1, 200]),
    "few tokens": (Layer(sequences=2, tokens=3, window=2), [63, 127]),
    "ragged sequences": (Layer(sequences=3, tokens=21, size=24), [5, -3, 190]),
    "first chunk": (Layer(tokens=64), [0]),
    "later chunk": (Layer(tokens=32, capacity=400, size=96, soft_cap=3.0), [301]),
    "last chunk": (Layer(tokens=96, size=80, capacity=150), [77]),
    "ragged chunk": (Layer(tokens=45, kv_heads=3, size=8, window=40), [100]),
    "two chunks": (Layer(sequences=3, tokens=32, size=16, window=1), [64, 9, -1]),
    "long chunk": (Layer(tokens=416, kv_heads=3, size=32, capacity=500, window=150), [50]),
}


def check(layer, inputs, step, error=2e-6):
    for cache, rows in (("keys", "k"), ("values", "v")):
        expected = layer.updated(step.before[cache], inputs[rows], inputs)
        np.testing.assert_array_equal(step.after[cache], expected)
    assert_close(step.y, layer.attention(*step.after.values(), inputs), error)


def assert_close(actual, expected, error):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=error * np.nanmax(np.abs(expected)))


@pytest.mark.parametrize("name", CASES)
def test_every_shape_in_every_mode(name):
    layer, positions = CASES[name]
    program, inputs = layer.lowered(), layer.inputs(positions)
    checked = Step.of(program, inputs)
    check(layer, inputs, checked)
    np.testing.assert_array_equal(Step.of(program, inputs, Mode.NORMAL, threads=3).y, checked.y)


@pytest.mark.parametrize("name", CASES)
def test_each_factor_splits_the_work_exactly(name):
    layer, positions = CASES[name]
    inputs, program = layer.inputs(positions), layer.program()
    arrays = {value: inputs[name] for name, value in program.inputs.items()}

    for op in program.ops():
        (arrays[op.results[0]],) = evaluate_op(op, arrays)
        tensors = [arrays[value] for value in (*op.operands, *op.results)]
        for factor in rule_of(op).factors():
            pieces = list(map(partial(last_step, factor.size), tensors, factor.places))
            types = (TensorType(each.shape, element_type_of(each.dtype)) for each in pieces[:-1])
            operands = Block(arg_types=map(to_xdsl, types)).args
            (result,) = evaluate_op(op.rebuild(operands), dict(zip(operands, pieces, strict=False)))
            np.testing.assert_allclose(result, pieces[-1], atol=1e-5)


def last_step(size, array, place):
    if place is None:
        return array
    before, after = array.shape[: place.dim], array.shape[place.dim + 1 :]
    steps = array.reshape(*before, place.outer, size, -1, *after)
    return steps.take(-1, place.dim + 1).reshape(*before, -1, *after)


@pytest.mark.parametrize("name", CASES)
def test_the_rules_fold_to_the_same(name):
    layer, positions = CASES[name]
    inputs, program = layer.inputs(positions), layer.program()
    arrays = {value: inputs[name] for name, value in program.inputs.items()}
    for op in program.ops():
        (arrays[op.results[0]],) = evaluate_op(op, arrays)

    y, keys, values = (arrays[value] for value in program.outputs.values())
    check(layer, inputs, Step(y, inputs, {"keys": keys, "values": values}, {}))


@pytest.mark.parametrize("level", [1, 2])
@pytest.mark.parametrize("name", ["unequal users", "last chunk"])
def test_sharded_operands(name, level):
    layer, positions = CASES[name]
    inputs = layer.inputs(positions)
    check(layer, inputs, Step.of(layer.lowered(level), inputs))


@pytest.mark.parametrize("name", ["size 256", "long chunk"])
def test_a_small_chip(name):
    layer, positions = CASES[name]
    chip = n150_with(usable_l1=160 * 1024)
    inputs = layer.inputs(positions)
    check(layer, inputs, Step.of(layer.lowered(target=chip), inputs))


@pytest.mark.parametrize(
    ("format", "step_size"), [("bf16", 2**-7), ("bfp8", 2**-6), ("bfp4", 2**-2)]
)
@pytest.mark.parametrize("name", ["size 8", "ragged sequences", "last chunk"])
def test_a_narrow_cache_rounds_the_new_rows_alone(name, format, step_size):
    layer, positions = CASES[name]
    inputs = layer.inputs(positions)
    step = Step.of(
        layer.lowered(
            layouts=dict.fromkeys(["keys", "values", "key_update", "value_update"], format)
        ),
        inputs,
    )

    expected = layer.updated(step.before["keys"], inputs["k"], inputs)
    is_old = expected == step.before["keys"]
    assert not np.array_equal(step.before["keys"], inputs["keys"])
    np.testing.assert_array_equal(step.after["keys"][is_old], expected[is_old])
    assert_close(step.after["keys"], expected, step_size)
    assert_close(step.y, layer.attention(*step.after.values(), inputs), 2e-6)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"dtype": "bf16", "fidelity": "hifi4"}, 0.02),
        ({"dtype": "bfp8", "fidelity": "hifi2"}, 0.06),
        ({"dtype": "f16", "target": "wmma-mesh"}, 0.003),
        ({"target": "mfma-mesh"}, 2e-6),
    ],
)
@pytest.mark.parametrize("name", ["odd size", "ragged chunk"])
def test_narrow_formats_and_other_matrix_units(name, options, error):
    layer, positions = CASES[name]
    program, inputs = layer.lowered(**options), layer.inputs(positions)
    step = Step.of(program, inputs)
    assert_close(step.y, layer.attention(*step.after.values(), inputs), error)

    np.testing.assert_array_equal(Step.of(program, inputs, Mode.NORMAL).y, step.y)
    if "target" in options:
        assert_close(Step.of(program, inputs, Mode.LANES).y, step.y, error)


@pytest.mark.parametrize("name", ["window", "few tokens", "ragged chunk", "later chunk"])
def test_keys_that_a_row_does_not_see_have_no_effect(name):
    layer, positions = CASES[name]
    program, inputs = layer.lowered(), layer.inputs(positions)
    clean = Step.of(program, inputs)

    for user, position in zip(inputs["users"], positions, strict=True):
        first = max(0, position + 1 - layer.window) if layer.window else 0
        for cache in (inputs["keys"], inputs["values"]):
            cache[user, :, :first] = cache[user, :, position:] = np.nan
    is_last = np.arange(len(clean.y)) % layer.tokens == layer.tokens - 1
    inputs["k"][is_last], inputs["v"][is_last] = np.inf, np.nan

    dirty = Step.of(program, inputs)
    np.testing.assert_array_equal(dirty.y[~is_last], clean.y[~is_last])
    assert np.isnan(dirty.y[is_last]).all()
    assert dirty.stats["flops"] == clean.stats["flops"]

    inputs["k"][is_last] = inputs["v"][is_last] = 1
    assert np.isfinite(Step.of(program, inputs).y).all()


@pytest.mark.parametrize(
    ("layer", "target"),
    [
        (Layer(sequences=2, kv_heads=8), "t3000"),
        (Layer(tokens=32, kv_heads=1, group=8), "t3000"),
        (Layer(tokens=32, kv_heads=2, group=8), "t3000"),
    ],
)
def test_heads_split_over_chips(layer, target):
    inputs = layer.inputs([150, 20][: layer.sequences])
    step = Step.of(layer.lowered(target=target, parallel="tensor"), inputs)
    check(layer, inputs, step)
    assert entry(step.stats)["shape"][1] < step.y.shape[1]


def test_a_later_sequence_wins_and_a_cache_that_is_not_state_is_copied():
    layer = Layer(sequences=3, tokens=40)
    inputs = layer.inputs([10, 30, 0], users=[1, 1, 1])
    program = layer.program()
    program.set_outputs(program.outputs | {"old_keys": program.inputs["keys"]})
    outputs = Run.in_process(layer.lowered(state=(), program=program), inputs).outputs

    np.testing.assert_array_equal(outputs["old_keys"], inputs["keys"])
    after = {"keys": outputs["new_keys"], "values": outputs["new_values"]}
    check(layer, inputs, Step(outputs["y"], inputs, after, {}))


@pytest.mark.parametrize("user", [-1, 3])
def test_an_unknown_user_is_refused_unless_it_is_idle(user):
    layer = Layer()
    program = layer.lowered()
    assert not Step.of(program, layer.inputs([-1], [user])).y.any()
    with pytest.raises(MeshcError, match=f"names the user {user}; give users from 0 to 2"):
        Step.of(program, layer.inputs([5], [user]))
