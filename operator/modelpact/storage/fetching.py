"""Fetch the files at a model's address onto disk, and compute their digest."""

import errno
import posixpath
import shutil
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import aclosing, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from modelpact.agentapi.record import SourceVersion
from modelpact.api.schema import fingerprint
from modelpact.api.status import Violation
from modelpact.contract.catalogue import ARTIFACT_CORRUPT, ARTIFACT_UNAVAILABLE, ViolationError
from modelpact.formats.compression import DamagedArchiveError
from modelpact.storage import archives, digests, downloading, encodings, file, lookup, schemes
from modelpact.storage.downloading import Download, FetchResult
from modelpact.storage.errors import (
    ChangedError,
    CorruptError,
    NotFoundError,
    RateLimitedError,
    SettingsError,
    StorageError,
    TransientError,
)
from modelpact.storage.limits import Budget, prepare_file, safe_path
from modelpact.storage.partial import PartialFiles
from modelpact.storage.redaction import redact_text, redact_uri
from modelpact.storage.selecting import SelectionRefusedError, Selector
from modelpact.storage.settings import StorageSettings
from modelpact.storage.source import Bundle, Tree
from modelpact.storage.tasks import in_thread
from modelpact.storage.transfer import ProgressCallback, Transfer

T = TypeVar("T")
Environ = Mapping[str, str]

# How often to start over when the source changes under a download.
RESTARTS = 2


class StorageUnavailableError(Exception):
    """A fetch failed in a way that may be temporary, so the caller should try again later."""

    def __init__(self, violation: Violation, retry_after: int | None = None) -> None:
        """`retry_after` is the seconds that the server asked to wait."""
        super().__init__(violation.message)
        self.violation, self.retry_after = violation, retry_after


class SettingsRefusedError(ViolationError):
    """A fetch was denied, or failed for another of its variables, such as the region or the authority."""


async def fetch(
    uri: str,
    into: Path,
    environ: Environ,
    progress: ProgressCallback | None = None,
    version: SourceVersion | None = None,
    partial: PartialFiles | None = None,
    selector: Selector | None = None,
) -> FetchResult:
    """Fetch one file, a folder or an archive. Of a folder, `selector` chooses the files.

    Raises ViolationError or StorageUnavailableError, and then leaves no files. After the latter, `partial`
    holds what had arrived, and a fetch that is given it downloads only the rest.

    `version` describes the admitted files, if only by their digest. What it names is fetched, or if that
    cannot be had, what is at the address now. Either way the caller must compare the digest.
    """
    work = into / "model"

    async def download(wanted: SourceVersion | None) -> FetchResult:
        async def attempt(source: Tree | Bundle, settings: StorageSettings) -> FetchResult:
            if source.deferred_error and version is None:
                raise source.deferred_error
            transfer = Transfer(source, settings, progress, partial)
            done = await Download(transfer, work, wanted, selector).run(source)
            if source.deferred_error and not (version and version.digest == done.digest):
                raise source.deferred_error
            return done

        return await _run(attempt, uri, work, environ, partial)

    async def download_admitted_or_current() -> FetchResult:
        if version is None or (version.revision is None and version.files is None):
            return await download(None)
        transient: StorageError | None = None
        try:
            fetched = await download(version)
            if version.digest in (None, fetched.digest):
                return fetched
        except RateLimitedError:
            raise
        except TransientError as failure:
            transient = failure
        except Exception:
            # It is gone, denied or not valid. If the address fails too, that failure is the one to report.
            pass
        fetched = await download(None)
        if transient and fetched.digest != version.digest:
            # The admitted files may well be there, so the caller must not take them for lost.
            await in_thread(_clear, work)
            raise transient
        return fetched

    is_resumable = False
    try:
        with report_errors(f"fetch {redact_uri(uri)}", environ):
            return await download_admitted_or_current()
    except StorageUnavailableError:
        is_resumable = True
        raise
    finally:
        if partial and not is_resumable:
            await in_thread(partial.clear)


async def listing_hash(uri: str, environ: Environ, version: SourceVersion | None) -> str | None:
    """Return a hash that changes when `fetch` may give other files, without downloading them.

    None if the storage cannot tell, or does not answer.
    """

    async def describe(wanted: SourceVersion | None) -> str | None:
        # Whatever goes wrong here, a fetch reports it.
        with suppress(Exception):
            async with aclosing(schemes.connect(uri, StorageSettings(environ))) as source:
                if wanted and wanted.revision:
                    source.use_revision(wanted.revision)
                if isinstance(source, Tree):
                    found = await lookup.find(source, wanted)
                    entries = found if isinstance(found, dict) else {"": found}
                    if source.revision or all(entry.etag or entry.size == 0 for entry in entries.values()):
                        return fingerprint(source.revision, lookup.states(entries))
        return None

    current = await describe(None)
    return current and fingerprint(current, await describe(version))


async def fetch_file(
    uri: str, into: Path, environ: Environ, progress: ProgressCallback | None = None
) -> Path:
    """Fetch the one file that an address names, and unpack nothing. Raises as `fetch` does."""

    async def attempt(source: Tree | Bundle, settings: StorageSettings) -> Path:
        transfer = Transfer(source, settings, progress)
        if isinstance(source, Bundle):
            names = list(await source.extract(transfer, work / "files", work / "layers"))
            if len(names) > 1:
                raise StorageError(f"it holds {len(names)} files", "push that one file alone")
            return work / "files" / names[0]
        if source.deferred_error:
            raise source.deferred_error
        if not (name := safe_path(posixpath.basename(source.path))):
            raise StorageError("the address names a folder", "add the name of the file to it")
        return await _download_one(transfer, source, source.path, work / "files" / name)

    work = into / "single"
    with report_errors(f"fetch {redact_uri(uri)}", environ):
        return await _run(attempt, uri, work, environ)


async def fetch_beside(
    uri: str, relative: str, into: Path, environ: Environ, progress: ProgressCallback | None = None
) -> Path:
    """Fetch one file by its path from the folder that `uri` names, or that holds the file it names."""

    async def attempt(source: Tree | Bundle, settings: StorageSettings) -> Path:
        transfer = Transfer(source, settings, progress)
        if isinstance(source, Bundle):
            if name not in await source.extract(transfer, work / "files", work / "layers"):
                raise NotFoundError("the image has no such file")
        else:
            key = posixpath.join(await lookup.folder_of(source), name)
            await _download_one(transfer, source, key, work / "files" / name)
        path = (work / "files" / name).replace(prepare_file(into / "beside", name))
        await in_thread(_clear, work)
        return path

    with report_errors(f"fetch {relative} beside {redact_uri(uri)}", environ):
        try:
            name = safe_path(relative)
        except CorruptError as failure:
            raise StorageError(str(failure), "give a path inside the model's folder") from None
        # A folder for each name lets several of these run at once, and beside a fetched model.
        work = into / f"partial-{digests.of_folder({name: ''})[-16:]}"
        return await _run(attempt, uri, work, environ)


async def _download_one(transfer: Transfer, source: Tree, key: str, path: Path) -> Path:
    """Download the file with this key, and undo its Content-Encoding."""
    entry = await lookup.stat(source, key)
    await transfer.download({path.name: entry}, path.parent)
    header = source.encodings.get(entry.key, "")
    await in_thread(encodings.decode_file, path, header, Budget(transfer.settings))
    return path


def read_local(path: Path, scratch: Path) -> FetchResult:
    """Compute the digest of files on this machine, in place.

    Only what is packed is unpacked, into `scratch`.
    """
    with report_errors(f"read {path}", {}):
        if path.is_dir():
            return _local_folder(path, scratch / "unpacked")
        if not path.is_file():
            raise NotFoundError("there is no such file or folder", "give the path of the model")
        return _local_file(path, scratch / "unpacked")


def needs_unpacking(path: Path) -> bool:
    """Return whether a local file is packed, or a folder holds only such a file. Raises ViolationError."""
    with report_errors(f"read {path}", {}):
        return archives.is_archive(path) if path.is_file() else archives.find_lone_archive(path) is not None


def _local_folder(folder: Path, scratch: Path) -> FetchResult:
    paths = file.walk_files(folder, Budget(StorageSettings({})))
    names = [safe_path(path.relative_to(folder).as_posix()) for path in paths]
    if failure := file.broken_link_error(folder):
        raise failure
    if not names:
        raise NotFoundError("the folder holds no files", "give the path of the model")
    digest = digests.of_folder({name: digests.sha256(folder / name) for name in names})
    if archive := archives.find_lone_archive(folder):
        _clear(scratch)
        folder = archives.unpack_nested(archive, scratch, Budget(StorageSettings({})))
    return FetchResult.of_folder(folder, digest)


def _local_file(path: Path, scratch: Path) -> FetchResult:
    budget, hashes = Budget(StorageSettings({})), {path.name: digests.sha256(path)}
    if archives.is_archive(path):
        _clear(scratch)
    plain = archives.decompress_file(path, scratch, budget)
    if archives.is_archive(plain):
        return FetchResult.of_folder(archives.unpack_nested(plain, scratch, budget), digests.of_file(hashes))
    size = plain.stat().st_size
    for name in downloading.external_data(plain):
        weights = path.parent / name
        if not weights.is_file():
            raise downloading.missing_weights_error(name)
        if failure := downloading.fake_weights_error(weights):
            raise failure
        hashes[name] = digests.sha256(weights)
        size += weights.stat().st_size
        if plain != path:
            shutil.copyfile(weights, prepare_file(plain.parent, name))
    return FetchResult(plain, digests.of_file(hashes), size)


async def _run(
    attempt: Callable[[Tree | Bundle, StorageSettings], Awaitable[T]],
    uri: str,
    work: Path,
    environ: Environ,
    partial: PartialFiles | None = None,
) -> T:
    """Make the attempt in an empty `work`, again if the source changes, and empty `work` if it fails."""
    restarts, settings = RESTARTS, StorageSettings(environ)
    await in_thread(_clear, work)
    while True:
        source = schemes.connect(uri, settings)
        try:
            return await attempt(source, settings)
        except BaseException as error:
            if partial and isinstance(error, TransientError):
                await in_thread(partial.keep)
            await in_thread(_clear, work)
            if not (isinstance(error, ChangedError) and restarts):
                raise
            restarts -= 1
        finally:
            await source.aclose()


def _clear(folder: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(folder)


@contextmanager
def report_errors(action: str, environ: Environ, field: str = "spec.model") -> Iterator[None]:
    """Turn any failure into a violation. The cause is not chained, as a traceback would show credentials."""
    try:
        yield
    except SelectionRefusedError:
        raise
    except Exception as error:
        failure = _storage_error(error)
        code = ARTIFACT_CORRUPT if isinstance(failure, CorruptError) else ARTIFACT_UNAVAILABLE
        # A long address must leave room for the cause.
        brief = action if len(action) <= 400 else f"{action[:200]}...{action[-200:]}"
        message = f"cannot {redact_text(brief, environ)}: {redact_text(str(failure), environ)}"
        violation = code.at(
            message, fix=redact_text(failure.fix, environ).replace("spec.model.", f"{field}.")
        )
        if isinstance(failure, SettingsError):
            raise SettingsRefusedError(violation) from None
        if not isinstance(failure, TransientError | ChangedError):
            raise ViolationError(violation) from None
        retry_after = failure.seconds if isinstance(failure, RateLimitedError) else None
        raise StorageUnavailableError(violation, retry_after) from None


def _storage_error(error: Exception) -> StorageError:
    if isinstance(error, StorageError):
        return error
    if isinstance(error, DamagedArchiveError):
        return CorruptError(str(error))
    if not isinstance(error, OSError):
        # Its text could hold anything that a server sent or a variable held.
        return StorageError(
            f"the storage gave something unexpected ({type(error).__name__})", "check the endpoint"
        )
    cause = f"{error.strerror or type(error).__name__}" + (f": {error.filename}" if error.filename else "")
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return StorageError(
            f"there is not enough disk space ({cause})", "free some space, or give the pod a larger volume"
        )
    if error.errno in (errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.EMFILE, errno.ENFILE):
        return TransientError(cause)
    return StorageError(cause, "check the path and its permissions")
