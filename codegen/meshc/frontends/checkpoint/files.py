"""Finds a checkpoint, in a folder or on the hub, and gives its files as they are needed."""

import json
import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from typing import Any

from meshc.errors import MeshcError, Note, printable, refuse_lfs_pointer
from meshc.file_claims import claim_input
from meshc.frontends.checkpoint.config import DecoderConfig, read_config
from meshc.frontends.checkpoint.settings import Settings
from meshc.frontends.hub import PREFIX, NotOnHub, Repository, parse_address
from meshc.frontends.onnx.hub import find_model

CONFIG = "config.json"
GENERATION_CONFIG = "generation_config.json"

MOST_TEXT_BYTES = 64 << 20

_LOGIT_RULES: dict[str, object] = {
    "repetition_penalty": 1,
    "no_repeat_ngram_size": 0,
    "min_length": 0,
    "min_new_tokens": 0,
    "num_beams": 1,
    "suppress_tokens": [],
    "begin_suppress_tokens": [],
    "bad_words_ids": [],
    "sequence_bias": [],
    "stop_strings": [],
    "forced_bos_token_id": None,
    "forced_eos_token_id": None,
}
"""What changes even greedy text in transformers, each with the value that does not."""


@dataclass
class Checkpoint:
    """A folder with a config.json. On the hub, a file is downloaded when it is first asked for."""

    label: str
    """As the user gave it, for messages."""

    name: str
    folder: Path
    repository: Repository | None = None
    inside: PurePosixPath = field(default_factory=PurePosixPath)

    def __post_init__(self) -> None:
        self.config: DecoderConfig = read_config(self.settings(CONFIG))

    @cached_property
    def stop_tokens(self) -> tuple[int, ...]:
        generation = self.settings(GENERATION_CONFIG)
        for key, neutral in _LOGIT_RULES.items():
            if generation.get(key) not in (None, neutral):
                text = f"{generation.where} has a {key}, but meshc takes the logits as they are"
                warnings.warn(Note(text), stacklevel=2)

        tokens = generation.whole_numbers("eos_token_id")
        return tokens or self.settings(CONFIG).whole_numbers("eos_token_id")

    def file(self, name: str) -> Path | None:
        path = self.folder / name
        if self.repository is not None and not path.exists():
            self.repository.download(self.inside / name)
        claim_input(path)
        return path if path.exists() else None

    def text(self, name: str) -> str | None:
        path = self.file(name)
        return _read_text(path, f"{self.label}/{name}") if path else None

    def settings(self, name: str) -> Settings:
        """The object in a JSON file. It is empty if the checkpoint has no such file."""
        text, where = self.text(name), f"{self.label}/{name}"
        return Settings({} if text is None else _parse_object(text, where), where)


def open_checkpoint(source: str | Path) -> Checkpoint:
    """Takes a folder, its config.json, or `hf:OWNER/REPO[@REVISION][/PATH]`."""
    if not isinstance(source, str | Path):
        raise MeshcError(
            f"a checkpoint is a folder or {PREFIX}OWNER/REPO, not a {type(source).__name__}; "
            "write one with save_pretrained"
        )
    if str(source).startswith(PREFIX):
        return _open_on_hub(str(source).removesuffix(f"/{CONFIG}").rstrip("/"))

    folder = Path(source).parent if Path(source).name == CONFIG else Path(source)
    if not (folder / CONFIG).is_file():
        raise MeshcError(
            f"{source} is not a checkpoint; give a folder with a {CONFIG}, or {PREFIX}OWNER/REPO "
            "for one on the Hugging Face hub"
        )
    return Checkpoint(str(folder), folder.resolve().name, folder.absolute())


def is_plainly_checkpoint(model: object) -> bool:
    """Whether it is a config.json or a folder with one, which takes no download to tell."""
    if not isinstance(model, str | Path):
        return False
    with suppress(OSError):
        return Path(model).name == CONFIG or (Path(model) / CONFIG).is_file()
    return False


def find_checkpoint(model: object) -> Checkpoint | None:
    """The checkpoint that a MODEL argument names, if any. On the hub, an ONNX file comes first."""
    if not isinstance(model, str | Path):
        return None
    if is_plainly_checkpoint(model):
        return open_checkpoint(model)
    if not str(model).startswith(PREFIX) or str(model).endswith(".onnx"):
        return None

    try:
        find_model(str(model))
    except NotOnHub:
        return open_checkpoint(model)
    return None


def require_package(package: str, purpose: str) -> None:
    if find_spec(package) is None:
        raise MeshcError(f"{purpose} needs the package {package}; run `pip install 'meshc[llm]'`")


def _open_on_hub(address: str) -> Checkpoint:
    repository, inside = parse_address(address)
    path = repository.download(inside / CONFIG)
    if path is None:
        raise NotOnHub(
            f"found no {CONFIG} at {address}; check the name and your connection, and for a gated "
            "or private repository log in with `hf auth login` or set HF_TOKEN"
        )
    name = repository.name.partition("/")[2]
    return Checkpoint(address, name, path.parent, repository.pinned(inside / CONFIG, path), inside)


def _read_text(path: Path, where: str) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MOST_TEXT_BYTES + 1)
        if len(data) > MOST_TEXT_BYTES:
            raise MeshcError(f"{where} is over the limit of {MOST_TEXT_BYTES >> 20} MiB")
        refuse_lfs_pointer(where, data)
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise MeshcError(f"cannot read {where}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise MeshcError(f"{where} is not valid Unicode; save it as UTF-8") from error


def _parse_object(text: str, where: str) -> dict[str, Any]:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        for key, value in pairs:
            if key in entries and entries[key] != value:
                raise MeshcError(f"{where} gives {printable(key)} two values; keep one of them")
            entries[key] = value
        return entries

    try:
        content = json.loads(text, object_pairs_hook=without_repeats)
    except (ValueError, RecursionError) as error:
        raise MeshcError(
            f"{where} is not valid JSON ({error}); mend it, or download it again"
        ) from error
    if not isinstance(content, dict):
        raise MeshcError(f"{where} must hold one JSON object, in braces; download it again")
    return content
