"""StableHLO as tt-xla writes it: composites, custom calls and `#ttcore` attributes."""

import numpy as np
import pytest

pytest.importorskip("jax")
pytest.importorskip("torch")

import torch
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo
from jaxlib.mlir.passmanager import PassManager
from torch.nn import functional as nn

import meshc
from meshc.check import check
from meshc.errors import MeshcError
from meshc.frontends.stablehlo.lowerings import LOWERINGS
from meshc.frontends.stablehlo.source import new_context
from meshc.options import Options
from support import fused_ops as fused
from support.mlir_text import assert_runs, floats, function, ints, names, saved, types_of

X, ROW, PICKS = floats(2, 4, 6), floats(6), ints([[5, 0], [1, 3]], dtype="i8")
QUERY, KEY, VALUE = floats(2, 4, 6, 8), floats(2, 2, 6, 8), floats(2, 2, 6, 8, seed=1)
TOKEN, PLACES, PAGES = floats(1, 2, 4, 8), ints(4, 1), ints([3, 0], [1, 4])
KEYS, FILL, MASK = floats(5, 2, 3, 8), floats(1, 2, 5, 8), floats(2, 1, 4, 6)
UNPAGED, SDPA = [fused.unpaged(KEYS, PAGES)] * 2, "scaled_dot_product_attention"

NORM = "normalized_shape = dense<6> : tensor<1xi64>, epsilon = 0.1 : f32"
COMPOSITES = [
    ("gelu", "", [X], nn.gelu),
    ("gelu_tanh", "", [X], lambda x: nn.gelu(x, approximate="tanh")),
    ("rms_norm", NORM, [X, ROW], lambda x, w: nn.rms_norm(x, [6], w, 0.1)),
    ("layer_norm", NORM, [X, ROW, -ROW], lambda x, w, b: nn.layer_norm(x, [6], w, b, 0.1)),
    ("group_norm", "num_groups = 2", [X, ROW[:4], ROW[2:]], lambda x, *f: nn.group_norm(x, 2, *f)),
    ("topk", "k = 2, dim = 1", [X], lambda x: x.topk(2, 1)),
    ("topk_values", "k = 2, largest = false", [X], lambda x: x.topk(2, largest=False).values),
    ("topk_indices", "k = 2", [X], lambda x: x.topk(2).indices),
    ("argmax", "dim = 1, keepdim = false", [X], lambda x: x.argmax(1)),
    ("gather", "dim = -1", [X, PICKS], lambda x, at: x.gather(-1, at)),
    ("gather_dim", "dim = 2", [X, PICKS], lambda x, at: x.gather(2, at)),
    (
        SDPA,
        "is_causal = false",
        [QUERY, KEY, VALUE, floats(6, 6) > -1],
        lambda *x: nn.scaled_dot_product_attention(*x, enable_gqa=True),
    ),
]


def up_to_position(user, _, key):
    return key <= PLACES[user]


CALLS = [
    (
        SDPA,
        'is_causal = "False", has_attention_sink = "True"',
        [QUERY, KEY, VALUE, ROW[:4, None].repeat(32, 1)],
        fused.attention(QUERY, KEY, VALUE, sink=ROW),
    ),
    (
        SDPA,
        'is_causal = "True", scale = "0.25"',
        [QUERY, KEY, VALUE],
        fused.attention(QUERY, KEY, VALUE, lambda _, i, j: j <= i, scale=0.25),
    ),
    (
        f"{SDPA}_decode",
        'is_causal = "False", has_attention_mask = "True", has_attention_sink = "False"',
        [TOKEN, KEY, VALUE, PLACES, MASK],
        fused.decode(TOKEN, KEY, VALUE, MASK),
    ),
    (
        f"paged_{SDPA}_decode",
        'is_causal = "True", has_cur_pos_tensor = "True"',
        [TOKEN, KEYS, KEYS, PAGES, PLACES],
        fused.decode(TOKEN, *UNPAGED, sees=up_to_position),
    ),
    (
        f"chunked_{SDPA}",
        "",
        [QUERY[:, :, :2], KEYS, KEYS, PAGES, ints(3)],
        fused.attention(QUERY[:, :, :2], *UNPAGED, lambda _, i, j: j <= i + 3),
    ),
    (
        "update_cache",
        'batch_offset = "0"',
        [KEY, VALUE[:, :, :1], ints(3)],
        fused.written(KEY, np.s_[:, :, 3], VALUE[:, :, 0]),
    ),
    ("fill_cache", 'batch_offset = "1"', [KEY, FILL], fused.written(KEY, np.s_[1:, :, :5], FILL)),
    (
        "paged_update_cache",
        'share_cache = "False"',
        [KEYS, TOKEN, PLACES, PAGES],
        fused.paged_update(KEYS, TOKEN, PLACES, PAGES),
    ),
    ("paged_fill_cache", "", [KEYS, FILL, PAGES, ints(1)], fused.paged_fill(KEYS, FILL, PAGES, 1)),
    ("weight_dtype_override", 'ttcore.weight_dtype = "bfp_bf8"', [X], X),
    (
        "sharding_constraint",
        'xla.sdy.sharding = "#sdy.sharding_per_value<[<@mesh, [{}, {\\"x\\"}, {}]>]>"',
        [X],
        X,
    ),
]


def applied(op, attributes, inputs, outputs):
    signature = f"({types_of(inputs)}) -> ({types_of(outputs)})"
    return f"{names('r', outputs)} = {op.format(names('a', inputs))} {{{attributes}}} : {signature}"


def custom_call(name, attributes, inputs, outputs, holder="mhlo.frontend_attributes"):
    op = f"stablehlo.custom_call @{name}({{}})"
    return applied(op, f"{holder} = {{{attributes}}}", inputs, outputs)


def composite(name, attributes, inputs, outputs, decomposition):
    attributes = f"composite_attributes = {{{attributes}}}, decomposition = @parts"
    op = applied(f'stablehlo.composite "tenstorrent.{name}" {{}}', attributes, inputs, outputs)
    return function(op, inputs, outputs) + function(decomposition, inputs, outputs, name="parts")


@pytest.mark.parametrize("case", COMPOSITES, ids=lambda case: case[0])
def test_a_composite_matches_pytorch(case, tmp_path):
    name, attributes, inputs, reference = case
    results = reference(*map(torch.tensor, inputs))
    outputs = [x.numpy() for x in (results if isinstance(results, tuple) else [results])]

    # The decomposition calls the form that tt-mlir gives a composite in a sharded module.
    call = custom_call(
        f"tenstorrent.{name}", attributes, inputs, outputs, "tt.composite_attributes"
    )
    text = composite(name, attributes, inputs, outputs, call)
    for entry in ("main", "parts"):
        assert_runs(tmp_path, text, inputs, outputs, entry=entry)


@pytest.mark.parametrize("name", ["layer_norm", "unheard_of"])
def test_the_decomposition_decides_where_the_name_does_not(name, tmp_path):
    text = composite(name, NORM, [ROW, ROW], [ROW], "%r0 = stablehlo.add %a0, %a1 : tensor<6xf32>")
    assert_runs(tmp_path, text, [ROW, ROW], [ROW * 2])


@pytest.mark.parametrize("case", CALLS, ids=lambda case: case[0])
def test_a_custom_call_matches_numpy(case, tmp_path):
    name, attributes, inputs, result = case
    text = function(custom_call(f"tt.{name}", attributes, inputs, [result]), inputs, [result])
    assert_runs(tmp_path, text, inputs, [result])
    assert list(meshc.compile(tmp_path / "model.mlir").state) == ["arg0"] * name.endswith("_cache")


def test_the_cases_reach_every_lowering():
    tested = {f"{sign}tenstorrent.{case[0]}" for case in COMPOSITES for sign in ("", "@")}
    tested |= {f"@tt.{case[0]}" for case in CALLS}
    own = {kind for kind in LOWERINGS if "tenstorrent." in kind or "@tt." in kind}

    # The tests of TTIR run the experts' ops in both spellings.
    assert all(
        kind.startswith(("@tt.all_to_all", "@tt.moe", "@tt.sparse")) for kind in own - tested
    )


def sharded(place, axis):
    """A module whose mesh is a string, as is the sharding of its argument or of a constraint."""
    sharding = f'xla.sdy.sharding = "#sdy.sharding<@mesh, [{{\\22{axis}\\22}}, {{}}]>"'
    own = {place: f"mhlo.frontend_attributes = {{{sharding}}}"}
    mesh, type = r'xla.sdy.meshes = "{mesh = #sdy.mesh<[\22x\22=2]>}"', "tensor<64x64xf32>"
    call = f"stablehlo.custom_call @tt.sharding_constraint(%x) {{{own.get('constraint')}}}"
    first = f"{call} : ({type}) -> {type}" if "constraint" in own else f"stablehlo.abs %x : {type}"
    return f"""
    module attributes {{mhlo.frontend_attributes = {{{mesh}}}}} {{
      func.func @main(%x: {type} {{{own.get("argument", "")}}}) -> {type} {{
        %0 = {first}
        %1 = stablehlo.abs %0 : {type}
        return %1 : {type}
      }}
    }}"""


@pytest.mark.parametrize(("place", "axis"), [("argument", "x"), ("constraint", "mesh_idx_0")])
def test_a_sharding_in_a_string_splits_the_program(place, axis, tmp_path):
    program = meshc.compile(saved(tmp_path, sharded(place, axis)), target="t3000")
    x = floats(64, 64)
    np.testing.assert_array_equal(program(x)["out0"], abs(x))
    assert len(program.stats["chips"]) == 2

    with pytest.raises(MeshcError, match="has no axis 'y'"):
        meshc.compile(saved(tmp_path, sharded(place, "y")))


MARKED = """
module attributes {ttcore.meshes = #ttcore.meshes<[<"mesh" = 1x1>]>} {
  // CHECK: "ttir.add"(%0, %1)
  func.func @main(%w: tensor<6xf32>, %b: tensor<6xf32>
        {ttcore.argument_type = #ttcore.argument_type<constant>, ttir.name = "shift"},
      %x: tensor<6xf32>)
      -> (tensor<6xf32> {ttcore.shard_status = #ttcore.shard_status<unsharded>}) {
    %0 = stablehlo.reshape %w : (tensor<6xf32>) -> tensor<1x1x6xf32>
    %1 = stablehlo.custom_call @tt.mark_argument(%0)
      {mhlo.frontend_attributes = {ttcore.argument_type = "parameter", ttir.name = "fc.weight"}}
      : (tensor<1x1x6xf32>) -> tensor<1x1x6xf32>
    %2 = stablehlo.reshape %1 : (tensor<1x1x6xf32>) -> tensor<6xf32>
    %3 = stablehlo.multiply %x, %2 : tensor<6xf32>
    %4 = stablehlo.add %3, %b : tensor<6xf32>
    return %4 : tensor<6xf32>
  }
}"""


def test_marked_arguments_have_names_and_are_resident(tmp_path):
    program = meshc.compile(saved(tmp_path, MARKED), inputs={"fc.weight": ROW, "shift": -ROW})
    assert list(program.inputs) == ["arg2"]
    np.testing.assert_allclose(program(X[0, 0])["out0"], X[0, 0] * ROW - ROW, 1e-6, 1e-6)


def test_xla_can_check_a_marked_module(tmp_path):
    assert check(saved(tmp_path, MARKED), Options()).matches


def test_vhlo_as_text(tmp_path):
    with new_context():
        module = ir.Module.parse(function("%r0 = stablehlo.abs %a0 : tensor<6xf32>", [ROW], [ROW]))
        stablehlo.register_stablehlo_passes()
        PassManager.parse("builtin.module(stablehlo-legalize-to-vhlo)").run(module.operation)
        text = str(module)
    assert "vhlo.abs" in text
    assert_runs(tmp_path, text, [ROW], [abs(ROW)])


def test_entry_picks_among_several_modules(tmp_path):
    bodies = {op: f"%r0 = stablehlo.{op} %a0 : tensor<6xf32>" for op in ("abs", "negate")}
    functions = (function(body, [ROW], [ROW], name=op) for op, body in bodies.items())
    text = "\n// -----\n".join(f"module {{\n{each}\n}}" for each in functions)
    assert_runs(tmp_path, text, [ROW], [-ROW], entry="negate")
    with pytest.raises(MeshcError, match="has 2 modules"):
        meshc.compile(saved(tmp_path, text))
