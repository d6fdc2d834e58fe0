"""A layer of experts on a 2x2 mesh, in TTIR and as tt-xla's custom calls."""

import numpy as np
import pytest

from support.mlir_text import assert_runs, floats, function, on_mesh, types_of

pytest.importorskip("jax")

CHIPS, EXPERTS, TOKENS, WIDTH = 4, 8, 4, 16
OWNERS = np.array([1, 0, 3, 2, 0, 3, 1, 2])
MAPPING = np.eye(CHIPS, dtype="i4")[OWNERS][None, None]

# Each row of the mesh has tokens of its own.
X, SCORES = floats(2, TOKENS, WIDTH), floats(2, TOKENS, EXPERTS)
CHOSEN, WEIGHTS = np.argsort(-SCORES)[..., :2].astype("i4"), floats(EXPERTS, WIDTH, WIDTH) / 4

TYPES = {
    "x": "1x1x4x16xf32",
    "chosen": "1x1x4x2xi32",
    "mapping": "1x1x8x4xi32",
    "scores": "1x2x4x8xf32",
    "weights": "1x2x16x16xf32",
    "rows": "1x2x4x16xf32",
    "choices": "1x2x4x2xi32",
    "own": "1x2x4x2xf32",
    "blocks": "1x1x2x2xf32",
    "up": "1x2x1x2x4x16xf32",
    "hidden": "2x2x4x16xf32",
    "down": "2x2x4x16xf32",
    "by_expert": "2x2x4x16xf32",
    "y": "2x1x4x16xf32",
}
STEPS = [
    ("rows choices", "all_to_all_dispatch", "x chosen mapping", {"cluster_axis": 0}),
    ("own blocks", "moe_expert_token_remap", "scores mapping choices", {"reduction_size": 4}),
    ("up", "sparse_matmul", "rows weights blocks", {"is_input_a_sparse": "false"}),
    ("hidden", "reshape", "up", {"shape": [2, 2, 4, 16]}),
    ("down", "sparse_matmul", "hidden weights blocks", {"is_input_a_sparse": "true"}),
    ("by_expert", "permute", "down", {"permutation": [1, 0, 2, 3]}),
    ("y", "all_to_all_combine", "by_expert choices mapping", {"cluster_axis": 0}),
]


def values(names):
    return ", ".join(f"%{name}" for name in names.split())


def types(names):
    return ", ".join(f"tensor<{TYPES[name]}>" for name in names.split())


def in_ttir(op, operands, settings):
    listed = ", ".join(f"{name} = {value}" for name, value in settings.items())
    return f'"ttir.{op}"({operands}) <{{{listed}}}>'


def in_stablehlo(op, operands, settings):
    if op == "reshape":
        return f"stablehlo.reshape {operands}"
    if op == "permute":
        return f"stablehlo.transpose {operands}, dims = {settings['permutation']}"
    listed = ", ".join(f'{name} = "{value}"' for name, value in settings.items())
    return f"stablehlo.custom_call @tt.{op}({operands}) {{mhlo.frontend_attributes = {{{listed}}}}}"


def body(spell):
    return "\n".join(
        f"{values(results)} = {spell(op, values(operands), settings)} "
        f": ({types(operands)}) -> ({types(results)})"
        for results, op, operands, settings in STEPS
    )


def chip_by_chip():
    """The inputs and outputs of all chips, stacked. A chip hears from the experts in its column."""
    inputs, outputs = [], []
    for chip in range(CHIPS):
        row, own = chip // 2, np.flatnonzero(chip == OWNERS)
        x, chosen = X[row][None, None], CHOSEN[row][None, None]
        inputs.append([x, chosen, MAPPING, SCORES[None], WEIGHTS[own][None]])

        y = np.zeros((2, 1, TOKENS, WIDTH), "f4")
        for (token, choice), expert in np.ndenumerate(CHOSEN[row]):
            if OWNERS[expert] % 2 == chip % 2:
                y[choice, 0, token] = X[row, token] @ WEIGHTS[expert] @ WEIGHTS[expert]
        is_chosen = (CHOSEN[..., None] == own).any(2)
        blocks = is_chosen.any(1).astype("f4")[None, None]
        outputs.append([y, (SCORES[..., own] * is_chosen)[None], blocks])
    return ([np.stack(each) for each in zip(*side, strict=True)] for side in (inputs, outputs))


INPUTS, OUTPUTS = chip_by_chip()
ARGUMENTS, RESULTS = "x chosen mapping scores weights", "y own blocks"
TYPED = ", ".join(f"{values(name)}: {types(name)}" for name in ARGUMENTS.split())
RETURNED = f"{values(RESULTS)} : {types(RESULTS)}"


def test_in_ttir(tmp_path):
    text = (
        f"func.func @main({TYPED}) -> ({types(RESULTS)}) {{\n{body(in_ttir)}\nreturn {RETURNED}}}"
    )
    samples = {f"arg{index}": x for index, x in enumerate(INPUTS)}
    assert_runs(tmp_path, on_mesh(text, "2x2"), INPUTS, OUTPUTS, target="t3000", inputs=samples)


def test_as_custom_calls(tmp_path):
    inputs, outputs = ([np.concatenate(x) for x in side] for side in (INPUTS, OUTPUTS))
    split = '<@mesh, [{"r", "c"}, {}, {}, {}]>'
    manual = f"""
    %r0, %r1, %r2 = sdy.manual_computation(%a0, %a1, %a2, %a3, %a4)
      in_shardings=[{", ".join([split] * 5)}] out_shardings=[{", ".join([split] * 3)}]
      manual_axes={{"r", "c"}} ({TYPED}) {{
      {body(in_stablehlo)}
      sdy.return {RETURNED}
    }} : ({types_of(inputs)}) -> ({types_of(outputs)})"""
    text = 'sdy.mesh @mesh = <["r"=2, "c"=2]>\n' + function(manual, inputs, outputs)
    assert_runs(tmp_path, text, inputs, outputs, target="t3000")
