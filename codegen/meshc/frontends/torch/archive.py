"""Reads a .pt2 file, which is a zip of a graph in JSON and its weights, and maps the weights.

`torch.export.load` would unpickle parts of any file, read all weights, and refuse a result whose
class this process has not imported.
"""

import io
import json
import struct
import zipfile
from collections.abc import Iterator
from functools import cached_property
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch._export.serde import schema, serialize
from torch.utils import _pytree as pytree

from meshc.errors import MeshcError, refuse_lfs_pointer
from meshc.file_claims import claim_input
from meshc.frontends.common.limits import MAX_JSON_BYTES, check_node_count
from meshc.frontends.torch import foreign_ops
from meshc.frontends.torch.capture import Capture
from meshc.frontends.torch.decomposition import first_lines, quietly
from meshc.frontends.torch.ports import Tree, argument_trees, input_names, output_names
from meshc.frontends.torch.support import refuse_unregistered
from meshc.frontends.torch.vetting import Json, Suspect, records, vet

_LOCAL_HEADER = struct.Struct("<26xHH")  # It ends with the lengths of the name and of the extras.


def read_archive(path: Path, *, allow_pickle: bool) -> Capture:
    claim_input(path)
    try:
        with path.open("rb") as file:
            refuse_lfs_pointer(path, file.read(64))
        with zipfile.ZipFile(path) as zipped, quietly():
            return _capture(_Archive(path, zipped, allow_pickle))
    except MeshcError:
        raise
    except OSError as error:
        raise MeshcError(f"cannot read {path}: {error.strerror or error}") from error
    except Suspect as error:
        raise MeshcError(
            f"{path} might run code when it is loaded: {error}; "
            "save the model again with torch.export.save"
        ) from error
    except Exception as error:
        raise MeshcError(
            f"{path} is damaged, or not a program that PyTorch {torch.__version__} can load "
            f"({first_lines(error)}); save the model again with torch.export.save"
        ) from error


class _Archive:
    def __init__(self, path: Path, zipped: zipfile.ZipFile, allow_pickle: bool) -> None:
        self.path, self._zipped, self._allow_pickle = path, zipped, allow_pickle

        # All members lie in one folder, which has the name that the file was first given.
        self._members = {each.filename.partition("/")[2]: each for each in zipped.infolist()}
        graphs = [Path(name) for name in self._members if name.startswith("models/")]
        names = [graph.stem for graph in graphs if graph.suffix == ".json"]
        if len(names) != 1 and "model" not in names:
            raise MeshcError(
                f"{path} holds {len(names) or 'no'} exported programs in the format of PyTorch 2.8 "
                "and later; write one with torch.export.save(torch.export.export(model, inputs), "
                "FILE), and not with torch.save or AOTInductor"
            )
        self._name = "model" if "model" in names else names[0]

    def graph(self) -> Json:
        return self._json(f"models/{self._name}.json")

    def tensors(self, kind: str) -> Iterator[tuple[str, Any]]:
        """The weights or the constants by name. Tied ones are one object."""
        folder = f"data/{kind}"
        if f"{folder}/{self._name}.pt" in self._members:  # As PyTorch 2.8 wrote them.
            yield from self._unpickle(f"{folder}/{self._name}.pt", f"its {kind}").items()
            return

        views: dict[str, torch.Tensor] = {}
        entries = self._json(f"{folder}/{self._name}_{kind}_config.json")["config"]
        for name, entry in entries.items():
            member = f"{folder}/{entry['path_name']}"
            if entry["use_pickle"]:
                yield name, self._unpickle(member, f"'{name}'")
                continue

            tensor = self._view(member, entry["tensor_meta"])
            if entry["is_param"]:
                tensor = torch.nn.Parameter(tensor, requires_grad=False)
            yield name, tensor if tensor.is_meta else views.setdefault(json.dumps(entry), tensor)

    def _json(self, member: str) -> Json:
        if self._members[member].file_size > MAX_JSON_BYTES:
            raise MeshcError(
                f"{self.path}: {member} is larger than {MAX_JSON_BYTES >> 20} MiB, which is the "
                "limit; export a part of the model"
            )
        return json.loads(self._read(member))

    def _read(self, member: str) -> bytes:
        return self._zipped.read(self._members[member])

    def _unpickle(self, member: str, what: str) -> Any:
        if not self._allow_pickle:
            raise MeshcError(
                f"{self.path} holds {what} as a pickle, which can run any code when it is loaded; "
                "if you trust the file, give --allow-pickle (in Python, allow_pickle=True)"
            )
        return torch.load(io.BytesIO(self._read(member)), "cpu", weights_only=False)

    @cached_property
    def _mapped(self) -> Any:
        return np.memmap(self.path, np.uint8, mode="r")

    def _view(self, member: str, meta: Json) -> torch.Tensor:
        """A tensor that was saved without values is on the meta device."""
        info, dtype = self._members[member], serialize.deserialize_scalar_type(meta["dtype"])
        sizes, strides = ([each["as_int"] for each in meta[key]] for key in ("sizes", "strides"))
        if info.file_size == 0:
            return torch.empty(sizes, dtype=dtype, device="meta" if prod(sizes) else "cpu")

        if info.compress_type == zipfile.ZIP_STORED:
            lengths = _LOCAL_HEADER.unpack_from(self._mapped, info.header_offset)
            start = info.header_offset + _LOCAL_HEADER.size + sum(lengths)
            data = self._mapped[start : start + info.file_size]
        else:
            data = np.frombuffer(self._read(member), np.uint8)
        flat = torch.frombuffer(data, dtype=dtype)
        return flat.as_strided(sizes, strides, meta["storage_offset"]["as_int"])


def _capture(archive: _Archive) -> Capture:
    document = archive.graph()
    check_node_count(len(document["graph_module"]["graph"]["nodes"]))
    weights, constants = dict(archive.tensors("weights")), dict(archive.tensors("constants"))
    stored = weights | constants

    # Tracing needs all tensors on one device.
    is_meta = any(tensor.is_meta for tensor in stored.values())
    if is_meta:
        weights, constants = ({k: _on_meta(v) for k, v in x.items()} for x in (weights, constants))

    guards = document.pop("guards_code", [])
    arguments, outputs = _flatten_interface(document["graph_module"])
    for record in records(document):
        if record.get("target") in foreign_ops.SUBSTITUTES:
            record["target"] = foreign_ops.SUBSTITUTES[record["target"]]
    vet(document, "meta" if is_meta else "cpu")
    refuse_unregistered(record for record in records(document) if "target" in record)

    serialised = serialize._dict_to_dataclass(schema.ExportedProgram, document)
    program = serialize.ExportedProgramDeserializer().deserialize(serialised, weights, constants)
    return Capture(program, arguments, outputs, stored, guards)


def _on_meta(tensor: torch.Tensor) -> torch.Tensor:
    moved = tensor.to("meta")
    return torch.nn.Parameter(moved, False) if isinstance(tensor, torch.nn.Parameter) else moved


def _flatten_interface(module: Json) -> tuple[dict[str, Tree], list[str]]:
    """Takes the names from the program's pytrees, and leaves it flat tuples in their place."""
    fields = module.pop("treespec_namedtuple_fields", {})

    def tree(spec: Json) -> Tree:
        if spec["type"] is None:
            return Tree()
        context = spec["context"]
        if spec["type"] == "collections.namedtuple":
            context = fields.get(context, {}).get("field_names")
        elif isinstance(context, dict):
            context = context.get("dict_context")
        elif isinstance(context, str) and context.startswith("["):
            context = json.loads(context)
        return Tree.of(context, [tree(child) for child in spec["children_spec"]])

    call = module["module_call_graph"][0]["signature"]
    takes, gives = (tree(json.loads(call[key])[1]) for key in ("in_spec", "out_spec"))
    arguments, outputs = argument_trees(takes, call.get("forward_arg_names")), output_names(gives)

    inputs = [f"arg{index}" for index in range(len(input_names(arguments)))]
    flat = {
        "inputs": [],
        "outputs": [],
        "in_spec": pytree.treespec_dumps(pytree.tree_structure((tuple(inputs), {}))),
        "out_spec": pytree.treespec_dumps(pytree.tree_structure(tuple(outputs))),
        "forward_arg_names": inputs,
    }
    module["module_call_graph"] = [{"fqn": "", "signature": flat}]
    return arguments, outputs
