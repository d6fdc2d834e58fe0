"""Converts PyTorch's tensors and element types to NumPy's, and back."""

from typing import Any

import ml_dtypes
import numpy as np
import torch

from meshc.errors import MeshcError
from meshc.frontends.common.dtypes import DType
from meshc.ir.arrays import Array

_BITS = {1: torch.uint8, 2: torch.int16}


def dtype_of(dtype: torch.dtype) -> DType:
    """The two libraries name their types alike. A complex type gives that of its parts."""
    name = str(dtype.to_real() if dtype.is_complex else dtype).removeprefix("torch.")
    try:
        return np.dtype(getattr(ml_dtypes, name, name))
    except TypeError as error:
        raise MeshcError(f"{dtype} is not supported; convert the model to another type") from error


def torch_dtype(dtype: DType) -> torch.dtype:
    return getattr(torch, dtype.name)


def has_values(tensor: torch.Tensor) -> bool:
    return not (tensor.is_meta or isinstance(tensor, torch._subclasses.FakeTensor))


def to_array(tensor: torch.Tensor) -> Array:
    """Shares the tensor's memory if that is the host's."""
    if not has_values(tensor) or tensor.is_complex():
        raise MeshcError(
            f"a tensor of {tensor.dtype} on the device '{tensor.device}' has no real values"
        )
    plain, dtype = tensor.detach().cpu().resolve_neg(), dtype_of(tensor.dtype)
    array: Array = (plain.view(_BITS[dtype.itemsize]) if _is_foreign(dtype) else plain).numpy()
    return array.view(dtype) if _is_foreign(dtype) else array


def to_tensor(array: Any) -> torch.Tensor:
    """A copy, which PyTorch may change."""
    copy = np.array(array, np.asarray(array).dtype.newbyteorder("="), order="C")
    if _is_foreign(copy.dtype):
        return torch.from_numpy(copy.view(f"i{copy.itemsize}")).view(torch_dtype(copy.dtype))
    return torch.from_numpy(copy)


def _is_foreign(dtype: DType) -> bool:
    """Whether a type is one of ml_dtypes', such as bfloat16, which crosses over as its bits."""
    return hasattr(ml_dtypes, dtype.name)
