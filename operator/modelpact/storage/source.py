"""The interface that each storage scheme implements."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from modelpact.storage.errors import NotFoundError, StorageError

if TYPE_CHECKING:
    from modelpact.storage.transfer import Transfer

Chunks = AsyncGenerator[bytes | memoryview, None]


@dataclass(frozen=True)
class StoredFile:
    """One version of one stored file."""

    key: str
    size: int | None
    # Whatever tells this version from the next, such as an ETag.
    etag: str | None = None
    # The hash that the storage promises, in hex.
    sha256: str | None = None
    # Whether parts can be read apart and are sure to be of one version.
    ranged: bool = True
    # A better name than the key's last part.
    name: str | None = None
    # A name to use if neither the one above nor the bytes show a model.
    offered_name: str | None = None
    # Set if the file is read by the storage's name for one version, and not as it is now.
    version_id: str | None = None
    modified: datetime | None = None


class Source(ABC):
    """An open connection to the storage behind one address."""

    def __init__(self) -> None:
        # The commit or manifest that is read, where one name fixes every file. Known once reading has begun.
        self.revision: str | None = None
        # By key, for the files read so far: what `stat` finds the same bytes by. Never a credential.
        self.version_ids: dict[str, str] = {}
        # By key, the Content-Encoding that the files read so far came with.
        self.encodings: dict[str, str] = {}
        # Why these may not be the files that were meant. It is raised unless they are the admitted files.
        self.deferred_error: StorageError | None = None

    @abstractmethod
    def read(self, entry: StoredFile, start: int, end: int | None) -> Chunks:
        """Yield the bytes from `start` up to `end`. Raises ChangedError if this version is gone."""

    def use_revision(self, revision: str) -> None:
        """Read an earlier fetch's `revision` in place of the address's. Raises NotFoundError."""
        raise NotFoundError("the storage has no revisions")

    async def aclose(self) -> None:
        return


class Tree(Source):
    """Storage that holds files by path."""

    # What the address names, with no slash at its start. With one at its end, it can only be a folder.
    path: str

    @abstractmethod
    async def stat(self, key: str, version_id: str | None = None) -> StoredFile:
        """Return the file with this key, or a version of it that an earlier fetch noted in `version_ids`.

        Raises NotFoundError.
        """

    @abstractmethod
    async def walk(self, folder: str) -> list[StoredFile]:
        """List every file under a folder, at any depth."""


class Bundle(Source):
    """Storage that holds a model as one package, whose files are known only once it is opened."""

    # Once extracted: whether it held one named file, and not a folder.
    is_file = False

    @abstractmethod
    async def extract(self, transfer: "Transfer", folder: Path, scratch: Path) -> dict[str, str]:
        """Put the files in `folder`, and return the hash of each by its path."""
