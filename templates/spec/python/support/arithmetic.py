"""The operations of spec expressions that can fail, and that fail here where they do in C++."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import ParamSpec, TypeVar

from .messages import VerifyError

_Parameters = ParamSpec("_Parameters")
_Value = TypeVar("_Value")

_LONGEST_RANGE = 65536


def _undefined() -> VerifyError:
    # One text for all causes, because C++ does not fix which of two operands fails first.
    return VerifyError(
        "a rule of the spec has no value here: an index is out of range, a divisor is 0, "
        "a value is absent or a size overflows"
    )


def guarded(function: Callable[_Parameters, _Value]) -> Callable[_Parameters, _Value]:
    """Lets generated code index and divide in plain Python."""

    @wraps(function)
    def call(*arguments: _Parameters.args, **keywords: _Parameters.kwargs) -> _Value:
        try:
            return function(*arguments, **keywords)
        except (IndexError, ZeroDivisionError):
            raise _undefined() from None

    return call


def present(optional: _Value | None) -> _Value:
    if optional is None:
        raise _undefined()
    return optional


def narrow(value: object, attribute: type[_Value]) -> _Value:
    if not isinstance(value, attribute):
        raise _undefined()
    return value


def ceil_div(dividend: int, divisor: int) -> int:
    if divisor == 0 or (divisor == -1 and dividend == -(2**63)):
        raise _undefined()
    return -(-dividend // divisor)


def fits_in_64_bits(value: int) -> bool:
    return -(2**63) <= value < 2**63


def fit(value: int) -> int:
    if not fits_in_64_bits(value):
        raise _undefined()
    return value


def prod(values: Sequence[int]) -> int:
    if 0 in values:
        return 0

    product = 1
    for value in values:
        product = fit(product * value)
    return product


def range_of(*bounds: int) -> range:
    """A huge size must not make a rule run out of memory."""
    values = range(*bounds)
    if values.stop - values.start > _LONGEST_RANGE:
        raise _undefined()
    return values


def sum_of(values: Sequence[int]) -> int:
    running = 0
    for value in values:
        running = fit(running + value)
    return running


def min_of(values: Sequence[int]) -> int:
    return present(min(values, default=None))


def max_of(values: Sequence[int]) -> int:
    return present(max(values, default=None))
