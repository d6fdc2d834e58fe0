"""Compares PyTorch modules on the emulator with themselves in eager mode."""

import numpy as np
import torch
from torch.utils import _pytree as pytree


class Function(torch.nn.Module):
    """A module around a function, which gets the module's parts as keywords."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function, self.names = function, list(parts)
        for name, part in parts.items():
            is_buffer = isinstance(part, torch.Tensor)
            (self.register_buffer if is_buffer else self.add_module)(name, part)
        self.eval()

    def forward(self, *args):
        return self.function(*args, **{name: getattr(self, name) for name in self.names})


def random(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def tensors_in(result):
    return [leaf for leaf in pytree.tree_leaves(result) if isinstance(leaf, torch.Tensor)]


def assert_matches(outputs, result, tolerance=2e-5):
    """Each output has the type of PyTorch's, and is within a share of its largest magnitude."""
    for (name, actual), tensor in zip(outputs.items(), tensors_in(result), strict=True):
        assert f"torch.{actual.dtype}" == str(tensor.dtype), name
        expected = tensor.detach().double().numpy()
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        limit = tolerance * scale if tensor.is_floating_point() else 0
        np.testing.assert_allclose(
            actual.astype(np.float64), expected, rtol=0, atol=limit, err_msg=name, strict=True
        )


def save(module, arguments, path, **options):
    torch.export.save(torch.export.export(module, arguments, **options), path)
    return path
