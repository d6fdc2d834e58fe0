"""mesh_shard, and how --mesh and --submesh lay a program over a target's chips."""

import json
from math import prod

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import parser
from onnx.reference import ReferenceEvaluator

import meshc
from meshc import MeshcError
from meshc.ir.text import parse_program, print_program
from meshc.pipeline import Options, lower
from meshc_dialects import meshc as ops
from meshc_dialects.meshc import ChipGroups, ReduceKind
from support import meshes, programs
from support.meshes import edited_target, join, load, ops_of, program_of, split

RNG = np.random.default_rng(0)
ROWS, COLUMNS, BOTH = (ChipGroups(mesh=(2, 4), axes=axes) for axes in ((1,), (0,), (0, 1)))


def shard_of(array, chip, groups, dims):
    coordinates = np.unravel_index(chip, groups.mesh)
    for axis, dim in zip(groups.axes, dims, strict=True):
        array = np.split(array, groups.mesh[axis], dim)[coordinates[axis]]
    return array


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(data=st.data())
def test_mesh_shard_splits_and_joins_like_numpy(data):
    draw = data.draw
    mesh = draw(st.sampled_from([(2, 4), (4, 2), (8,), (2, 2, 2), (3, 2), (1,)]))
    axes = draw(st.permutations(range(len(mesh))))[draw(st.integers(0, len(mesh))) :]
    groups = ChipGroups(mesh=mesh, axes=tuple(axes))
    everyone = ChipGroups(mesh=mesh, axes=tuple(range(len(mesh))))

    shape = [draw(st.sampled_from([3, 1, 33])) for _ in range(draw(st.integers(1, 3)))]
    dims = tuple(draw(st.integers(0, len(shape) - 1)) for _ in axes)
    shard_shape = tuple(shape)
    for axis, dim in zip(axes, dims, strict=True):
        shape[dim] *= mesh[axis]
    dtype = draw(st.sampled_from([np.float32, np.int16, np.float16, np.int64]))
    x = RNG.integers(-1000, 1000, shape).astype(dtype)
    origin = draw(st.sampled_from(["host", "device", "weight"]))

    def body(builder, value):
        if origin != "host":
            value = builder.emit(ops.NegOp(value if origin == "device" else builder.constant(x)))
        shard = split(builder, value, groups, dims)
        stack = join(builder, builder.reshape(shard, (1, *shard_shape)), everyone, (0,) * len(mesh))
        return {"stack": stack, "again": join(builder, shard, groups, dims)}

    outputs = load(program_of(body, x=x), target="galaxy", level=draw(st.integers(0, 1)))(x)

    full = x if origin == "host" else -x
    shards = [shard_of(full, chip, groups, dims) for chip in range(prod(mesh))]
    np.testing.assert_array_equal(outputs["stack"], np.stack(shards), strict=True)
    np.testing.assert_array_equal(outputs["again"], full, strict=True)


@pytest.mark.parametrize(
    ("mesh", "axes"),
    [((4, 2), (0,)), ((2, 2, 2), (1,)), ((2, 2, 2), (2, 0)), ((2, 4), (1, 0)), ((3, 2), (1,))],
)
@pytest.mark.parametrize("layout", ["dram:row_major", "l1:block_sharded:2x2"])
def test_groups_of_chips_that_are_not_neighbours_exchange_in_any_layout(mesh, axes, layout):
    groups = ChipGroups(mesh=mesh, axes=axes)
    everyone = ChipGroups(mesh=mesh, axes=tuple(range(len(mesh))))
    rows = (0,) * len(mesh)
    x = RNG.integers(-9, 9, (prod(mesh) * 40, 40)).astype(np.float32)
    calls = {
        "all_gather": {"axis": 1},
        "reduce_scatter": {"kind": ReduceKind.Sum, "axis": 0},
        "all_to_all": {"split_axis": 1, "concat_axis": 0},
        "collective_permute": {"sources": (0, 1), "targets": (1, 0)},
        "collective_broadcast": {"source": 1},
    }

    def body(builder, x):
        shard, outputs = split(builder, x, everyone, rows), {}
        for name, attributes in calls.items():
            result = builder.emit(ops.OPS[name](shard, groups=groups, node=name, **attributes))
            outputs[name] = join(builder, result, everyone, rows)
        return outputs

    layouts = dict.fromkeys(["step", *calls], layout)
    outputs = load(program_of(body, x=x), target="t3000", layouts=layouts)(x)

    shards, size = np.split(x, prod(mesh)), ops.group_size(groups)
    chips = np.moveaxis(np.arange(prod(mesh)).reshape(mesh), axes, range(-len(axes), 0))
    for name, attributes in calls.items():
        spelled = {key: str(value) if key == "kind" else value for key, value in attributes.items()}
        for group in chips.reshape(-1, size):
            expected = getattr(meshes, name)([shards[chip] for chip in group], **spelled)
            meshes.assert_same([np.split(outputs[name], prod(mesh))[c] for c in group], expected)


@pytest.mark.parametrize("level", [0, 1])
def test_a_returned_identity_mesh_shard_stays_live(level):
    x = RNG.standard_normal((40, 40), np.float32)
    nobody = ChipGroups(mesh=(2, 4), axes=())

    def body(builder, x):
        same = split(builder, builder.emit(ops.NegOp(x)), nobody, ())
        back = join(builder, same, nobody, ())
        return {"same": same, "back": back, "later": builder.emit(ops.MulOp(back, x))}

    outputs = load(program_of(body, x=x), target="t3000", level=level)(x)

    for name, expected in {"same": -x, "back": -x, "later": -x * x}.items():
        np.testing.assert_array_equal(outputs[name], expected)


def layer(builder, x, w):
    product = ops.MatmulOp(split(builder, x, BOTH, (0, 1)), split(builder, w, ROWS, (0,)))
    total = builder.emit(ops.AllReduceOp(builder.emit(product), kind=ReduceKind.Sum, groups=ROWS))
    return {"y": join(builder, total, COLUMNS, (0,))}


X, W = (RNG.integers(-4, 5, shape).astype(np.float32) for shape in ((24, 24), (24, 10)))


@pytest.mark.parametrize(
    ("options", "first", "last"),
    [
        ({"target": "t3000"}, [0, 0], [1, 3]),
        ({"target": "galaxy"}, [0, 0], [1, 3]),
        ({"target": "galaxy", "mesh": "2x4@5,0"}, [5, 0], [6, 3]),
        ({"target": "galaxy", "mesh": "4x2@3,1"}, [3, 1], [6, 2]),
        ({"target": "galaxy", "mesh": "8x1@0,2"}, [0, 2], [7, 2]),
        ({"target": "galaxy", "submesh": "2x4"}, [0, 0], [7, 3]),
        ({"target": "galaxy", "mesh": "4x4@2,0", "submesh": "4x2"}, [2, 0], [5, 3]),
    ],
)
def test_a_program_for_2x4_runs_unchanged_on_any_part_of_a_mesh(options, first, last):
    model = load(program_of(layer, x=X, w=W), **options)
    np.testing.assert_array_equal(model(X, W)["y"], X @ W)

    stats = model.stats
    assert (stats["chips"][0], stats["chips"][-1]) == (first, last)
    assert stats["chips_used"] == len(stats["chips"])
    assert all(link[end] in stats["chips"] for link in stats["ethernet"] for end in ("from", "to"))


def test_options_force_the_topology_and_the_links():
    for options, expected in (({}, ("ring", 4)), ({"topology": "line", "links": 1}, ("line", 1))):
        model = load(program_of(layer, x=X, w=W), target="galaxy", **options)
        model(X, W)
        collectives = ops_of(model.stats, "reduce_scatter", "all_gather")
        assert [(op["topology"], op["ethernet_links"]) for op in collectives] == [expected] * 2


def test_a_mesh_program_survives_printing_and_parsing():
    options = Options(target="galaxy", submesh="2x4", topology="ring")
    text = print_program(lower(program_of(layer, x=X, w=W), options))
    assert print_program(parse_program(text)) == text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"step: mesh_shard needs a rectangle of 8 chips .* chip \(0, 0\) of n150"),
        ({"target": "t3000", "mesh": "2x2"}, r"8 chips .* \(0, 0\) to \(1, 1\)"),
        ({"target": "t3000", "mesh": "2x4@1,0"}, r"--mesh 2x4@1,0 on t3000: .* does not fit"),
        ({"target": "t3000", "mesh": "0x4"}, "--mesh 0x4 on t3000: give the rows and columns"),
        ({"target": "galaxy", "submesh": "3x4"}, "--submesh 3x4 on galaxy: .* do not tile the 8x4"),
        ({"target": "galaxy", "submesh": "2x4@2,0"}, "--submesh 2x4@2,0 on galaxy: give"),
        ({"target": "galaxy", "submesh": "2x2"}, "needs a rectangle of 8 chips"),
        ({"target": "t3000", "links": 3}, "--links 3: t3000 has 2"),
        ({"target": "t3000", "topology": "torus"}, "--topology torus: the choices are ring, line"),
    ],
)
def test_options_that_do_not_suit_the_mesh_are_refused(options, message):
    with pytest.raises(MeshcError, match=message):
        lower(program_of(layer, x=X, w=W), Options(**options))


def test_ops_for_different_meshes_are_refused():
    def body(builder, x):
        pair = ChipGroups(mesh=(2,), axes=(0,))
        shard = split(builder, x, BOTH, (0, 1))
        return {"y": builder.emit(ops.AllGatherOp(shard, axis=0, groups=pair, node="stray"))}

    with pytest.raises(MeshcError, match=r"stray: all_gather is for a mesh of 2 chips.* runs on 8"):
        lower(program_of(body, x=X), Options(target="t3000"))


# Stamps


def onnx_model(body):
    return parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 18]>
        graph (float[8, 6, 8] x, float[8, 8] w) => (float y) {{
            zero = Constant <value_ints = [0]> ()
            rows = Constant <value_ints = [48, 8]> ()
            {body}
        }}""")


BATCH = {"x": RNG.standard_normal((8, 6, 8), np.float32), "w": RNG.standard_normal((8, 8), "f")}

ROW_BY_ROW = {
    "a weight as long as the batch": "h = MatMul(x, w) y = Softmax(h)",
    "the batch merged first": "f = Reshape(x, rows) h = MatMul(f, w) y = Relu(h)",
    "the batch merged last": """
        t = Transpose <perm = [1, 0, 2]> (x) f = Reshape(t, rows) h = MatMul(f, w)
        s = Shape(t) y = Reshape(h, s)""",
    "attention": """
        q = MatMul(x, w) k = Transpose <perm = [0, 2, 1]> (x) s = MatMul(q, k) p = Softmax(s)
        y = MatMul(p, x)""",
    "a constant for each row": """
        c = Constant <value = float[8, 1, 1] {1, 2, 3, 4, 5, 6, 7, 8}> ()
        h = MatMul(x, w) m = Mul(h, c) y = Concat <axis = 1> (m, x)""",
    "convolution": """
        k = Constant <value = float[1, 6, 1] {1, 2, 3, 4, 5, 6}> ()
        c = Conv(x, k) p = MaxPool <kernel_shape = [2]> (c) y = Gather <axis = 2> (p, zero)""",
}
MIXING = {
    "a mean over the batch": "h = MatMul(x, w) m = ReduceMean(h, zero) y = Sub(h, m)",
    "one row of the batch": "h = MatMul(x, w) y = Gather(h, zero)",
    "a merged batch as the output": """
        t = Transpose <perm = [1, 0, 2]> (x) f = Reshape(t, rows) y = MatMul(f, w)""",
    "a softmax over the batch": "h = MatMul(x, w) y = Softmax <axis = 0> (h)",
    "the batch twice": "h = MatMul(x, w) y = Concat <axis = 0> (h, x)",
    "rows against rows": "h = MatMul(x, w) f = Reshape(h, rows) y = Gemm <transB = 1> (f, f)",
}


@pytest.mark.parametrize("name", ROW_BY_ROW | MIXING)
def test_stamps_give_the_results_of_the_whole_model(name, tmp_path):
    model, plan = onnx_model((ROW_BY_ROW | MIXING)[name]), tmp_path / "one chip of each.yaml"
    plan.write_text("{version: 1, mesh: {shape: 1}}")
    compiled = meshc.compile(model, target="t3000", submesh="1x2", plan=plan, checked=True)

    (expected,) = ReferenceEvaluator(model).run(None, BATCH)
    np.testing.assert_allclose(compiled(BATCH)["y"], expected, rtol=1e-4, atol=1e-4)
    assert compiled.stats["chips"] == [[0, 1], [0, 2], [1, 1], [1, 2]]

    # Each row of the batch goes in once and comes out once, and only the weight is replicated.
    if name in ROW_BY_ROW:
        weights = 0 if name == "convolution" else 4 * BATCH["w"].nbytes
        assert compiled.stats["pcie_bytes"] == BATCH["x"].nbytes + weights + expected.nbytes


def test_stamps_of_a_sharded_program_may_mix_the_batch():
    def body(builder, x):
        shard = split(builder, x, BOTH, (0, 1))
        gathered = builder.emit(ops.AllGatherOp(shard, axis=0, groups=COLUMNS))
        total = builder.emit(ops.ReduceOp(gathered, kind=ReduceKind.Sum, axis=0))
        return {"y": join(builder, builder.emit(ops.SubOp(shard, total)), BOTH, (0, 1))}

    model = load(program_of(body, x=X), target="galaxy", submesh="2x4")
    np.testing.assert_array_equal(model(X)["y"], X - X.sum(0))


def test_stamps_repeat_a_model_whose_batch_is_one_share():
    model = onnx_model("h = MatMul(x, w) y = Softmax <axis = 0> (h)")
    inputs = BATCH | {"x": RNG.standard_normal((32, 6, 8), np.float32)}
    compiled = meshc.compile(model, target="t3000", submesh="2x1", inputs=inputs)

    run = ReferenceEvaluator(model).run
    expected = [run(None, inputs | {"x": share})[0] for share in np.split(inputs["x"], 4)]
    np.testing.assert_allclose(compiled(inputs)["y"], np.concatenate(expected), atol=1e-5)

    with pytest.raises(MeshcError, match=r"input 'x' has shape \[32, 6, 8\]"):
        meshc.compile(model, target="t3000", submesh="2x2", inputs=inputs)


@pytest.fixture
def wide_galaxy(tmp_path):
    """Unless transfers are free, even a tiny model is faster when chips share them."""
    free = {"pcie_gb_per_s": 1e6, "transfer_cycles": 0, "transfer_bytes_per_cycle": 1e6}
    return edited_target(tmp_path, "galaxy", pcie_rates="[]", **free)


def test_a_model_without_mesh_ops_takes_one_chip(wide_galaxy):
    compiled = meshc.compile(onnx_model("y = Relu(x)"), target=wide_galaxy, mesh="2x2@3,1")
    compiled(BATCH)
    assert compiled.stats["chips"] == [[3, 1]]


def test_the_commands_take_the_mesh_options(tmp_path, wide_galaxy):
    onnx.save(onnx_model("y = MatMul(x, w)"), tmp_path / "model.onnx")
    np.savez(tmp_path / "in.npz", **BATCH)
    model = [tmp_path / "model.onnx", "--inputs", tmp_path / "in.npz", "--target", wide_galaxy]
    options = ["--mesh", "2x2@6,1", "--submesh", "1x2", "--topology", "line", "--links", 2]
    files = ["--outputs", tmp_path / "out.npz", "--stats", tmp_path / "stats.json"]

    assert programs.meshc("run", *model, *options, *files).exit_code == 0
    assert programs.meshc("check", *model, *options).exit_code == 0
    programs.assert_refused(programs.meshc("check", *model, "--mesh", "9x4"), "does not fit")

    expected = BATCH["x"] @ BATCH["w"]
    np.testing.assert_allclose(np.load(tmp_path / "out.npz")["y"], expected, atol=1e-5)
    assert json.loads((tmp_path / "stats.json").read_text())["chips"] == [[6, 1], [7, 1]]


def test_a_batch_that_does_not_divide_among_the_stamps_is_refused():
    with pytest.raises(MeshcError, match=r"input 'x' has a batch of 8.* among 32 copies"):
        meshc.compile(onnx_model("y = Relu(x)"), target="galaxy", submesh="1x1")
