"""Imports PyTorch's exported programs. Only this module can be imported without torch."""

import sys
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np

from meshc.errors import MeshcError
from meshc.frontends.common.front_end import FrontEnd, ImportOptions
from meshc.ir.arrays import Array
from meshc.ir.program import Program

if TYPE_CHECKING:
    from meshc.frontends.torch.capture import Capture


class TorchObject(Protocol):
    """A `torch.nn.Module` or a `torch.export.ExportedProgram`."""

    def named_parameters(self) -> Any: ...


TorchModel: TypeAlias = "str | Path | TorchObject | Capture"


def is_torch(model: object) -> bool:
    """Whether a model is a .pt2 file, a module, an exported program or a capture of one."""
    if isinstance(model, str | Path):
        return Path(model).suffix.lower() == ".pt2"
    packages = (f"{each.__module__}." for each in type(model).__mro__)
    return "torch" in sys.modules and any(
        package.startswith(("torch.nn.", "torch.export.", f"{__name__}.")) for package in packages
    )


def as_array(value: Any) -> Array:
    """As `numpy.asarray`, which refuses PyTorch's tensors in bfloat16 or with gradients."""
    if isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ())):
        from meshc.frontends.torch.tensors import to_array

        return to_array(value)
    return np.asarray(value)


def capture_model(model: Any, inputs: Any = None, *, allow_pickle: bool = False) -> "Capture":
    """Reads a file, or exports a module on sample inputs."""
    if find_spec("torch") is None:
        raise MeshcError(f"reading {model} needs PyTorch; run `pip install 'meshc[torch]'`")

    from meshc.frontends.torch.archive import read_archive
    from meshc.frontends.torch.capture import Capture
    from meshc.frontends.torch.exporting import capture_object

    if isinstance(model, str | Path):
        return read_archive(Path(model), allow_pickle=allow_pickle)
    return model if isinstance(model, Capture) else capture_object(model, inputs)


def with_captures(model: Any, inputs: Any, *, allow_pickle: bool) -> tuple[Any, Any]:
    """A model, or several by function, with PyTorch's captured and their samples as arrays."""
    if is_torch(model):
        capture = capture_model(model, inputs, allow_pickle=allow_pickle)
        return capture, capture.arguments.samples(inputs)
    if not (isinstance(model, Mapping) and any(map(is_torch, model.values()))):
        return model, inputs
    if not isinstance(inputs, Mapping | None) or not (inputs or {}).keys() <= model.keys():
        raise MeshcError("give each function its own samples, as in inputs={FUNCTION: (x, y)}")

    models, samples = {}, {}
    for name, each in model.items():
        models[name], own = with_captures(each, (inputs or {}).get(name), allow_pickle=allow_pickle)
        samples[name] = own or {}
    return models, samples


def share_buffers(models: Mapping[str, Any], *, allow_pickle: bool = False) -> dict[str, Any]:
    """A buffer that one function of a program changes is state in all that read it."""
    captures = {
        name: capture_model(model, allow_pickle=allow_pickle)
        for name, model in models.items()
        if is_torch(model)
    }
    changed = frozenset(name for each in captures.values() for name in each.mutated)
    return {**models, **{name: each.sharing(changed) for name, each in captures.items()}}


def _load(model: TorchModel, options: ImportOptions) -> Program:
    captured = capture_model(model, options.sample_inputs, allow_pickle=options.allow_pickle)

    from meshc.frontends.torch.load import load_torch

    return load_torch(captured, options)


FRONT_END = FrontEnd(reads=is_torch, load=_load)
