"""From an address to a model's files on disk, and their digest."""

import errno
import posixpath
import shutil
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from modelpact.agentapi.source import SourceVersion
from modelpact.api.schema import fingerprint
from modelpact.api.status import Violation
from modelpact.contract.catalogue import ARTIFACT_CORRUPT, ARTIFACT_UNAVAILABLE, ViolationError
from modelpact.formats.compression import DamagedArchiveError
from modelpact.storage import archives, digests, encodings, file, lookup, schemes, unpacking
from modelpact.storage.downloading import Download
from modelpact.storage.errors import (
    CorruptDataError,
    NotFoundError,
    SourceChangedError,
    StorageError,
    TransientError,
)
from modelpact.storage.limits import Allowance, confined, place
from modelpact.storage.redaction import redacted, scrubbed
from modelpact.storage.settings import Settings
from modelpact.storage.source import Bundle, Tree
from modelpact.storage.tasks import in_thread
from modelpact.storage.transfer import Progress, Transfer
from modelpact.storage.weights import external_data, fake_weights_error, missing_weights_error

T = TypeVar("T")

# How often to start over when the source changes under a download.
RESTARTS = 2


@dataclass(frozen=True)
class Fetched:
    root: Path
    digest: str
    # Bytes under `root`, so an archive counts as unpacked.
    size: int
    # None where there is nothing to go back to, as for one file in storage that keeps no versions.
    version: SourceVersion | None = None


class Outage(Exception):
    """A failure that may pass, so that the same call is worth making later."""

    def __init__(self, violation: Violation) -> None:
        super().__init__(violation.message)
        self.violation = violation


async def fetch(
    uri: str,
    into: Path,
    environ: Mapping[str, str],
    progress: Progress | None = None,
    version: SourceVersion | None = None,
) -> Fetched:
    """Fetch one file, a folder or an archive. Raises ViolationError or Outage, and then leaves no files.

    `version` is that of admitted files, if only their digest. What it names is fetched, or if that cannot be
    had, what is at the address now. Either way the caller must compare the digest.
    """
    work = into / "model"

    async def download(wanted: SourceVersion | None) -> Fetched:
        async def attempt(source: Tree | Bundle, settings: Settings) -> Fetched:
            if source.objection and version is None:
                raise source.objection
            done = await Download(Transfer(source, settings, progress), settings, work, wanted).run(source)
            if source.objection and not (version and version.digest == done.digest):
                raise source.objection
            return await in_thread(_fetched, done.folder, done.digest, done.version)

        return await _run(attempt, uri, work, Settings(environ))

    with reported(f"fetch {redacted(uri)}", environ):
        if version is None or (version.revision is None and version.files is None):
            return await download(None)
        outage: StorageError | None = None
        try:
            fetched = await download(version)
            if version.digest in (None, fetched.digest):
                return fetched
        except TransientError as fault:
            outage = fault
        except Exception:
            # It is gone, denied or not valid. If the address fails too, that failure is the one to report.
            pass
        fetched = await download(None)
        if outage and fetched.digest != version.digest:
            # The admitted files may well be there, so the caller must not take them for lost.
            await in_thread(_clear, work)
            raise outage
        return fetched


async def listing_hash(uri: str, environ: Mapping[str, str], version: SourceVersion | None) -> str | None:
    """Return a hash that changes when `fetch` may give other files, without downloading them.

    None if the storage cannot tell, or does not answer.
    """

    async def describe(wanted: SourceVersion | None) -> str | None:
        # Whatever goes wrong here, a fetch reports it.
        with suppress(Exception):
            source = schemes.connect(uri, Settings(environ))
            try:
                if wanted and wanted.revision:
                    source.use_revision(wanted.revision)
                if isinstance(source, Tree):
                    found = await lookup.find(source, wanted)
                    entries = found if isinstance(found, dict) else {"": found}
                    if source.revision or all(entry.version or entry.size == 0 for entry in entries.values()):
                        states = {path: (entry.size, entry.version) for path, entry in entries.items()}
                        return fingerprint(source.revision, states)
            finally:
                await source.close()
        return None

    current = await describe(None)
    return current and fingerprint(current, await describe(version))


async def fetch_beside(uri: str, relative: str, into: Path, environ: Mapping[str, str]) -> Path:
    """Fetch one file by its path from the folder that `uri` names, or that holds the file it names."""

    async def attempt(source: Tree | Bundle, settings: Settings) -> Path:
        transfer = Transfer(source, settings)
        if isinstance(source, Bundle):
            if name not in await source.extract(transfer, work / "files", work / "layers"):
                raise NotFoundError("the image has no such file")
        else:
            entry = await lookup.stat(source, posixpath.join(await lookup.folder_of(source), name))
            await transfer.download({name: entry}, work / "files")
            header = source.encodings.get(entry.key, "")
            await in_thread(encodings.decode_file, work / "files" / name, header, Allowance(settings))
        path = (work / "files" / name).replace(place(into / "beside", name))
        await in_thread(_clear, work)
        return path

    with reported(f"fetch {relative} beside {redacted(uri)}", environ):
        try:
            name = confined(relative)
        except CorruptDataError as fault:
            raise StorageError(str(fault), "give a path inside the model's folder") from None
        # A folder for each name lets several of these run at once, and beside a fetched model.
        work = into / f"partial-{digests.of_folder({name: ''})[-16:]}"
        return await _run(attempt, uri, work, Settings(environ))


def local(path: Path, scratch: Path) -> Fetched:
    """Files already on this machine, left where they are. Only what is packed is unpacked, into `scratch`."""
    with reported(f"read {path}", {}):
        if path.is_dir():
            return _local_folder(path, scratch / "unpacked")
        if not path.is_file():
            raise NotFoundError("there is no such file or folder", "give the path of the model")
        return _local_file(path, scratch / "unpacked")


def needs_unpacking(path: Path) -> bool:
    """Return whether a local file is packed, or a folder holds only such a file. Raises ViolationError."""
    with reported(f"read {path}", {}):
        return archives.is_archive(path) if path.is_file() else unpacking.lone_archive(path) is not None


def _local_folder(folder: Path, scratch: Path) -> Fetched:
    paths = file.files(folder, Allowance(Settings({})))
    names = [confined(path.relative_to(folder).as_posix()) for path in paths]
    if fault := file.broken_link_fault(folder):
        raise fault
    if not names:
        raise NotFoundError("the folder holds no files", "give the path of the model")
    digest = digests.of_folder({name: digests.sha256(folder / name) for name in names})
    if archive := unpacking.lone_archive(folder):
        _clear(scratch)
        folder = unpacking.unpacked(archive, scratch, Allowance(Settings({})))
    return _fetched(folder, digest)


def _local_file(path: Path, scratch: Path) -> Fetched:
    allowance, hashes = Allowance(Settings({})), {path.name: digests.sha256(path)}
    if archives.is_archive(path):
        _clear(scratch)
    plain = unpacking.decompressed(path, scratch, allowance)
    if archives.is_archive(plain):
        return _fetched(unpacking.unpacked(plain, scratch, allowance), digests.of_file(hashes))
    size = plain.stat().st_size
    for name in external_data(plain):
        weights = path.parent / name
        if not weights.is_file():
            raise missing_weights_error(name)
        if fault := fake_weights_error(weights):
            raise fault
        hashes[name] = digests.sha256(weights)
        size += weights.stat().st_size
        if plain != path:
            shutil.copyfile(weights, place(plain.parent, name))
    return Fetched(plain, digests.of_file(hashes), size)


async def _run(
    attempt: Callable[[Tree | Bundle, Settings], Awaitable[T]], uri: str, work: Path, settings: Settings
) -> T:
    """Make the attempt in an empty `work`, again if the source changes, and empty `work` if it fails."""
    restarts = RESTARTS
    await in_thread(_clear, work)
    while True:
        source = schemes.connect(uri, settings)
        try:
            return await attempt(source, settings)
        except BaseException as error:
            await in_thread(_clear, work)
            if not (isinstance(error, SourceChangedError) and restarts):
                raise
            restarts -= 1
        finally:
            await source.close()


def _fetched(root: Path, digest: str, version: SourceVersion | None = None) -> Fetched:
    return Fetched(root, digest, sum(path.stat().st_size for path in file.files(root)), version)


def _clear(folder: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(folder)


@contextmanager
def reported(action: str, environ: Mapping[str, str], field: str = "spec.model") -> Iterator[None]:
    """Turn any failure into a violation. The cause is not chained, as a traceback would show credentials."""
    try:
        yield
    except Exception as error:
        fault = _fault(error)
        code = ARTIFACT_CORRUPT if isinstance(fault, CorruptDataError) else ARTIFACT_UNAVAILABLE
        # A long address must leave room for the cause.
        brief = action if len(action) <= 400 else f"{action[:200]}...{action[-200:]}"
        message = f"cannot {scrubbed(brief, environ)}: {scrubbed(str(fault), environ)}"
        violation = code.at(message, fix=scrubbed(fault.fix, environ).replace("spec.model.", f"{field}."))
        raise (Outage if isinstance(fault, TransientError | SourceChangedError) else ViolationError)(
            violation
        ) from None


def _fault(error: Exception) -> StorageError:
    if isinstance(error, StorageError):
        return error
    if isinstance(error, DamagedArchiveError):
        return CorruptDataError(str(error))
    if not isinstance(error, OSError):
        # Its text could hold anything that a server sent or a variable held.
        return StorageError(
            f"the storage gave something unexpected ({type(error).__name__})", "check the endpoint"
        )
    cause = f"{error.strerror or type(error).__name__}" + (f": {error.filename}" if error.filename else "")
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return StorageError(
            f"there is no room for it ({cause})", "free some space, or give the pod a larger volume"
        )
    if error.errno in (errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.EMFILE, errno.ENFILE):
        return TransientError(cause)
    return StorageError(cause, "check the path and its permissions")
