import random

import pytest

from meshc import MeshcError
from meshc.ir.placement import addresses_of, schedule_of
from meshc.ir.text import parse_program, print_program
from meshc.passes.graph import GRAPH_PASSES
from meshc.passes.tile import layout_passes
from meshc.targets import Quirk, load_target
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import MemorySpace
from meshc_dialects.support import type_of
from support.layouts import random_spec
from support.tile_programs import (
    KIB,
    N150,
    Graph,
    Replay,
    layout_named,
    lower,
    n150_with,
    op_named,
    random_graph,
)

TARGETS = [
    N150,
    load_target("p150"),
    n150_with(usable_l1=256 * KIB, alignment=256),
    n150_with(usable_l1=40 * KIB),
    n150_with(usable_l1=600 * KIB, quirks=frozenset({Quirk.SINGLE_STEP_LAYOUT_CHANGES})),
]


@pytest.mark.parametrize("seed", range(40))
def test_an_unforced_graph_always_gets_a_sound_plan(seed):
    rng = random.Random(seed)
    program, _ = random_graph(rng)
    dtype = rng.choice([None, "bf16", "bfp4"])

    Replay(lower(program, TARGETS[seed % 5], level=seed % 3, dtype=dtype)).run()


@pytest.mark.slow
def test_forced_layouts_give_a_sound_plan_or_a_refusal():
    planned = 0
    for seed in range(60):
        rng = random.Random(seed)
        program, nodes = random_graph(rng, length=8)
        forced = {node: random_spec(rng) for node in rng.sample(nodes, 4)}

        try:
            lower(program, TARGETS[seed % 5], level=seed % 3, forced_layouts=forced)
        except MeshcError as error:
            assert "out of L1" in str(error)
        else:
            Replay(program).run()
            planned += 1
    assert planned >= 40


@pytest.mark.parametrize("seed", range(6))
def test_cleaning_and_reparsing_between_any_two_passes_keeps_the_plan_sound(seed):
    rng = random.Random(seed)
    program, _ = random_graph(rng)
    cleanups = [step for step in GRAPH_PASSES if step.name in ("cse", "dce")]
    assert len({step.name for step in cleanups}) == 2

    for step in layout_passes(TARGETS[seed % 5], dtype="bfp8"):
        step.run(program)
        for cleanup in cleanups:
            cleanup.run(program)
        text = print_program(program)
        store, program = program.store, parse_program(text)
        program.store = store
        assert print_program(program) == text

    Replay(program).run()


def two_skips(side):
    """`far` is made first and needed last; `near` is needed just before it."""
    graph = Graph()
    x = graph.input("x", side, side)
    far = graph.op("far", ops.ReluOp(x))
    near = graph.op("near", ops.ExpOp(far))
    first = graph.op("first", ops.NegOp(near))
    second = graph.op("second", ops.AbsOp(first))
    inner = graph.op("inner", ops.AddOp(second, near))
    return graph.finish(y=graph.op("outer", ops.AddOp(inner, far)))


def test_residuals_stay_in_l1_when_they_fit():
    program = lower(two_skips(1024))

    for node in ("x", "far", "near", "first", "second", "inner", "outer"):
        assert layout_named(program, node).shard is not None
    assert program.memory_plan.dram_bytes == 0


def test_the_tensor_needed_latest_is_spilled():
    # Each tensor takes 64 KiB per core, and three fit beside the working buffers.
    program = lower(two_skips(1024), n150_with(usable_l1=230 * KIB), level=1)

    spaces = {op.node: type_of(op.results[0]).layout.space for op in program.ops() if op.results}
    assert [node for node, space in spaces.items() if space == MemorySpace.Dram] == ["far"]
    Replay(program).run()


def test_a_chain_alternates_between_two_addresses():
    graph = Graph()
    value = graph.input("x", 256, 256)
    for index in range(10):
        value = graph.op(f"relu{index}", ops.ReluOp(value))
    program = lower(graph.finish(y=value))

    assert len({addresses_of(op_named(program, f"relu{index}")) for index in range(10)}) == 2


def fragmenting_chain():
    """Freeing `large` leaves `small` in the middle of L1 when the matmul wants its buffers."""
    graph = Graph()
    x = graph.input("x", 2048, 768)
    large = graph.op("large", ops.ReluOp(x))
    small = graph.op("small", ops.SliceOp(large, starts=(0, 0), steps=(1, 1), shape=(256, 768)))
    return graph.finish(y=graph.op("fc", ops.MatmulOp(small, graph.weight("w", 768, 1024))))


@pytest.mark.parametrize("forced", [{}, {"small": "l1"}, {"small": "l1", "large": "l1"}])
@pytest.mark.parametrize("usable_kib", [160, 200, 250, 400])
def test_a_fragmented_l1_still_leaves_room_for_working_buffers(usable_kib, forced):
    target = n150_with(usable_l1=usable_kib * KIB)
    Replay(lower(fragmenting_chain(), target, forced_layouts=forced)).run()


def test_steps_shrink_to_single_tiles_in_a_tiny_l1():
    program = lower(fragmenting_chain(), n150_with(usable_l1=17 * KIB))

    schedule = schedule_of(op_named(program, "fc"))
    assert (schedule.step_rows, schedule.step_columns, schedule.step_depth) == (1, 1, 1)
    Replay(program).run()


def test_a_concat_of_more_inputs_than_l1_has_tiles_is_planned():
    graph = Graph()
    x = graph.input("x", 1, 8)
    pieces = [graph.op(f"piece{index}", ops.ExpOp(x)) for index in range(40)]
    program = graph.finish(y=graph.op("join", ops.ConcatOp(pieces, axis=0)))

    Replay(lower(program, n150_with(usable_l1=64 * KIB))).run()
    assert type_of(program.outputs["y"]).shape == (40, 8)


def test_empty_tensors_constant_outputs_and_returned_inputs_are_planned():
    graph = Graph()
    x, empty = graph.input("x", 4), graph.input("empty", 0, 5)
    graph.input("unused", 3)
    nothing = graph.op("nothing", ops.ReluOp(empty))
    program = graph.finish(same=x, again=x, nothing=nothing, fixed=graph.weight("w", 3))

    Replay(lower(program)).run()
    assert {type_of(value).layout.space for value in program.outputs.values()} == {MemorySpace.Host}


def test_forced_tensors_that_overflow_l1_are_refused_with_the_figures():
    forced = {"far": "l1:2x4", "near": "l1:2x2"}
    with pytest.raises(MeshcError) as refusal:
        lower(two_skips(1024), forced_layouts=forced)

    cause, _, largest, second, cure = str(refusal.value).splitlines()
    assert cause.startswith("near: out of L1: exp needs 1,056,768 bytes on each core")
    assert "but 871,136 of 1,395,424 are free" in cause
    assert "1,048,576 bytes  near  f32 [1024, 1024]  l1:block_sharded:2x2" in largest
    assert "524,288 bytes  far" in second
    assert "--layout near=dram" in cure


def test_an_l1_too_small_for_one_tile_per_buffer_is_refused():
    with pytest.raises(
        MeshcError, match=r"^x: out of L1: .* needs 8,192 bytes(.|\n)*larger l1_bytes"
    ):
        lower(two_skips(64), n150_with(usable_l1=6 * KIB))


def test_activations_that_overflow_dram_are_refused():
    # 1024 tiles make 86 pages of 4096 bytes in each of 12 banks.
    with pytest.raises(MeshcError, match=r"^first: out of DRAM: its result needs 352,256 bytes"):
        lower(two_skips(1024), n150_with(dram_bank_bytes=1000 * KIB), level=0)


def test_weights_that_overflow_dram_are_refused():
    with pytest.raises(MeshcError, match=r"^w: out of DRAM: .* need 262,144 bytes(.|\n)*--dtype"):
        lower(fragmenting_chain(), n150_with(dram_bank_bytes=100 * KIB))
