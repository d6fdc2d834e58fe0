"""Whole TTIR files: their wrappers, parameters, caches and functions, and what is refused."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import meshc
from meshc.cli import main
from meshc.errors import MeshcError
from support import fused_ops as fused
from support.mlir_text import assert_runs, floats, function, generic, ints, saved

pytest.importorskip("jax")

STEP = """
#place = loc("step.py":3:0)
module @step attributes {ttcore.meshes = #ttcore.meshes<[<"mesh" = 1x1>]>} {
  ttcore.device_module {
    builtin.module @step {
      func.func @main(
          %x: tensor<2x64xf32> {ttcore.argument_type = #ttcore.argument_type<input>} loc("p0.1"),
          %w: tensor<32x64xf32> {ttcore.argument_type = #ttcore.argument_type<parameter>,
                                 ttir.name = "proj.weight"},
          %cache: tensor<2x1x8x32xf32> {ttir.name = "keys"},
          %at: tensor<1xi32> {ttir.name = "position"}) -> tensor<2x1x32xf32> {
        %0 = "ttir.permute"(%w) <{permutation = array<i64: 1, 0>}>
          : (tensor<32x64xf32>) -> tensor<64x32xf32> loc(#turn)
        %1 = "ttir.matmul"(%x, %0) : (tensor<2x64xf32>, tensor<64x32xf32>) -> tensor<2x32xf32>
        %2 = "ttir.reshape"(%1) <{shape = [1, 1, 2, 32]}>
          : (tensor<2x32xf32>) -> tensor<1x1x2x32xf32>
        func.call @write(%cache, %2, %at)
          : (tensor<2x1x8x32xf32>, tensor<1x1x2x32xf32>, tensor<1xi32>) -> ()
        %3 = "ttir.sum"(%cache) <{dim_arg = [2 : i32], keep_dim = false}>
          : (tensor<2x1x8x32xf32>) -> tensor<2x1x32xf32>
        return %3 : tensor<2x1x32xf32>
      }
      func.func private @write(%c: tensor<2x1x8x32xf32>, %v: tensor<1x1x2x32xf32>,
                               %at: tensor<1xi32>) {
        "ttir.update_cache"(%c, %v, %at) <{batch_offset = 0 : i32}>
          : (tensor<2x1x8x32xf32>, tensor<1x1x2x32xf32>, tensor<1xi32>) -> ()
        return
      }
    }
  }
}
#turn = loc("turn"(#place))
"""

X, W, CACHE = floats(2, 64), floats(32, 64) / 8, floats(2, 1, 8, 32)
ROWS = (X @ W.T)[:, None]


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, 1e-5, 1e-5)


def command(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)))
    return result.exit_code, " ".join(result.output.split())


def test_parameters_are_resident_and_caches_are_state(tmp_path):
    program = meshc.compile(saved(tmp_path, STEP), inputs={"proj.weight": W})
    assert list(program.inputs) == ["arg0", "arg3"]

    for step in range(3):
        close(program(X, position=ints(step))["out0"], ROWS * (step + 1))
    close(program.state["keys"], fused.written(CACHE * 0, np.s_[:, :, :3], ROWS[:, None]))


def test_a_call_may_give_all_arguments(tmp_path):
    updated = fused.written(CACHE, np.s_[:, :, 5], ROWS)
    assert_runs(tmp_path, STEP, [X, W, CACHE, ints(5)], [updated.sum(2), updated])


def test_a_position_beyond_the_cache_stops_the_run(tmp_path):
    with pytest.raises(MeshcError, match="8"):
        meshc.compile(saved(tmp_path, STEP))(X, W, CACHE, ints(8))


def test_a_copy_keeps_what_the_cache_held_before(tmp_path):
    new = floats(1, 1, 3, 32)
    body = [
        generic("ttir.typecast", "", [CACHE], [CACHE]),
        generic("ttir.fill_cache", "batch_offset = 0 : i32", [CACHE, new], []),
    ]
    text = function("\n".join(body), [CACHE, new], [CACHE, CACHE], "%r0, %a0")
    filled = fused.written(CACHE, np.s_[:1, :, :3], new)
    assert_runs(tmp_path, text, [CACHE, new], [CACHE, filled])


def test_a_report_counts_what_given_parameters_would(tmp_path):
    model, stats = saved(tmp_path, STEP), tmp_path / "stats.json"
    np.savez(tmp_path / "x.npz", arg0=X, position=ints(0))
    np.savez(tmp_path / "w.npz", **{"proj.weight": W})

    def ops(*arguments):
        status, output = command(*arguments, model, "--stats", stats)
        assert status == 0, output
        return [(op["name"], op["device_ns"]) for op in json.loads(stats.read_text())["ops"]]

    files = ["--inputs", tmp_path / "x.npz", "--outputs", tmp_path / "y.npz"]
    assert ops("report") == ops("run", *files, "--parameters", tmp_path / "w.npz")
    close(np.load(tmp_path / "y.npz")["out0"], ROWS)
    assert ops("report", "--resident", "proj.*") != ops("report")


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"proj.wieght": W}, "did you mean 'proj.weight'"),
        ({"proj.weight": W.T}, r"takes f32 \[32, 64\]"),
        ({"position": np.float32([0.5])}, "takes i32"),
        ({"keys": CACHE}, "updates 'keys'"),
    ],
)
def test_bad_parameters_are_refused(parameters, message, tmp_path):
    with pytest.raises(MeshcError, match=message):
        meshc.compile(saved(tmp_path, STEP), parameters=parameters)


def test_entry_picks_a_function(tmp_path):
    ops = {name: generic(f"ttir.{name}", "", [X], [X]) for name in ("neg", "abs", "rand")}
    text = "\n".join(function(op, [X], [X], name=name) for name, op in ops.items())
    assert_runs(tmp_path, text, [X], [abs(X)], entry="abs")
    with pytest.raises(MeshcError, match="--entry"):
        meshc.compile(saved(tmp_path, text))


def test_ops_with_a_syntax_of_their_own(tmp_path):
    body = """
    %0 = ttir.empty() : tensor<2x64xf16>
    %r0 = ttir.to_layout %a0, %0 : tensor<2x64xf32> into tensor<2x64xf16> -> tensor<2x64xf16>
    """
    assert_runs(tmp_path, function(body, [X], [X.astype("f2")]), [X], [X.astype("f2")])


@pytest.mark.parametrize("wide", ["f32", "f64"])
def test_attention_is_fused_behind_the_guard_for_empty_rows(wide, tmp_path):
    query, key, mask = floats(1, 2, 4, 32), floats(1, 1, 40, 32, dtype="f2"), floats(4, 40)
    mask[1], mask[2, 5:] = -np.inf, -np.inf
    rows, scores, flags = "tensor<1x2x4x1xi1>", "tensor<1x2x4x40xf32>", "tensor<1x2x4x40xi1>"
    keys, widened = "tensor<1x2x40x32xf32>", f"tensor<1x2x4x40x{wide}>"
    body = f"""
    %0 = "ttir.broadcast"(%a1) <{{broadcast_dimensions = array<i64: 1, 2, 1, 1>}}>
      : (tensor<1x1x40x32xf16>) -> tensor<1x2x40x32xf16>
    %k = "ttir.typecast"(%0) : (tensor<1x2x40x32xf16>) -> {keys}
    %1 = "ttir.matmul"(%a0, %k) <{{transpose_b = true}}>
      : (tensor<1x2x4x32xf32>, {keys}) -> {scores}
    %s = "ttir.add"(%1, %a2) : ({scores}, tensor<4x40xf32>) -> {scores}
    %2 = "ttir.typecast"(%s) : ({scores}) -> {widened}
    %low = "ttir.full"() <{{fill_value = 0xFF800000 : f32}}> : () -> {widened}
    %3 = "ttir.eq"(%2, %low) : ({widened}, {widened}) -> {flags}
    %4 = "ttir.logical_not"(%3) : ({flags}) -> {flags}
    %5 = "ttir.reduce_or"(%4) <{{dim_arg = [3 : i32], keep_dim = true}}> : ({flags}) -> {rows}
    %6 = "ttir.logical_not"(%5) : ({rows}) -> {rows}
    %7 = "ttir.softmax"(%s) <{{dimension = 3 : si32}}> : ({scores}) -> {scores}
    %zero = "ttir.zeros"() : () -> {scores}
    %8 = "ttir.where"(%6, %zero, %7) : ({rows}, {scores}, {scores}) -> {scores}
    %r0 = "ttir.matmul"(%8, %k) : ({scores}, {keys}) -> tensor<1x2x4x32xf32>
    """
    program = meshc.compile(saved(tmp_path, function(body, [query, key, mask], [query])))
    close(program(query, key, mask)["out0"], fused.attention(query, key, key, mask=mask, scale=1))

    ran = program.stats["ops"]
    assert "attention" in [op["op"] for op in ran]
    assert [1, 2, 40, 32] not in [op["shape"] for op in ran]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (generic("ttir.sum", 'dim_arg = "x"', [X], [X]), r"model.mlir:2.*dim_arg must be a list"),
        (generic("ttir.softmax", "", [X], [X]), "lacks the attribute dimension"),
        (generic("ttir.sum", "dim_arg = [0], keep_dim = true", [X], [X]), "not what it declares"),
        (generic("ttir.add", "", [X], [X]), "other operands in tt-mlir 19c86fca"),
        (generic("ttir.add", "", [X, None], [X]), "lacks the operand y"),
        (generic("ttir.neg", "", [X], [X, X]), "has 1 results"),
        ('%r0 = "ttir.neg"(%a0', "not valid TTIR"),
        (
            generic("ttir.rand", "", [], [X]) + "\n" + generic("ttir.adamw", "", [X], []),
            r"(?s)ttir.rand: .*ttir.adamw: ",
        ),
    ],
)
def test_a_bad_op_is_refused(body, message, tmp_path):
    with pytest.raises(MeshcError, match=message):
        meshc.compile(saved(tmp_path, function(body, [X], [X])))


def test_check_says_that_there_is_no_reference(tmp_path):
    status, output = command("check", saved(tmp_path, STEP))
    assert status != 0
    assert "no reference that runs TTIR" in output
