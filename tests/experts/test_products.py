"""The values of `expert_matmul` on one chip, against NumPy in f64."""

import ml_dtypes
import numpy as np
import pytest

import meshc
from meshc.errors import MeshcError
from meshc.execution import Mode
from meshc.frontends.common.tensor import Tensor
from meshc.ir.builder import Builder
from meshc.ir.program import Program
from support.experts import Mixture, Product, program_for, run
from support.programs import Executable
from support.tile_programs import KIB, n150_with

# Rows, top_k, experts, and the two widths.
SIZES = {
    "one row": (1, 2, 8, 64, 96),
    "odd": (5, 3, 7, 37, 21),
    "one expert": (3, 1, 1, 5, 3),
    "several tiles for an expert": (150, 2, 3, 70, 100),
    "more choices than a tile is wide": (2, 35, 40, 16, 40),
    "a narrower last block": (33, 2, 2, 40, 2070),
}

both_forms = pytest.mark.parametrize("mixes", [False, True])


def assert_right(case, **options):
    result, _ = run(case, **options)
    np.testing.assert_allclose(result, case.expected(), atol=2e-5)
    np.testing.assert_array_equal(run(case, Mode.NORMAL, **options)[0], result)


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("level", [0, 1, 2])
@pytest.mark.parametrize("sizes", SIZES.values(), ids=SIZES)
def test_a_mixture(sizes, level):
    assert_right(Mixture.random(*sizes), level=level)


@both_forms
@pytest.mark.parametrize("row_per_choice", [False, True])
@pytest.mark.parametrize(
    "layout", ["dram", "l1:height_sharded:3x1", "l1:width_sharded:1x2", "l1:block_sharded:2x2"]
)
def test_any_blocks(mixes, row_per_choice, layout):
    case = Product.random(70, 2, 5, 40, 50, mixes=mixes, row_per_choice=row_per_choice)
    assert_right(case, level=0, layouts={"product": layout})


@both_forms
@pytest.mark.parametrize("layout", ["dram", "l1:height_sharded:2x1"])
def test_rows_that_do_not_fit_l1_go_in_chunks(mixes, layout):
    case, target = Product.random(300, 1, 3, 70, 20, mixes=mixes), n150_with(usable_l1=90 * KIB)
    assert_right(case, level=0, target=target, layouts={"product": layout})


@both_forms
def test_every_choice_may_be_the_same_expert(mixes):
    case = Product.random(40, 3, 4, 33, 40, mixes=mixes, row_per_choice=True)
    assert_right(case.choosing(np.full((40, 3), 2, "u1")), level=1)


@both_forms
def test_an_infinity_reaches_only_the_rows_that_use_it(mixes):
    case = Product.random(3, 1, 3, 20, 20, mixes=mixes).choosing([[0], [1], [0]])
    expected = case.expected()
    case.weights[1:] = case.inputs["x"][2] = np.inf

    result, _ = run(case, level=0)
    np.testing.assert_allclose(result[0], expected[0], atol=2e-5)
    assert not np.isfinite(result[1:]).any()


@both_forms
@pytest.mark.parametrize("rows, k, n", [(0, 4, 5), (3, 0, 5), (3, 4, 0)])
def test_empty_tensors(mixes, rows, k, n):
    result, _ = run(Product.random(rows, 2, 3, k, n, mixes=mixes))
    np.testing.assert_array_equal(result, np.zeros((rows if mixes else 2 * rows, n)))


@pytest.mark.parametrize("index", [-1, 4, 2**40])
def test_an_index_out_of_range_is_an_error(index):
    case = Product.random(2, 2, 4, 8, 8).choosing([[0, 1], [index, 2]])
    with pytest.raises(MeshcError, match=f"product.*row 1 chooses expert {index}.*from 0 to 3"):
        run(case, Mode.NORMAL, level=0)


@pytest.mark.parametrize(
    "dtype, tolerance", [("f8", 1e-14), ("f2", 2e-3), (ml_dtypes.bfloat16, 2e-2)]
)
def test_other_float_types(dtype, tolerance):
    case = Product.random(9, 2, 4, 40, 40, mixes=True)
    case.weights = case.weights.astype(dtype)
    case.inputs |= {name: case.inputs[name].astype(dtype) for name in ("x", "shares")}
    assert relative_error(run(case, level=1)[0].astype("f8"), case.expected()) < tolerance


@pytest.mark.parametrize(
    "options",
    [
        {"dtype": "bf16", "fidelity": "hifi3"},
        {"dtype": "bfp8", "fidelity": "hifi2"},
        {"dtype": "bfp4", "fidelity": "lofi"},
        {"fidelity": "lofi"},
        {"target": "mfma-mesh", "dtype": "bf16"},
        {"target": "mfma-mesh", "dtype": "f16", "data_tiled": True},
    ],
    ids=str,
)
def test_formats_and_fidelities_round_as_in_a_matmul(options):
    case = Product.random(12, 1, 3, 50, 40)
    result, _ = run(case, level=1, **options)
    assert 1e-5 < relative_error(result, case.expected()) < 0.4

    for expert, weight in enumerate(case.weights):
        plain = Product({"x": case.inputs["x"]}, weight)
        plain.build = lambda x, weight=weight: x @ weight
        rows = case.inputs["chosen"][:, 0] == expert
        np.testing.assert_array_equal(result[rows], run(plain, level=1, **options)[0][rows])


@both_forms
def test_constants_fold(mixes):
    case, builder = Product.random(5, 2, 4, 9, 7, mixes=mixes), Builder(Program.empty())
    known = case.build(*(Tensor.of(builder, each) for each in case.inputs.values())).known()
    np.testing.assert_allclose(known, case.expected(), atol=2e-6)


def test_the_op_can_be_called_in_a_traced_function():
    case = Product.random(5, 2, 4, 9, 7, mixes=True)

    @meshc.jit
    def product(x, chosen, shares):
        return meshc.ops.expert_matmul(x, case.weights, chosen, shares)

    np.testing.assert_allclose(product(*case.inputs.values()), case.expected(), atol=2e-5)


@pytest.mark.slow
def test_the_emitted_program_gives_the_same_bits(tmp_path):
    case, options = Mixture.random(*SIZES["odd"]), {"target": "n300", "parallel": "tensor"}
    emitted = Executable.compile(program_for(case), tmp_path, **options).run(case.inputs)
    np.testing.assert_array_equal(emitted.outputs["y"], run(case, **options)[0])
