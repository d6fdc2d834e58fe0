"""Runs laid-out programs in checked mode."""

import random
from math import prod

import numpy as np
import pytest

from meshc.ir.arrays import element_type_of
from meshc.passes.tile.layouts.requests import parse_request
from meshc.pipeline import Options
from meshc.pipeline import lower as lower_model
from meshc.targets import Quirk, target_file
from meshc_dialects import meshc as ops
from meshc_dialects.support import type_of
from support.layouts import ALL_PAGES, EXACT_PAGES, random_spec
from support.models import assert_matches, make_model, node, random_floats, reference
from support.programs import Executable, Run
from support.tile_programs import (
    N150,
    Graph,
    lower,
    n150_with,
)

SIDES = (1, 3, 17, 32, 33, 64, 72)


def round_trips(rng, inputs):
    """Sends each input through random layouts, one after another, and back to the host."""
    graph, outputs = Graph(), {}
    for name, array in inputs.items():
        value = graph.input(name, *array.shape, element=element_type_of(array.dtype))
        for hop in range(12):
            spec = random_spec(rng, ALL_PAGES if name.startswith("small") else EXACT_PAGES)
            request = parse_request(f"{name}={spec}")
            layout = request.layout_for(type_of(value), ops.DataFormat.Native, N150.chip)
            value = graph.op(f"{name} {hop} {spec}", ops.ToLayoutOp(value, layouts=[layout]))
        outputs[f"{name}_again"] = value
    return graph.finish(**outputs)


@pytest.mark.parametrize("quirks", [set(), {Quirk.SINGLE_STEP_LAYOUT_CHANGES}])
def test_any_layout_to_any_layout_and_back_is_exact(quirks, tmp_path, monkeypatch):
    inputs = {
        "floats": random_floats(2, 37, 72),
        "row": random_floats(1, 1, 1, 96),
        "scalar": np.array(0.1, np.float32),
        "integers": np.arange(3 * 5 * 33).reshape(3, 5, 33) + 2**60,
        # Every format holds these exactly.
        "small": np.round(random_floats(3, 33, 47, scale=7)) + np.float32(0),
    }
    program = lower(round_trips(random.Random(len(quirks)), inputs), n150_with(quirks=quirks))
    if quirks:
        run = Run.in_process(program, inputs)
    else:  # Emitted C++ has to spell all these layouts too.
        monkeypatch.setattr("meshc.emitting.lower", lambda model, options: program)
        run = Executable.compile("round_trips", tmp_path / "out").run(inputs, "--checked")

    assert_matches(run.outputs, {f"{name}_again": x for name, x in inputs.items()}, tolerance=0)
    assert run.stats["l1_peak_bytes"] == program.memory_plan.l1_peak_bytes


class RandomModel:
    """Several unconnected graphs with forks, residuals and awkward shapes."""

    def __init__(self, rng, graphs=4, length=9):
        self.rng, self.nodes, self.inputs, self.weights, self.shapes = rng, [], {}, {}, {}
        for graph in range(graphs):
            names = [f"x{graph}"]
            self.shapes[names[0]] = (rng.choice((1, 2, 5)), rng.choice(SIDES), rng.choice(SIDES))
            self.inputs[names[0]] = random_floats(*self.shapes[names[0]], seed=graph)
            for index in range(length):
                names.append(self.add_node(f"n{graph}_{index}", rng.choice(names[-3:]), names))

        used = {name for each in self.nodes for name in each.input}
        outputs = [each.name for each in self.nodes if each.name not in used]
        self.model = make_model(self.nodes, self.inputs, outputs, self.weights)

    def add_node(self, name, x, earlier):
        batch, rows, columns = shape = self.shapes[x]
        twin = self.rng.choice([other for other in earlier if self.shapes[other] == shape])
        width, merged = self.rng.choice(SIDES), (1, prod(shape[:2]), columns)

        op, operands, weight, attributes, self.shapes[name] = self.rng.choice(
            [
                ("Tanh", [x], None, {}, shape),
                ("Add", [x, twin], None, {}, shape),
                ("Softmax", [x], None, {}, shape),
                ("MatMul", [x], random_floats(columns, width) / 4, {}, (batch, rows, width)),
                ("Transpose", [x], None, {"perm": [0, 2, 1]}, (batch, columns, rows)),
                ("Reshape", [x], np.array(merged), {}, merged),
                ("Concat", [x, twin], None, {"axis": 1}, (batch, 2 * rows, columns)),
                ("ReduceMax", [x], np.array([2]), {}, (batch, rows, 1)),
            ]
        )
        if weight is not None:
            self.weights[f"{name}_w"] = weight
            operands.append(f"{name}_w")
        self.nodes.append(node(op, operands, name, **attributes))
        return name


def small_target(folder):
    text = target_file("n150").read_text().replace("grid: 8x8", "grid: 3x2")
    (folder / "small.yaml").write_text(text.replace("1464 KiB", "160 KiB"))
    return folder / "small.yaml"


@pytest.mark.parametrize(
    ("seed", "level", "is_forced", "is_small"),
    [(0, 0, True, False), (1, 1, True, False), (2, 1, False, True)],
)
def test_random_graphs_match_the_reference_within_their_plan(
    seed, level, is_forced, is_small, tmp_path
):
    rng = random.Random(seed)
    case = RandomModel(rng)
    options = {"level": level, "target": small_target(tmp_path) if is_small else "n150"}

    if is_forced:
        survivors = {op.node for op in lower_model(case.model, Options()).ops()}
        names = [each.name for each in case.nodes if each.name in survivors]
        options["layouts"] = {name: random_spec(rng, EXACT_PAGES) for name in names}

    program = lower_model(case.model, Options(**options))
    run = Run.in_process(program, case.inputs)
    assert_matches(run.outputs, reference(case.model, case.inputs))

    assert run.stats["l1_peak_bytes"] == program.memory_plan.l1_peak_bytes


def test_partial_shards_of_rows_are_exact():
    inputs = {"row": random_floats(1, 1, 1, 96), "a": random_floats(63, 32)}
    inputs["b"] = random_floats(63, 32, seed=1)
    nodes = [node("Neg", ["row"], "negated"), node("Add", ["a", "b"], "sum")]
    model = make_model(nodes, inputs, ["negated", "sum"])

    layouts = dict.fromkeys(["row", "negated"], "width_sharded:row_major:1x2:shard_1x64")
    layouts |= dict.fromkeys(["a", "b", "sum"], "height_sharded:row_major:2x1:shard_32x32")
    run = Run.in_process(lower_model(model, Options(layouts=layouts)), inputs)
    assert_matches(run.outputs, reference(model, inputs), tolerance=0)


@pytest.mark.parametrize("dtype", ["bf16", "bfp8"])
def test_a_mask_of_the_lowest_float_spares_its_neighbours(dtype):
    # Every format holds these scores exactly, so only the softmax's own result is rounded.
    inputs = {"scores": np.round(random_floats(2, 8, 40, scale=2))}
    inputs["mask"] = (np.arange(40) % 3 != 0).astype(np.int64).reshape(1, 1, 40)
    nodes = [
        node("Cast", ["mask"], "kept", to=1),
        node("Sub", ["one", "kept"], "hidden"),
        node("Mul", ["hidden", "lowest"], "penalty"),
        node("Add", ["scores", "penalty"], "masked"),
        node("Softmax", ["masked"], "weights"),
    ]
    constants = {"one": np.float32(1), "lowest": np.finfo(np.float32).min}
    model = make_model(nodes, inputs, ["masked", "weights"], constants)

    run = Run.in_process(lower_model(model, Options(dtype=dtype)), inputs)
    kept = inputs["mask"][0, 0] == 1
    np.testing.assert_array_equal(run.outputs["masked"][..., kept], inputs["scores"][..., kept])
    assert np.isfinite(run.outputs["masked"]).all()
    assert any("mask" in reason for reason in run.stats["kept_in_bf16"].values())

    expected = {"weights": reference(model, inputs)["weights"]}
    assert_matches({"weights": run.outputs["weights"]}, expected, tolerance=2**-6)
