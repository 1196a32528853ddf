"""What a storage scheme provides."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path

    from modelpact.artifacts.storage.transfer import Transfer

Chunks = AsyncGenerator[bytes | memoryview, None]


@dataclass(frozen=True)
class Entry:
    """One version of one stored file."""

    key: str
    size: int | None
    # Whatever tells this version from the next, such as an ETag.
    version: str | None = None
    # The hash that the storage promises, in hex.
    sha256: str | None = None
    # Whether parts can be read apart and are sure to be of one version.
    ranged: bool = True
    # A better name than the key's last part.
    name: str | None = None


class Source(ABC):
    @abstractmethod
    def read(self, entry: Entry, start: int, end: int | None) -> Chunks:
        """The bytes from `start` up to `end`, or Changed if this version is gone."""

    async def close(self) -> None:
        return


class Tree(Source):
    """Storage that holds files by path."""

    # What the address names, with no slash at its start. With one at its end, it can only be a folder.
    path: str

    @abstractmethod
    async def stat(self, key: str) -> Entry:
        """The file with this key, or Missing."""

    @abstractmethod
    async def walk(self, folder: str) -> list[Entry]:
        """Every file under a folder, at any depth."""


class Bundle(Source):
    """Storage that holds a model as one package, whose files are known only once it is opened."""

    # Once extracted: whether it held one named file, and not a folder.
    is_file = False

    @abstractmethod
    async def extract(self, transfer: "Transfer", folder: "Path", scratch: "Path") -> dict[str, str]:
        """Put the files in `folder`, and return the hash of each by its path."""
