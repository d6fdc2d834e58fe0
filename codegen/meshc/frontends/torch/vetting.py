"""Keeps the graph in a .pt2 file from running code of its own.

PyTorch's loader evaluates the file's size expressions and guards, imports the modules that its
pytrees name, calls any function as an op, and pastes names into Python source. So each of these is
checked or removed before the loader sees it.
"""

import ast
import re
from collections.abc import Iterator
from typing import Any

import sympy
import torch
from torch._export.serde.serialize import _SYM_OPS

Json = Any

_NAMES = ("name", "as_name")
_PATHS = ("parameter_name", "buffer_name", "tensor_constant_name", "custom_obj_name")
_FUNCTIONS = frozenset(f"{op.__module__}.{op.__name__}" for op in _SYM_OPS)
_VMAP = re.compile(r"torch\._functorch\.predispatch\.(_\w+_(batch_dim|nesting)|lazy_load_\w+)")
_OPERATOR = re.compile(r"torch\.ops\.(higher_order\.(?!__)\w+|(?!__)\w+\.\w+\.(?!__)\w+)", re.ASCII)

# Tracing runs an op for real if all its arguments are constants.
_TOUCHES_THE_HOST = re.compile(r"torch\.ops\.(aten\.(from_file|save)|debugprims|_?c10d\w*)\.")


class Suspect(ValueError):
    """Something that `torch.export.save` does not write."""


def vet(item: Json, device: str) -> None:
    """Checks a serialised program in place, and moves its tensors to a device."""
    for record in records(item):
        for key, value in record.items():
            if key in _NAMES and not (value is None or value == "" or _is_identifier(value)):
                raise Suspect(f"{value!r} is not a name")
            if key in _PATHS and not re.fullmatch(r"[\w.\-+:/@#, ]+", value):
                raise Suspect(f"{value!r} is not the path of a weight")
            if key in ("target", "as_operator"):
                _check_operator(value)
            if key == "expr_str" and not _is_formula(ast.parse(value, mode="eval").body):
                raise Suspect(f"{value!r} is not a size")
            if key in ("device", "as_device"):
                record[key] = {"type": device, "index": None}
            if key == "metadata":
                record[key] = {k: text for k, text in value.items() if k == "nn_module_stack"}


def records(item: Json) -> Iterator[dict[str, Json]]:
    """All objects in a document, except the tables whose keys are the names of values."""
    pending = [item]
    while pending:
        item = pending.pop()
        if isinstance(item, list):
            pending += reversed(item)
        elif isinstance(item, dict):
            yield item
            for key, value in reversed(item.items()):
                is_table = key.endswith(("_values", "_to_argument", "_constraints"))
                pending.append(list(value.values()) if is_table else value)


def operator_named(target: str) -> Any:
    """None for an op that this process has not registered."""
    found = torch.ops
    for part in target.split(".")[2:]:
        found = getattr(found, part, None)
    return found


def _check_operator(target: str) -> None:
    if target in _FUNCTIONS or _VMAP.fullmatch(target):
        return
    is_op = _OPERATOR.fullmatch(target) and not _TOUCHES_THE_HOST.match(target)
    if not (is_op and isinstance(operator_named(target), torch._ops.OperatorBase | None)):
        raise Suspect(f"{target!r} is not an op on tensors")


def _is_identifier(value: Json) -> bool:
    return isinstance(value, str) and value.isidentifier()


def _is_formula(node: ast.expr) -> bool:
    """Whether an expression only builds SymPy's objects from symbols and numbers."""
    match node:
        case ast.Constant(str(text)):
            return bool(re.fullmatch(r"[a-z]{1,3}\d+|-?[\d.]+(e[+-]?\d+)?", text))
        case ast.Constant():
            return True
        case ast.Name(name):
            return bool(re.fullmatch(r"[a-z]{1,3}\d+|true|false|oo|int_oo", name))
        case ast.UnaryOp(operand=operand):
            return _is_formula(operand)
        case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult(), right):
            return _is_formula(left) and _is_formula(right)
        case ast.Tuple(items):
            return all(map(_is_formula, items))
        case ast.Call(ast.Name(name), arguments, keywords):
            homes = torch.utils._sympy.functions, sympy, sympy.functions.elementary.piecewise
            kind = next((getattr(home, name) for home in homes if hasattr(home, name)), None)
            parts = [*arguments, *(keyword.value for keyword in keywords)]
            is_class = isinstance(kind, type) and issubclass(kind, sympy.Basic)
            return is_class and all(map(_is_formula, parts))
    return False
