"""The tensors stored in a model. External data stays in its file."""

from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from math import prod
from os.path import commonpath
from pathlib import Path, PurePosixPath, PureWindowsPath

import numpy as np
from onnx import AttributeProto, ModelProto, SparseTensorProto, TensorProto, numpy_helper

from meshc.errors import MeshcError, refuse_lfs_pointer
from meshc.frontends.common.dtypes import U8, DType, is_narrow
from meshc.frontends.common.limits import check_table_size
from meshc.frontends.common.packing import bit_width, decode, unpack
from meshc.frontends.common.tensor import Tensor
from meshc.frontends.onnx.dtypes import dtype_of
from meshc.frontends.onnx.graphs import all_nodes, subgraphs
from meshc.ir.arrays import Array, element_type_of
from meshc.ir.builder import Builder
from meshc_dialects import meshc as ops

# External tensors up to this size are read at once, so that passes can see their values.
_SMALL = 64


@dataclass(frozen=True)
class TensorReader:
    builder: Builder
    model_path: Path | None
    _checked: set[Path] = field(default_factory=set, compare=False)

    def read(self, proto: TensorProto | SparseTensorProto) -> Tensor:
        if isinstance(proto, SparseTensorProto):
            return Tensor.of(self.builder, self._densify(proto))

        dtype, shape = _type_of(proto)
        if not _is_external(proto):
            return Tensor.of(self.builder, self._array(proto))

        file, offset = _locate(proto, self.model_path, self._checked)
        if prod(shape) <= _SMALL and file.exists():
            return Tensor.of(self.builder, self._array(proto))

        if not is_narrow(dtype):
            return self._parameter(shape, dtype, file, offset)

        codes = unpack(self._parameter((_byte_count(proto),), U8, file, offset), bit_width(dtype))
        return decode(codes.slice(0, 0, prod(shape)), dtype).reshape(*shape)

    def _parameter(self, shape: tuple[int, ...], dtype: DType, file: Path, offset: int) -> Tensor:
        element = element_type_of(dtype)
        op = ops.ParameterOp(shape=shape, element=element, file=str(file), offset=offset)
        return Tensor(self.builder, self.builder.emit(op))

    def _array(self, proto: TensorProto) -> Array:
        if _is_external(proto):
            data = _read_bytes(proto, self.model_path)
            proto = TensorProto(
                name=proto.name, data_type=proto.data_type, dims=proto.dims, raw_data=data
            )
        try:
            return numpy_helper.to_array(proto)
        except (ValueError, TypeError) as error:
            raise MeshcError(
                f"the data of tensor '{proto.name}' does not fill its shape {list(proto.dims)}; "
                "the model is damaged, so export it again"
            ) from error

    def _densify(self, proto: SparseTensorProto) -> Array:
        values, indices = self._array(proto.values), self._array(proto.indices)
        check_table_size(prod(proto.dims))
        dense = np.zeros(tuple(proto.dims), values.dtype)
        if indices.ndim == 1:
            dense.flat[indices] = values
        else:
            dense[tuple(indices.T)] = values
        return dense


def external_locations(model: ModelProto) -> list[PurePosixPath]:
    """The files that a model refers to, relative to its folder."""
    return sorted({_location(tensor) for tensor in _external_tensors(model)})


def embed_external_data(model: ModelProto, model_path: Path | None) -> None:
    """Reads it all into the model. ONNX's own loader refuses links, such as the hub's."""
    for tensor in _external_tensors(model):
        tensor.raw_data = _read_bytes(tensor, model_path)
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")


def with_links_followed(
    model: ModelProto, model_path: Path | None
) -> tuple[ModelProto, Path | None]:
    """The model as it would be if it named the real files, and the folder that they are below."""
    files = [_locate(tensor, model_path)[0].resolve() for tensor in _external_tensors(model)]
    if not files:
        return model, None

    model, folder = deepcopy(model), Path(commonpath([file.parent for file in files]))
    for tensor, file in zip(_external_tensors(model), files, strict=True):
        for entry in tensor.external_data:
            if entry.key == "location":
                entry.value = file.relative_to(folder).as_posix()
    return model, folder


def _external_tensors(model: ModelProto) -> list[TensorProto]:
    nodes = list(all_nodes(model))
    graphs = [model.graph, *(graph for node in nodes for graph in subgraphs(node))]
    tensors = [tensor for graph in graphs for tensor in graph.initializer]
    tensors += [a.t for node in nodes for a in node.attribute if a.type == AttributeProto.TENSOR]
    return list(filter(_is_external, tensors))


def _read_bytes(proto: TensorProto, model_path: Path | None) -> bytes:
    file, offset = _locate(proto, model_path)
    try:
        with file.open("rb") as stream:
            stream.seek(offset)
            return stream.read(_byte_count(proto))
    except OSError as error:
        raise MeshcError(
            f"cannot read tensor '{proto.name}' from {file}: {error.strerror}; "
            "keep the model's external data beside it"
        ) from error


def _locate(
    proto: TensorProto, model_path: Path | None, checked: set[Path] | None = None
) -> tuple[Path, int]:
    """A tensor's file and offset. The file may be missing, as shapes can do without it.

    Hundreds of tensors may share a file, so `checked` collects those that were found in order.
    """
    location = _location(proto)
    if model_path is None:
        raise MeshcError(
            f"tensor '{proto.name}' is stored in '{location}', but a model in memory has no "
            "folder; give meshc the model's path, or load the model with its external data"
        )

    file = model_path.parent / location
    checked = set() if checked is None else checked
    if file not in checked:
        _check_links(proto, file, model_path)
        with suppress(OSError), file.open("rb") as stream:
            refuse_lfs_pointer(file, stream.read(32))
        checked.add(file)

    needed = _byte_count(proto)
    offset, length = _number(proto, "offset", 0), _number(proto, "length", needed)
    if length < needed:
        raise MeshcError(
            f"tensor '{proto.name}' needs {needed} bytes, but the model gives it {length} "
            f"in {file}; export the model again"
        )
    if file.exists() and file.stat().st_size < offset + needed:
        raise MeshcError(
            f"tensor '{proto.name}' needs {needed} bytes at offset {offset} of {file}, which "
            f"must then have {offset + needed} bytes but has {file.stat().st_size}; "
            "download or export the file again"
        )
    return file, offset


def _is_external(proto: TensorProto) -> bool:
    return proto.data_location == TensorProto.EXTERNAL


def _type_of(proto: TensorProto) -> tuple[DType, tuple[int, ...]]:
    if min(proto.dims, default=0) < 0:
        raise MeshcError(f"tensor '{proto.name}' has the impossible shape {list(proto.dims)}")
    return dtype_of(proto.data_type), tuple(proto.dims)


def _byte_count(proto: TensorProto) -> int:
    dtype, shape = _type_of(proto)
    return -(-prod(shape) * bit_width(dtype) // 8)


def _entry(proto: TensorProto, key: str) -> str:
    return next((str(entry.value) for entry in proto.external_data if entry.key == key), "")


def _number(proto: TensorProto, key: str, default: int) -> int:
    text = _entry(proto, key)
    if text and not (text.isdecimal() and len(text) < 19):
        raise MeshcError(f"tensor '{proto.name}' has the impossible {key} '{text}'")
    return int(text) if text else default


def _location(proto: TensorProto) -> PurePosixPath:
    text = _entry(proto, "location")
    location = PurePosixPath(text.replace("\\", "/"))
    if not location.parts or PureWindowsPath(text).anchor or ".." in location.parts or "\0" in text:
        raise _outside(proto)
    return location


def _check_links(proto: TensorProto, file: Path, model_path: Path) -> None:
    """Refuses external data that a link takes out of the model's folder.

    Links may lead to where the model really lies, as they do in the hub's cache.
    """
    folders = [model_path.parent.resolve(), model_path.resolve().parent, *_blob_stores(model_path)]
    if not any(file.resolve().is_relative_to(folder) for folder in folders):
        raise _outside(proto)
    if file.exists() and not file.is_file():
        raise MeshcError(f"tensor '{proto.name}' is stored in {file}, which is not a file")


def _blob_stores(model_path: Path) -> list[Path]:
    """Where the hub's cache keeps the files of a model that lies in it.

    A snapshot links to its repository's `blobs/HASH`, and that may link to the cache's
    `blobs/ab/HASH`, which all repositories share.
    """
    stores = [folder for folder in model_path.resolve().parents[:2] if folder.name == "blobs"]
    for folder in model_path.parent.resolve().parents:
        if folder.name == "snapshots":
            stores += [owner / "blobs" for owner in folder.parents[:2]]
    return stores


def _outside(proto: TensorProto) -> MeshcError:
    return MeshcError(
        f"tensor '{proto.name}' is stored in '{_entry(proto, 'location')}', which is not inside "
        "the model's folder; save the model with its external data beside it"
    )
