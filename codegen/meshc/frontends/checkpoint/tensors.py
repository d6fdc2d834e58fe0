"""Where each tensor of a checkpoint lies in its safetensors files. Only headers are read."""

import re
from dataclasses import dataclass
from math import prod
from pathlib import Path

from meshc.errors import MeshcError, did_you_mean, printable, refuse_lfs_pointer
from meshc.frontends.checkpoint.files import Checkpoint, require_package
from meshc_dialects import meshc as ops
from meshc_dialects.support import ElementType

_SINGLE_FILE = "model.safetensors"
_INDEX = "model.safetensors.index.json"

_ELEMENTS = {
    "F16": ElementType.f16,
    "BF16": ElementType.bf16,
    "F32": ElementType.f32,
    "F64": ElementType.f64,
}

_BUFFERS = re.compile(r".*\.(inv_freq|attn\.bias|attn\.masked_bias)")
"""Masks and frequencies that old versions of transformers saved, although they compute them."""


@dataclass(frozen=True)
class _Stored:
    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: str


class Tensors:
    """The tensors that a config implies, without any files. That is enough for a dry run."""

    are_stored = False

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint

    def has(self, name: str) -> bool:
        """Whether the files hold a tensor that a checkpoint may do without."""
        return False

    def parameter(self, name: str, shape: tuple[int, ...]) -> ops.ParameterOp:
        absent = self.checkpoint.folder / "config.json" / name
        return ops.ParameterOp(shape=shape, element=ElementType.f32, file=str(absent), node=name)

    def refuse_unused(self) -> None:
        """Raises if the files hold a weight that `parameter` was never asked for."""


class StoredTensors(Tensors):
    are_stored = True

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        require_package("safetensors", "reading a checkpoint's weights")

        # A model that was saved without its head lacks the trunk's name.
        modules = checkpoint.config.family.modules
        trunk = f"{modules.trunk}."
        self._stored = {
            name if name.startswith((trunk, "lm_head.")) else trunk + name: stored
            for path in _weight_files(checkpoint)
            for name, stored in _read_header(path).items()
        }

        # Tied weights may be stored under either of their names.
        embedding, head = f"{trunk}{modules.embedding}.weight", "lm_head.weight"
        if checkpoint.config.ties_embeddings and self.has(head) and not self.has(embedding):
            self._stored[embedding] = self._stored.pop(head)
        self._unused = {name for name in self._stored if not _BUFFERS.fullmatch(name)}

    def has(self, name: str) -> bool:
        return name in self._stored

    def shape_of(self, name: str) -> tuple[int, ...]:
        return self._stored[name].shape

    def parameter(self, name: str, shape: tuple[int, ...]) -> ops.ParameterOp:
        label, stored = self.checkpoint.label, self._stored.get(name)
        if stored is None:
            raise MeshcError(
                f"{label} has no tensor {name}, which its config.json calls for; check that the "
                f"two belong together, and are not quantised{did_you_mean(name, self._unused)}"
            )
        if stored.dtype not in _ELEMENTS:
            raise MeshcError(
                f"{label} stores {name} as {stored.dtype}, so it is quantised; give the checkpoint "
                "that it was made from, and narrow that with --weights or --precision"
            )
        if stored.shape != shape:
            raise MeshcError(
                f"{label} stores {name} as {list(stored.shape)}, but its config.json calls for "
                f"{list(shape)}; check that the two belong together"
            )

        self._unused.discard(name)
        element, file = _ELEMENTS[stored.dtype], str(stored.path)
        return ops.ParameterOp(
            shape=shape, element=element, file=file, offset=stored.offset, node=name
        )

    def refuse_unused(self) -> None:
        if self._unused:
            more = f" and {len(self._unused) - 1} more" if len(self._unused) > 1 else ""
            raise MeshcError(
                f"{self.checkpoint.label} holds {printable(min(self._unused))}{more}, which its "
                "config.json has no place for; check that the two belong together, and merge any "
                "adapter into the weights"
            )


def _weight_files(checkpoint: Checkpoint) -> list[Path]:
    if single := checkpoint.file(_SINGLE_FILE):
        return [single]
    if checkpoint.file(_INDEX) is None:
        raise MeshcError(
            f"{checkpoint.label} has no {_SINGLE_FILE} and no {_INDEX}; download the weights, or "
            "convert others with transformers' save_pretrained. Only `meshc report` needs none"
        )

    index = checkpoint.settings(_INDEX).nested("weight_map")
    shards = sorted(set(map(str, index.entries.values())))
    for shard in shards:
        if not re.fullmatch(r"[^/\\\0]{1,240}\.safetensors", shard):
            raise MeshcError(
                f"{index.where} names {printable(shard)}, but a shard is a .safetensors file "
                "beside it; download the index again"
            )

    paths = {shard: checkpoint.file(shard) for shard in shards}
    if missing := [shard for shard, path in paths.items() if path is None]:
        raise MeshcError(
            f"{checkpoint.label} lacks {printable(', '.join(missing))}, of the {len(shards)} "
            f"shards that {_INDEX} lists; download what is missing"
        )
    return [path for path in paths.values() if path]


def _read_header(path: Path) -> dict[str, _Stored]:
    from safetensors import SafetensorError, safe_open

    try:
        with path.open("rb") as head:
            refuse_lfs_pointer(path, head.read(64))
        with safe_open(path, "numpy") as file:
            slices = {name: file.get_slice(name) for name in file.offset_keys()}
            types = {name: (tuple(at.get_shape()), at.get_dtype()) for name, at in slices.items()}
    except (OSError, SafetensorError) as error:
        raise MeshcError(
            f"cannot read {path} ({error}); it is cut short or damaged, so download it again"
        ) from error

    # The format allows no gaps, and the last tensor ends with the file.
    stored, offset = {}, path.stat().st_size
    for name, (shape, dtype) in reversed(types.items()):
        bits = re.search(r"\d+", dtype)
        offset -= prod(shape) * (int(bits[0]) if bits else 8) // 8
        stored[name] = _Stored(path, offset, shape, dtype)
    return stored
