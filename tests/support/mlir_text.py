"""Writes small MLIR modules in generic form, and runs them."""

import ml_dtypes
import numpy as np

import meshc

BF16 = ml_dtypes.bfloat16


def floats(*shape, dtype="f4", seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def ints(*values, dtype="i4"):
    return np.array(values, dtype)


def type_of(array):
    dtype = np.asarray(array).dtype
    prefix = {"f": "f", "i": "i", "u": "ui"}.get(dtype.kind)
    element = f"{prefix}{8 * dtype.itemsize}" if prefix else "i1" if dtype.kind == "b" else "bf16"
    return f"tensor<{''.join(f'{size}x' for size in np.shape(array))}{element}>"


def types_of(arrays):
    return ", ".join(map(type_of, arrays))


def names(prefix, arrays):
    return ", ".join(f"%{prefix}{index}" for index in range(len(arrays)))


def function(body, inputs, outputs, returned=None, name="main"):
    """A function whose arguments are %a0, %a1 and so on, and whose results are %r0 and so on."""
    arguments = ", ".join(f"%a{index}: {type_of(x)}" for index, x in enumerate(inputs))
    returned = returned or names("r", outputs)
    ending = f"return {returned} : {types_of(outputs)}" if outputs else "return"
    return f"func.func @{name}({arguments}) -> ({types_of(outputs)}) {{\n{body}\n{ending}\n}}"


def generic(op, attributes, inputs, outputs):
    """One op on all arguments. An input of None is an optional operand that is absent."""
    given = [x for x in inputs if x is not None]
    if len(given) < len(inputs):
        counts = ", ".join(str(int(x is not None)) for x in inputs)
        segments = f"operandSegmentSizes = array<i32: {counts}>"
        attributes = f"{attributes}, {segments}" if attributes else segments
    results = f"{names('r', outputs)} = " if outputs else ""
    signature = f"({types_of(given)}) -> ({types_of(outputs)})"
    return f'{results}"{op}"({names("a", given)}) <{{{attributes}}}> : {signature}'


def on_mesh(text, mesh):
    return (
        f'module attributes {{ttcore.meshes = #ttcore.meshes<[<"mesh" = {mesh}>]>}} {{\n{text}\n}}'
    )


def saved(folder, text):
    (path := folder / "model.mlir").write_text(text)
    return path


def assert_runs(folder, text, inputs, expected, /, **options):
    with meshc.compile(saved(folder, text), **options) as program:
        outputs = program(*inputs)
    assert len(outputs) == len(expected)
    for index, wanted in enumerate(map(np.asarray, expected)):
        actual = outputs[f"out{index}"]
        assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
        limit = 2e-2 if wanted.dtype == BF16 else 1e-5 if wanted.dtype.kind == "f" else 0
        np.testing.assert_allclose(actual.astype("f8"), wanted.astype("f8"), limit, limit)
