"""One attempt to download what an address names, and to decode and unpack it."""

import posixpath
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from modelpact.agentapi.record import SourceVersion
from modelpact.formats import compression, onnx
from modelpact.formats.table import is_model
from modelpact.storage import archives, digests, encodings, lookup
from modelpact.storage.errors import CorruptError, DeniedError, NotFoundError
from modelpact.storage.file import walk_files
from modelpact.storage.limits import Budget, safe_path
from modelpact.storage.selecting import Selector, select
from modelpact.storage.source import Bundle, StoredFile, Tree
from modelpact.storage.tasks import in_thread
from modelpact.storage.transfer import Transfer


def external_data(path: Path) -> list[str]:
    """List the files that an ONNX model keeps its weights in, by their paths from its folder."""
    return sorted({safe_path(location) for location in onnx.external_locations(path)} - {"", path.name})


@dataclass(frozen=True)
class FetchResult:
    """A model's files on disk."""

    root: Path
    digest: str
    # Bytes under `root`, so an archive counts as unpacked.
    size: int
    # None where there is nothing to go back to, as for one file in storage that keeps no versions.
    version: SourceVersion | None = None

    @classmethod
    def of_folder(cls, root: Path, digest: str, version: SourceVersion | None = None) -> Self:
        return cls(root, digest, sum(path.stat().st_size for path in walk_files(root)), version)


class Download:
    """Downloads into `work`, which is empty. With `version`, it asks for the files recorded there."""

    def __init__(
        self, transfer: Transfer, work: Path, version: SourceVersion | None, selector: Selector | None
    ) -> None:
        self._transfer, self._work, self._version, self._selector = transfer, work, version, selector
        self._files = work / "files"
        self._budget = Budget(transfer.settings)

    async def run(self, source: Tree | Bundle) -> FetchResult:
        if self._version and self._version.revision:
            source.use_revision(self._version.revision)
        if isinstance(source, Bundle):
            return await self._bundle(source)
        found = await lookup.find(source, self._version)
        return await (self._folder(source, found) if isinstance(found, dict) else self._file(source, found))

    async def _bundle(self, source: Bundle) -> FetchResult:
        hashes = await source.extract(self._transfer, self._files, self._work / "layers")
        digest = digests.of_file(hashes) if source.is_file else digests.of_folder(hashes)
        folder = await in_thread(self._unpack, self._files / next(iter(hashes)) if source.is_file else None)
        version = SourceVersion(digest=digest, revision=source.revision)
        return await in_thread(FetchResult.of_folder, folder, digest, version)

    async def _folder(self, source: Tree, listed: dict[str, StoredFile]) -> FetchResult:
        entries = await select(self._selector, source, listed) if self._selector else listed
        hashes = await self._transfer.download(entries, self._files)
        if not (source.revision or self._version):
            await lookup.require_unchanged_folder(source, listed)
        headers = {
            name: header for name, entry in entries.items() if (header := source.encodings.get(entry.key))
        }
        hashes = await in_thread(encodings.decode_folder, self._files, hashes, headers, self._budget)
        digest, folder = digests.of_folder(hashes), await in_thread(self._unpack)
        version = lookup.record_version(source, digest, entries, is_folder=True)
        return await in_thread(FetchResult.of_folder, folder, digest, version)

    async def _file(self, source: Tree, entry: StoredFile) -> FetchResult:
        name = safe_path(entry.name or posixpath.basename(entry.key))
        hashes = await self._transfer.download({name: entry}, self._files)
        path = self._files / name
        header = source.encodings.get(entry.key, "")
        was_encoded = await in_thread(encodings.decode_model, path, header, self._budget)
        if was_encoded:
            hashes[name] = await in_thread(digests.sha256, path)
        path = await in_thread(self._plain_file, path, entry.offered_name)

        entries = {posixpath.basename(entry.key): entry}
        if await in_thread(archives.is_archive, path):
            folder = await in_thread(self._unpack, path)
        else:
            folder, names = path.parent, await in_thread(external_data, path)
            weights = {name: await self._find_weights(source, entry, name) for name in names}
            hashes |= await self._download_weights(source, weights, folder, hash_decoded=was_encoded)
            if weights and not source.revision:
                await lookup.require_unchanged_file(source, entry)
            entries |= weights
        digest = digests.of_file(hashes)
        version = lookup.record_version(source, digest, entries, is_folder=False)
        return await in_thread(FetchResult.of_folder, folder, digest, version)

    async def _find_weights(self, source: Tree, model: StoredFile, name: str) -> StoredFile:
        version_id = (self._version.files or {}).get(name) if self._version else None
        try:
            return await lookup.stat(source, posixpath.join(posixpath.dirname(model.key), name), version_id)
        except NotFoundError:
            raise missing_weights_error(name) from None
        except DeniedError as error:
            raise DeniedError(f"for its external data {name}, {error}", error.fix) from None

    async def _download_weights(
        self, source: Tree, weights: Mapping[str, StoredFile], folder: Path, *, hash_decoded: bool
    ) -> dict[str, str]:
        hashes = await self._transfer.download(weights, folder)
        for name, entry in weights.items():
            header = source.encodings.get(entry.key, "")
            if await in_thread(encodings.decode_file, folder / name, header, self._budget) and hash_decoded:
                hashes[name] = await in_thread(digests.sha256, folder / name)
            # ONNX Runtime would take any bytes for weights, as long as there are enough of them.
            source.deferred_error = (
                await in_thread(fake_weights_error, folder / name) or source.deferred_error
            )
        return hashes

    def _plain_file(self, path: Path, offered_name: str | None) -> Path:
        """Give the downloaded file its best name, and decompress it."""
        if offered_name and not is_model(path):
            path = path.replace(path.with_name(offered_name))
        plain = archives.decompress_file(path, self._work, self._budget)
        if plain != path:
            path.unlink()
        return plain

    def _unpack(self, path: Path | None = None) -> Path:
        """Unpack that file, or else an archive that was downloaded alone. Return the model's folder."""
        path = path or archives.find_lone_archive(self._files)
        if not (path and archives.is_archive(path)):
            return self._files
        folder = archives.unpack_nested(path, self._work / "unpacked", self._budget)
        path.unlink()
        shutil.rmtree(self._files)
        return folder


def missing_weights_error(name: str) -> CorruptError:
    return CorruptError(
        f"its external data {name} is not beside it", f"put {name} in the same folder as the model"
    )


def fake_weights_error(path: Path) -> CorruptError | None:
    """Return the error of external data that is a web page or the like. Weights may start with any bytes."""
    start = compression.head(path)
    is_text = start.isascii() or start.lstrip(b"\xef\xbb\xbf \r\n\t").startswith(b"<")
    return archives.placeholder_error(path) if start and is_text else None
