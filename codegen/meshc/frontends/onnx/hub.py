"""Finds an ONNX model and its external data in a repository of the Hugging Face hub."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from onnx import ModelProto

from meshc.errors import MeshcError
from meshc.frontends.hub import PREFIX, NotOnHub, Repository, parse_address
from meshc.frontends.onnx.initializers import external_locations

_USUAL_FILES = ("onnx/model.onnx", "model.onnx")


@dataclass(frozen=True)
class HubModel:
    repository: Repository
    file: PurePosixPath
    path: Path

    def fetch_external_data(self, proto: ModelProto) -> None:
        pinned = self.repository.pinned(self.file, self.path)
        for location in external_locations(proto):
            file = self.file.parent / location
            if pinned.download(file) is None:
                raise MeshcError(f"{self.repository} lacks {file}, the model's weights")


def find_model(address: str) -> HubModel:
    repository, inside = parse_address(address)
    for file in _candidates(repository, inside):
        if path := repository.download(file):
            return HubModel(repository, file, path)

    raise NotOnHub(
        f"found no ONNX model at {address}; check the name and your connection, give the file as "
        f"{PREFIX}OWNER/REPO/PATH.onnx, or run a language model with `meshc generate`"
    )


def _candidates(repository: Repository, inside: PurePosixPath) -> Iterator[PurePosixPath]:
    """The files to try. The usual names come first, as mirrors may not list a repository."""
    if inside.suffix == ".onnx":
        yield inside
        return

    yield from (inside / file for file in _USUAL_FILES)

    files = repository.files()
    models = [file for file in files if file.suffix == ".onnx" and file.is_relative_to(inside)]
    if len(models) > 1:
        choices = "".join(f"\n  {repository}/{file}" for file in models)
        if inside / "config.json" in files:
            choices += f"\n  {repository}/{inside / 'config.json'}, for a decoder's checkpoint"
        raise MeshcError(f"{repository} holds several models; choose one:{choices}")
    yield from models
