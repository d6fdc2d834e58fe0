"""Repositories on the Hugging Face hub, reached through its own client and cache."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from typing import Self
from urllib.parse import unquote

from meshc.errors import MeshcError

PREFIX = "hf:"

# As in the hub's own addresses, a slash in a revision is %2F, except in its special references.
_ADDRESS = re.compile(
    r"(?P<name>[^/@]+/[^/@]+)(@(?P<revision>refs/(pr|convert)/[^/]+|[^/]+))?(/(?P<path>.+))?"
)


class NotOnHub(MeshcError):
    """The hub has no such model, or did not answer."""


@dataclass(frozen=True)
class Repository:
    """A repository at a branch, tag or commit. Without one, it is at its main branch."""

    name: str
    revision: str | None

    def __str__(self) -> str:
        revision = f"@{self.revision.replace('/', '%2F')}" if self.revision else ""
        return f"{PREFIX}{self.name}{revision}"

    def files(self) -> list[PurePosixPath]:
        from huggingface_hub import list_repo_files

        with self._explaining_errors():
            files = list_repo_files(self.name, revision=self.revision)
        return [PurePosixPath(file) for file in files]

    def download(self, file: PurePosixPath) -> Path | None:
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import EntryNotFoundError

        with self._explaining_errors():
            try:
                return Path(hf_hub_download(self.name, str(file), revision=self.revision))
            except EntryNotFoundError:
                return None

    def pinned(self, file: PurePosixPath, path: Path) -> Self:
        """At the commit that a downloaded file came from, since a branch may move meanwhile."""
        snapshot = path.parents[len(file.parts) - 1]
        return replace(self, revision=snapshot.name)

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        from huggingface_hub.errors import GatedRepoError

        try:
            yield
        except GatedRepoError as error:
            raise MeshcError(
                f"{self} is gated; accept its terms on its page of the hub, and then log in with "
                "`hf auth login` or set HF_TOKEN"
            ) from error
        except Exception as error:
            # The client's errors share no base class, and its HTTP library changes with it.
            reason = str(error).strip().partition("\n")[0]
            raise NotOnHub(
                f"cannot fetch from {self} ({reason}); check the name, your connection and your "
                f"access, or give the file as {PREFIX}OWNER/REPO/PATH"
            ) from error


def parse_address(address: str) -> tuple[Repository, PurePosixPath]:
    """The repository of `hf:OWNER/REPO[@REVISION][/PATH]`, and the path within it."""
    text = address.removeprefix(PREFIX).strip("/")
    match = _ADDRESS.fullmatch(text)
    if match is None or {"", ".", ".."} & set(re.split("[/@]", unquote(text))):
        raise MeshcError(f"'{address}' is not of the form {PREFIX}OWNER/REPO[@REVISION][/PATH]")
    if find_spec("huggingface_hub") is None:
        raise MeshcError(f"{address} needs the hub's client; run `pip install 'meshc[hub]'`")

    revision = match["revision"] and unquote(match["revision"])
    return Repository(match["name"], revision), PurePosixPath(match["path"] or "")
