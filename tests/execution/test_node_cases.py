"""ONNX's own cases for single ops, on the runtime in checked mode: each is right or is refused.

The cases feed weights as inputs, where real models store them, so they also run with those stored.
"""

import math
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

from meshc import MeshcError, onnx_backend
from meshc.errors import InternalError
from meshc.frontends import supported_ops
from support.programs import REPOSITORY
from support.trials.control import loops_on_the_device

PASSING = Path(__file__).with_name("passing_node_cases.txt")
SUPPORT_TABLE = REPOSITORY / "docs" / "reference" / "onnx-support.md"
CASES_PER_OP = 2


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(action="ignore"):
        found = sorted(load_model_tests(kind="node"), key=lambda case: case.name)

    # These expect NumPy's random numbers, which the standard does not prescribe.
    return [case for case in found if not case.name.startswith("test_bernoulli")]


def tensors_in(value):
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    if isinstance(value, onnx.TensorProto):
        return [onnx.numpy_helper.to_array(value)]
    return [] if value is None else [np.asarray(value)]


def with_stored_inputs(model, inputs, first):
    """The model with its tensor inputs from the `first` on stored, and the other inputs."""
    stored = onnx.ModelProto()
    stored.CopyFrom(model)
    del stored.graph.input[:]

    fed = []
    for position, (declared, value) in enumerate(zip(model.graph.input, inputs, strict=True)):
        if position >= first and declared.type.HasField("tensor_type"):
            (array,) = tensors_in(value)
            stored.graph.initializer.append(onnx.numpy_helper.from_array(array, declared.name))
        else:
            stored.graph.input.append(declared)
            fed.append(value)
    return stored, fed


def outcome(case, first_stored=math.inf):
    try:
        for inputs, outputs in case.data_sets:
            model, fed = with_stored_inputs(case.model, inputs, first_stored)
            actual = tensors_in(onnx_backend.run_model(model, fed, checked=True, threads=1))
            Runner.assert_similar_outputs(tensors_in(outputs), actual, case.rtol, case.atol)
    except InternalError:
        raise
    except MeshcError:
        return "refused"
    except AssertionError:
        return "wrong"
    return "passed"


def by_op(cases):
    """An expanded case spells its op out in others, and counts for the op that it stands for."""
    models = {case.name: case.model for case in cases}
    groups = defaultdict(list)
    for case in cases:
        node = models.get(case.name.partition("_expanded")[0], case.model).graph.node[-1]
        groups[node.domain, node.op_type].append(case)
    return groups


def support_table(cases, passed):
    groups = by_op(cases)
    rows = []
    for domain, op in sorted(groups.keys() | set(supported_ops())):
        names = [case.name for case in groups[domain, op]]
        refused = [name for name in names if name not in passed]
        count = f"{len(names) - len(refused)} of {len(names)}" if names else "has no cases"

        plain = [f"`{name.removeprefix('test_')}`" for name in refused if "_expanded" not in name]
        listed = "all" if names and refused == names else ", ".join(plain or refused)
        rows.append(f"| {domain}{'.' * bool(domain)}{op} | {count} | {listed} |\n")

    return (
        "<!-- Written by `make goldens`. Do not edit. -->\n\n# ONNX support\n\n"
        f"meshc passes {len(passed):,} of the {len(cases):,} node cases that the onnx package\n"
        "generates, Bernoulli's random ones aside,\n"
        "at their own tolerances, through `meshc.onnx_backend` in checked mode.\n"
        "It refuses the others with a `MeshcError`; [ONNX models](models.md) says why.\n"
        "`pytest -m slow` runs them all.\n"
        "\n| Op | Cases passed | Refused |\n|---|---|---|\n" + "".join(rows)
    )


def test_a_few_listed_cases_of_every_op_pass(cases):
    listed = set(PASSING.read_text().split())
    groups = by_op([c for c in cases if c.name in listed and "_expanded" not in c.name]).values()
    chosen = [case for group in groups for case in group[:: -(-len(group) // CASES_PER_OP)]]

    assert len(chosen) > 300
    assert [case.name for case in chosen if outcome(case) != "passed"] == []


@pytest.mark.slow
def test_the_cases_with_loops_and_branches_pass_with_those_on_the_device(cases):
    listed, kinds = set(PASSING.read_text().split()), {"If", "Loop", "Scan", "RNN", "GRU", "LSTM"}
    chosen = [
        case
        for case in cases
        if case.name in listed and any(node.op_type in kinds for node in case.model.graph.node)
    ]

    assert len(chosen) > 20
    with loops_on_the_device():
        assert [case.name for case in chosen if outcome(case) != "passed"] == []


@pytest.mark.slow
def test_no_case_is_wrong_and_those_of_the_golden_list_pass(cases, golden):
    outcomes = {case.name: outcome(case) for case in cases}
    assert [name for name, result in outcomes.items() if result == "wrong"] == []

    passed = [name for name, result in outcomes.items() if result == "passed"]
    assert len(passed) >= 0.9 * len(cases)
    golden(PASSING, "".join(f"{name}\n" for name in passed))
    golden(SUPPORT_TABLE, support_table(cases, set(passed)))


@pytest.mark.slow
@pytest.mark.parametrize("first_stored", [1, 0], ids=["all but the first", "all"])
def test_the_listed_cases_pass_with_their_inputs_stored(cases, first_stored):
    listed = set(PASSING.read_text().split())
    changed = [c for c in cases if c.name in listed and len(c.model.graph.input) > first_stored]

    assert len(changed) > 1000
    assert [case.name for case in changed if outcome(case, first_stored) != "passed"] == []
