"""Gives the dynamic sizes of a program their values. Axis 0 of input `x` is called `x:0`."""

import ast
import operator
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import sympy
import torch

from meshc.errors import MeshcError
from meshc.frontends.common.dimensions import bind_shapes
from meshc.frontends.torch.capture import Capture
from meshc.ir.arrays import Array
from meshc.ir.paths import dotted

_SIZE_IN_GUARD = re.compile(r"\bL((?:\[[^\]]*\]|\.\w+)+?)\.size\(\)\[(\d+)\]")
_OPERATORS: dict[Any, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.And: all,
    ast.Or: any,
}


@dataclass
class Sizes:
    symbols: dict[Any, Any] = field(default_factory=dict)

    def value(self, size: Any) -> Any:
        """The number that a symbolic one stands for, or None if it depends on data."""
        if not isinstance(size, torch.SymInt | torch.SymBool):
            return size
        number = size.node.expr.xreplace(self.symbols)
        if number.free_symbols:
            return None
        return int(number) if isinstance(size, torch.SymInt) else bool(number)

    def solve(self, equations: Iterable[tuple[Any, int]]) -> None:
        """Binds the symbol in each expression that has one left, plain symbols first."""
        for expression, size in sorted(equations, key=lambda pair: not pair[0].is_Symbol):
            rest = expression.xreplace(self.symbols)
            if len(rest.free_symbols) == 1:
                (symbol,), unknown = rest.free_symbols, sympy.Dummy()
                roots = sympy.solve(rest.xreplace({symbol: unknown}) - size, unknown)
                self.symbols.update((symbol, root) for root in roots if root.is_Integer)


def bind_sizes(capture: Capture, dims: Mapping[str, int], samples: Mapping[str, Array]) -> Sizes:
    """A size that neither `dims` nor a sample gives is the one that the model was exported with."""
    state = set(capture.state)
    samples = {name: sample for name, sample in samples.items() if name not in state}
    values = {
        name: node.meta.get("val") for name, node in capture.user_inputs(capture.core).items()
    }
    shapes = {name: x.shape for name, x in values.items() if isinstance(x, torch.Tensor)}
    dynamic = {name: x for name, x in values.items() if isinstance(x, torch.SymInt)}
    dynamic |= {
        f"{name}:{axis}": size
        for name, shape in shapes.items()
        for axis, size in enumerate(shape)
        if isinstance(size, torch.SymInt)
    }

    given = {f"{k}:{axis}": size for k, x in samples.items() for axis, size in enumerate(x.shape)}
    given = {name: size for name, size in {**given, **dims}.items() if name in dynamic}
    sizes = Sizes()
    sizes.solve((dynamic[name].node.expr, size) for name, size in given.items())
    sizes.solve((size.node.expr, size.node.hint) for size in dynamic.values())
    bound = {name: sizes.value(size) for name, size in dynamic.items()}

    # This refuses unknown names, and samples that do not fit.
    declared: dict[str, Any] = {name: [name] for name in dynamic if name in values}
    for name, shape in shapes.items():
        declared[name] = [x if isinstance(x, int) else f"{name}:{i}" for i, x in enumerate(shape)]
    bind_shapes(declared, {**bound, **given, **dims}, samples)

    for name, size in given.items():
        if bound[name] != size:
            related = dynamic[name].node.expr.free_symbols
            ties = [f"{k} = {x}" for k, x in dynamic.items() if x.node.expr.free_symbols & related]
            raise MeshcError(
                f"dimension '{name}' cannot be {size}, since the model was exported with "
                f"{', '.join(ties)}; give sizes that agree"
            )
    _check_ranges(capture, dynamic, bound)
    _check_guards(capture.guards, bound)
    return sizes


def _check_ranges(capture: Capture, dynamic: Mapping[str, Any], bound: Mapping[str, int]) -> None:
    """As in PyTorch, a lower bound of 2 is only an assumption of the tracer."""
    ranges = {str(key): each for key, each in capture.program.range_constraints.items()}
    for name, size in dynamic.items():
        limits = ranges.get(str(size.node.expr))
        if limits and (bound[name] > limits.upper or bound[name] < limits.lower > 2):
            raise MeshcError(
                f"dimension '{name}' cannot be {bound[name]}, since the model was exported for "
                f"{limits.lower} to {limits.upper}; export it again with a wider range"
            )


def _check_guards(guards: Iterable[str], bound: Mapping[str, int]) -> None:
    """The traced Python may have branched on a size."""
    for guard in guards:
        readable = _SIZE_IN_GUARD.sub(lambda size: f"<{dotted(size[1])}:{size[2]}>", guard)
        text = re.sub(r"<([^<> ]+:\d+)>", lambda size: str(bound.get(size[1])), readable)
        try:
            holds = _evaluate(ast.parse(text, mode="eval").body)
        except (SyntaxError, LookupError, ArithmeticError):
            continue  # It is about something else, such as strides.
        if not holds:
            raise MeshcError(
                f"the model was exported for sizes with {readable}, but here that is {text}; "
                "export it again with the sizes that you need"
            )


def _evaluate(node: ast.expr) -> Any:
    """Does arithmetic on numbers, and nothing else that a file's text might ask for."""
    match node:
        case ast.Constant(int(number) | float(number)):
            return number
        case ast.UnaryOp(op, operand):
            return _OPERATORS[type(op)](_evaluate(operand))
        case ast.BinOp(left, op, right):
            return _OPERATORS[type(op)](_evaluate(left), _evaluate(right))
        case ast.BoolOp(op, operands):
            return _OPERATORS[type(op)](map(_evaluate, operands))
        case ast.Compare(first, ops, others):
            sides = [_evaluate(side) for side in (first, *others)]
            return all(_OPERATORS[type(op)](*sides[i : i + 2]) for i, op in enumerate(ops))
        case ast.Call(ast.Name("min" | "max" as name), arguments):
            return (min if name == "min" else max)(map(_evaluate, arguments))
    raise LookupError(node)
