"""Finds a model and reads it, leaving its external data alone."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
from onnx import ModelProto

from meshc.errors import MeshcError, did_you_mean, refuse_lfs_pointer
from meshc.frontends.hub import PREFIX
from meshc.frontends.onnx import hub
from meshc.frontends.onnx.graphs import all_nodes

# Protocol buffers cannot be larger. Bigger models keep their weights as external data.
MAX_FILE_BYTES = 2**31 - 1

_EXPORT = "give meshc a .pt2 file from torch.export.save, or an .onnx file"
_LOOKALIKES = {
    b"PK\x03\x04": f"is a zip archive, such as a PyTorch checkpoint, not an ONNX model; {_EXPORT}",
    b"\x80": f"is a pickle, such as a PyTorch checkpoint, not an ONNX model; {_EXPORT}",
    b"GGUF": f"is a GGUF file, not an ONNX model; {_EXPORT}",
    b"\x1f\x8b": "is compressed with gzip; unpack it first",
    b"<": "is a web page, not an ONNX model; download the raw file",
}


@dataclass(frozen=True)
class ModelSource:
    """A model without its external data, and the file that it came from, if any."""

    proto: ModelProto
    path: Path | None


OnnxModel: TypeAlias = str | Path | ModelProto | ModelSource


def open_model(model: OnnxModel) -> ModelSource:
    """Resolves a path, `hf:OWNER/REPO[@REVISION][/PATH]` or a model in memory."""
    if isinstance(model, ModelSource):
        return model
    if isinstance(model, ModelProto):
        if not _names_are_text(model):
            raise MeshcError("a name in the model is not valid UTF-8; export the model again")
        return ModelSource(model, None)
    if not isinstance(model, str | Path):
        raise MeshcError(
            "a model is a path, an onnx.ModelProto or the result of jax.jit(f).lower(...), "
            f"not a {type(model).__name__}"
        )

    if str(model).startswith(PREFIX):
        remote = hub.find_model(str(model))
        proto = _read(remote.path)
        remote.fetch_external_data(proto)
        return ModelSource(proto, remote.path)

    path = Path(model)
    return ModelSource(_read(path), path.absolute())


def _read(path: Path) -> ModelProto:
    try:
        _check_file(path)
        proto: ModelProto = ModelProto.FromString(np.memmap(path, np.uint8, mode="r").data)
    except OSError as error:
        raise MeshcError(f"cannot read {path}: {error.strerror}") from error
    except DecodeError as error:
        raise _damaged(path) from error

    # A file that is cut between two fields still parses, and the opsets come after the graph.
    if not proto.HasField("graph") or not proto.opset_import or not _names_are_text(proto):
        raise _damaged(path)
    return proto


def _names_are_text(proto: ModelProto) -> bool:
    """Whether all names are valid UTF-8. Protobuf hands any other over as bytes."""
    graph = proto.graph
    names = [value.name for value in (*graph.input, *graph.output, *graph.initializer)]
    names += [size.dim_param for value in graph.input for size in value.type.tensor_type.shape.dim]
    for node in all_nodes(proto):
        names += [node.name, node.domain, node.op_type, *node.input, *node.output]
    return all(isinstance(name, str) for name in names)


def _check_file(path: Path) -> None:
    if path.is_dir():
        inside = ", ".join(str(found) for found in sorted(path.glob("*.onnx")))
        raise MeshcError(f"{path} is a folder; give the path of {inside or 'an .onnx file'}")
    if not path.is_file():
        neighbours = (str(found) for found in path.parent.glob("*.onnx"))
        raise MeshcError(f"there is no model file {path}{did_you_mean(str(path), neighbours)}")

    with path.open("rb") as file:
        head = file.read(32)
    refuse_lfs_pointer(path, head)
    for magic, complaint in _LOOKALIKES.items():
        if head.startswith(magic) and not _is_safetensors(head):
            raise MeshcError(f"{path} {complaint}")

    if _is_safetensors(head):
        raise MeshcError(f"{path} is a safetensors file, which holds weights only; {_EXPORT}")
    if not head:
        raise MeshcError(f"{path} is empty; download or export the model again")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise MeshcError(
            f"{path} is over 2 GB, which no ONNX file can be; "
            "save the model with external data and give meshc the small .onnx file"
        )


def _is_safetensors(head: bytes) -> bool:
    return head[4:10] == b'\0\0\0\0{"'


def _damaged(path: Path) -> MeshcError:
    return MeshcError(
        f"{path} is truncated, damaged or not an ONNX model; download or export it again"
    )
