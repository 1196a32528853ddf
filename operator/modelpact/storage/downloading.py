"""One attempt to download what an address names, and to decode and unpack it."""

import posixpath
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from modelpact.agentapi.source import SourceVersion
from modelpact.formats.table import is_model
from modelpact.storage import archives, digests, encodings, lookup, source_versions, unpacking
from modelpact.storage.errors import AccessDeniedError, NotFoundError
from modelpact.storage.limits import Allowance, confined
from modelpact.storage.settings import Settings
from modelpact.storage.source import Bundle, Entry, Tree
from modelpact.storage.tasks import in_thread
from modelpact.storage.transfer import Transfer
from modelpact.storage.weights import external_data, fake_weights_error, missing_weights_error


@dataclass(frozen=True)
class Downloaded:
    """The folder that holds the unpacked files, their digest, and how to fetch them again."""

    folder: Path
    digest: str
    version: SourceVersion | None


class Download:
    """Downloads into `work`, which is empty. With `version`, it asks for the files recorded there."""

    def __init__(
        self, transfer: Transfer, settings: Settings, work: Path, version: SourceVersion | None
    ) -> None:
        self._transfer, self._work, self._version = transfer, work, version
        self._files = work / "files"
        self._allowance = Allowance(settings)

    async def run(self, source: Tree | Bundle) -> Downloaded:
        if self._version and self._version.revision:
            source.use_revision(self._version.revision)
        if isinstance(source, Bundle):
            return await self._bundle(source)
        found = await lookup.find(source, self._version)
        return await (self._folder(source, found) if isinstance(found, dict) else self._file(source, found))

    async def _bundle(self, source: Bundle) -> Downloaded:
        hashes = await source.extract(self._transfer, self._files, self._work / "layers")
        digest = digests.of_file(hashes) if source.is_file else digests.of_folder(hashes)
        folder = await in_thread(self._unpack, self._files / next(iter(hashes)) if source.is_file else None)
        return Downloaded(folder, digest, SourceVersion(digest=digest, revision=source.revision))

    async def _folder(self, source: Tree, entries: dict[str, Entry]) -> Downloaded:
        hashes = await self._transfer.download(entries, self._files)
        if not (source.revision or self._version):
            await lookup.require_unchanged_folder(source, entries)
        headers = {
            name: header for name, entry in entries.items() if (header := source.encodings.get(entry.key))
        }
        hashes = await in_thread(encodings.decode_folder, self._files, hashes, headers, self._allowance)
        digest, folder = digests.of_folder(hashes), await in_thread(self._unpack)
        return Downloaded(folder, digest, source_versions.of_files(source, digest, entries, is_folder=True))

    async def _file(self, source: Tree, entry: Entry) -> Downloaded:
        name = confined(entry.name or posixpath.basename(entry.key))
        hashes = await self._transfer.download({name: entry}, self._files)
        path = self._files / name
        header = source.encodings.get(entry.key, "")
        was_encoded = await in_thread(encodings.decode_model, path, header, self._allowance)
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
        return Downloaded(folder, digest, source_versions.of_files(source, digest, entries, is_folder=False))

    async def _find_weights(self, source: Tree, model: Entry, name: str) -> Entry:
        version_id = (self._version.files or {}).get(name) if self._version else None
        try:
            return await lookup.stat(source, posixpath.join(posixpath.dirname(model.key), name), version_id)
        except NotFoundError:
            raise missing_weights_error(name) from None
        except AccessDeniedError as error:
            raise AccessDeniedError(f"for its external data {name}, {error}", error.fix) from None

    async def _download_weights(
        self, source: Tree, weights: Mapping[str, Entry], folder: Path, *, hash_decoded: bool
    ) -> dict[str, str]:
        hashes = await self._transfer.download(weights, folder)
        for name, entry in weights.items():
            header = source.encodings.get(entry.key, "")
            if (
                await in_thread(encodings.decode_file, folder / name, header, self._allowance)
                and hash_decoded
            ):
                hashes[name] = await in_thread(digests.sha256, folder / name)
            # ONNX Runtime would take any bytes for weights, as long as there are enough of them.
            source.objection = await in_thread(fake_weights_error, folder / name) or source.objection
        return hashes

    def _plain_file(self, path: Path, offered_name: str | None) -> Path:
        """The downloaded file under its best name, and decompressed."""
        if offered_name and not is_model(path):
            path = path.replace(path.with_name(offered_name))
        plain = unpacking.decompressed(path, self._work, self._allowance)
        if plain != path:
            path.unlink()
        return plain

    def _unpack(self, path: Path | None = None) -> Path:
        """Unpack that file, or else an archive that was downloaded alone. Return the model's folder."""
        path = path or unpacking.lone_archive(self._files)
        if not (path and archives.is_archive(path)):
            return self._files
        folder = unpacking.unpacked(path, self._work / "unpacked", self._allowance)
        path.unlink()
        shutil.rmtree(self._files)
        return folder
