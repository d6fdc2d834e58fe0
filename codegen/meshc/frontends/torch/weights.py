"""Turns parameters, buffers and constants into weights, without reading or copying them."""

from dataclasses import dataclass, field
from typing import Any

import torch

from meshc.errors import MeshcError
from meshc.frontends.common.dtypes import carrier
from meshc.frontends.common.reporting import working_on
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.torch.node import Complex
from meshc.frontends.torch.tensors import dtype_of, has_values, to_array
from meshc.ir.arrays import element_type_of
from meshc.ir.builder import Builder
from meshc.ir.weights import ON_META_DEVICE
from meshc_dialects import meshc as ops


@dataclass
class Weights:
    builder: Builder
    _tied: dict[int, Tensor | Complex] = field(default_factory=dict)

    def read(self, name: str, tensor: Any) -> Tensor | Complex:
        if id(tensor) not in self._tied:
            with working_on(self.builder, name):
                self._tied[id(tensor)] = self._read(name, tensor)
        return self._tied[id(tensor)]

    def _read(self, name: str, tensor: Any) -> Tensor | Complex:
        if not isinstance(tensor, torch.Tensor) or tensor.layout != torch.strided:
            raise MeshcError("it is not a dense tensor; export the model so that it is")
        if tensor.is_complex():
            whole = tensor.detach().resolve_conj()
            return Complex(self._real(f"{name}.re", whole.real), self._real(name, whole.imag))
        return self._real(name, tensor)

    def _real(self, name: str, tensor: torch.Tensor) -> Tensor:
        if has_values(tensor):
            return Tensor.of(self.builder, to_array(tensor))

        dtype = dtype_of(tensor.dtype)
        element, file = element_type_of(carrier(dtype)), ON_META_DEVICE + name
        op = ops.ParameterOp(shape=tuple(tensor.shape), element=element, file=file)
        return Tensor(self.builder, self.builder.emit(op), dtype)
