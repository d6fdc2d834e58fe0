"""A user's dialect may define any name that meshc's own spec has."""

import json

import numpy as np
import pytest

import meshc as api
from meshc.spec import names
from meshc.spec.loading.expressions import BUILTIN_FUNCTIONS
from support.built_specs import COMPILER, SPECS, Built
from support.custom_ops import one_node
from support.models import assert_matches, random_floats
from support.programs import REPOSITORY, assert_refused, meshc, succeed

FUNCTION = {"parameters": {"n": "int"}, "returns": "int", "value": "n + 1"}
OP = {"family": "unary", "formula": "x + x"}
ENUM = {"cases": {"Only": {"value": 0}}}
ATTRIBUTE = {"parameters": {"n": "int"}}
COUNTERS = {"members": {"n": "A count."}}


def write(folder, package, **dialects):
    path = folder / f"{package}.yaml"
    spec = {"version": 1, "include": ["meshc:ops.yaml"], "package": package, "dialects": dialects}
    path.write_text(json.dumps(spec, indent=1))
    return path


def assert_compiles(built):
    root = built.folder / "cpp"
    own = [each.name for each in built.spec.dialects if not each.is_built_in]
    sources = [path for name in own for path in sorted((root / name).glob("*.cpp"))]

    # A kernel may include any header of the runtime.
    headers = ["meshc/ops.h", "program/state.h", "ops/control_flow.h"]
    main = built.folder / "all.cpp"
    main.write_text("".join(f'#include "{each}"\n' for each in (*headers, *sources)))
    succeed(*COMPILER, "-fsyntax-only", f"-I{root}", f"-I{REPOSITORY / 'runtime_cpp'}", main)


@pytest.fixture(scope="module")
def shadows(tmp_path_factory):
    return Built.generate(SPECS / "shadows.yaml", tmp_path_factory.mktemp("shadows"))


def test_a_name_means_the_users_definition_in_that_dialect_and_the_next(shadows):
    mine, later = shadows.module("mine"), shadows.module("later")
    tensor = shadows.support.TensorType((4,), shadows.support.ElementType.f32)

    assert (mine.round_up(3, 4), shadows.module("meshc").round_up(3, 4)) == (12, 4)
    assert mine.rotary_passes(mine.Load().port) == 20
    with pytest.raises(shadows.support.VerifyError, match="too heavy"):
        mine.Load(tons=25)

    later.infer_store(tensor, later.Function(mine.State(mine.Load(1))))
    with pytest.raises(shadows.support.VerifyError, match="not one ton"):
        later.infer_store(tensor, later.Function(mine.State(mine.Load(2))))


def test_what_an_op_inherits_from_meshc_keeps_meshcs_names(shadows):
    mine, array = shadows.module("mine"), shadows.module("array")
    kinds = {each.name: each.kind for each in mine.LockOp.definition.attributes}

    assert kinds["port"] == shadows.support.EnumOf(array.FifoPort)
    assert kinds["side"] == shadows.support.EnumOf(mine.FifoPort)
    assert mine.LoadOp.definition.operands[0].layouts is (
        shadows.module("meshc").OperandConstraint.AnyDevice
    )


def test_the_cpp_of_such_dialects_compiles(shadows):
    assert_compiles(shadows)


def test_their_ops_run():
    inputs = {"x": random_floats(40, 50), "i": np.zeros((40, 50), "i4")}
    model = one_node("mine.Load <by = 3.0> (x)")
    model.opset_import.add(domain="mine", version=1)

    with api.compile(model, specs=SPECS / "shadows.yaml") as compiled:
        assert_matches(compiled(inputs), {"y": inputs["x"] * 3})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("type_section", "type", "value_section", "value"),
    [
        ("attributes", ATTRIBUTE, "functions", FUNCTION),
        pytest.param("enums", ENUM, "ops", OP, marks=pytest.mark.slow),
        pytest.param("counters", COUNTERS, "functions", FUNCTION, marks=pytest.mark.slow),
    ],
    ids=["attributes and functions", "enums and ops", "counters"],
)
def test_every_name_of_meshcs_spec_is_free(own, tmp_path, type_section, type, value_section, value):
    dialects = own.spec.dialects
    types = [each.name for d in dialects for each in (*d.enums, *d.structures, *d.counters)]
    values = [each.signature.name for d in dialects for each in (*d.functions, *d.tables)]
    values += [query.name for d in dialects for each in d.interfaces for query in each.queries]
    values += [op.mnemonic for d in dialects for op in d.ops]

    reserved = names.RESERVED_FUNCTIONS | BUILTIN_FUNCTIONS
    values = [name for name in values if not names.objection_to(name, names.SNAKE_CASE, reserved)]
    mine = {
        "runtime": True,
        type_section: dict.fromkeys(types, type),
        value_section: dict.fromkeys(values, value),
    }
    later = {"runtime": True, "ops": {"twice": OP, "wait": {"family": "fifo_lock"}}}

    path = write(tmp_path, f"all_{type_section}", mine=mine, later=later)
    built = Built.generate(path, tmp_path / "out")

    assert {*types} <= {*dir(built.module("mine"))}
    assert "later.twice" in built.module("later.flatbuffer").OPS
    assert_compiles(built)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"attributes": {"Load": ATTRIBUTE}}, {"enums": {"Load": ENUM}}),
        ({"functions": {"op_ns": FUNCTION}}, {"functions": {"op_ns": FUNCTION}}),
        ({"functions": {"op_ns": FUNCTION}}, {"ops": {"op_ns": OP}}),
        ({"families": {"test": {}}}, {"families": {"test": {}}}),
    ],
)
def test_the_users_own_definitions_still_clash(tmp_path, first, second):
    path = write(tmp_path, "clashing", mine=first, later=second)
    assert_refused(meshc("gen", path), f"is already defined at {path}")
