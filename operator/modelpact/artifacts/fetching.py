"""From an address to a model's files on disk, and their digest."""

import errno
import posixpath
import shutil
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from modelpact.api.source import SourceVersion
from modelpact.api.status import Violation
from modelpact.artifacts import archives, digests
from modelpact.artifacts.storage import file, schemes
from modelpact.artifacts.storage.bounds import Allowance, confined, place
from modelpact.artifacts.storage.faults import Changed, Damaged, Denied, Fault, Missing, Transient
from modelpact.artifacts.storage.redaction import redacted, scrubbed
from modelpact.artifacts.storage.settings import Settings
from modelpact.artifacts.storage.source import Bundle, Entry, Tree
from modelpact.artifacts.storage.tasks import in_thread, retried
from modelpact.artifacts.storage.transfer import Progress, Transfer
from modelpact.contract.catalogue import ARTIFACT_CORRUPT, ARTIFACT_UNAVAILABLE, Refusal

__all__ = ["Fetched", "Outage", "fetch", "fetch_beside", "local", "redacted", "reported"]

T = TypeVar("T")

# How often to start over when the source changes under a download.
RESTARTS = 2


@dataclass(frozen=True)
class Fetched:
    root: Path
    digest: str
    # Bytes under `root`, so an archive counts as unpacked.
    size: int
    # None where the storage keeps no earlier versions.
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
    """Fetch one file, a folder or an archive. Raises Refusal or Outage, and then leaves no files."""
    work = into / "model"

    async def attempt(source: Tree | Bundle, settings: Settings) -> Fetched:
        transfer, folder = Transfer(source, settings, progress), work / "files"
        if isinstance(source, Bundle):
            hashes = await source.extract(transfer, folder, work / "layers")
            if not source.is_file:
                return await in_thread(_fetched, folder, digests.of_folder(hashes))
        elif isinstance(found := await _find(source), dict):
            hashes = await transfer.download(found, folder)
            return await in_thread(_fetched, folder, digests.of_folder(hashes))
        else:
            hashes = await transfer.download(
                {confined(found.name or posixpath.basename(found.key)): found}, folder
            )
            names = await in_thread(_companions, folder / next(iter(hashes)))
            companions = {name: await _companion(source, found, name) for name in names}
            hashes |= await transfer.download(companions, folder)

        path = folder / next(iter(hashes))
        if await in_thread(archives.is_archive, path):
            folder = await in_thread(archives.unpack, path, work / "unpacked", Allowance(settings))
            await in_thread(_clear, work / "files")
        return await in_thread(_fetched, folder, digests.of_file(hashes))

    with reported(f"fetch {redacted(uri)}", environ):
        return await _run(attempt, uri, work, Settings(environ))


async def fetch_beside(uri: str, relative: str, into: Path, environ: Mapping[str, str]) -> Path:
    """Fetch one file by its path from the folder that `uri` names, or that holds the file it names."""

    async def attempt(source: Tree | Bundle, settings: Settings) -> Path:
        transfer = Transfer(source, settings)
        if isinstance(source, Bundle):
            if name not in await source.extract(transfer, work / "files", work / "layers"):
                raise Missing("the image has no such file")
        else:
            entry = await _stat(source, posixpath.join(await _folder(source), name))
            await transfer.download({name: entry}, work / "files")
        path = (work / "files" / name).replace(place(into / "beside", name))
        await in_thread(_clear, work)
        return path

    with reported(f"fetch {relative} beside {redacted(uri)}", environ):
        try:
            name = confined(relative)
        except Damaged as fault:
            raise Fault(str(fault), "give a path inside the model's folder") from None
        # A folder for each name lets several of these run at once, and beside a fetched model.
        work = into / f"partial-{digests.of_folder({name: ''})[-16:]}"
        return await _run(attempt, uri, work, Settings(environ))


def local(path: Path, scratch: Path) -> Fetched:
    """Files already on this machine, left where they are. Only an archive is unpacked, into `scratch`."""
    with reported(f"read {path}", {}):
        allowance = Allowance(Settings({}))
        if path.is_dir():
            names = [confined(each.relative_to(path).as_posix()) for each in file.files(path, allowance)]
            if not names:
                raise Missing("the folder holds no files", "give the path of the model")
            return _fetched(path, digests.of_folder({name: digests.sha256(path / name) for name in names}))
        if not path.is_file():
            raise Missing("there is no such file or folder", "give the path of the model")
        if archives.is_archive(path):
            _clear(scratch / "unpacked")
            root = archives.unpack(path, scratch / "unpacked", allowance)
            return _fetched(root, digests.of_file({path.name: digests.sha256(path)}))
        paths = {name: path.parent / name for name in (path.name, *_companions(path))}
        if absent := [name for name, each in paths.items() if not each.is_file()]:
            raise _incomplete(absent[0])
        digest = digests.of_file({name: digests.sha256(each) for name, each in paths.items()})
        return Fetched(path, digest, sum(each.stat().st_size for each in paths.values()))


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
            if not (isinstance(error, Changed) and restarts):
                raise
            restarts -= 1
        finally:
            await source.close()


async def _find(source: Tree) -> Entry | dict[str, Entry]:
    """The file that the address names, or its folder's files by their relative paths."""
    key, entry = source.path.rstrip("/"), None
    fault: Fault = Missing("the folder is empty, or does not exist")
    if key and key == source.path:
        try:
            entry = await _stat(source, key)
        except (Missing, Denied) as error:
            # A role that may read only under a prefix is denied the prefix's own name.
            fault = error
    # Where folders are real, as in Azure Data Lake, one looks like an empty file.
    if entry and entry.size != 0:
        return entry
    try:
        entries = await retried(lambda: source.walk(key))
    except (Missing, Denied):
        if entry is None:
            raise
        return entry
    prefix = f"{key}/" if key else ""
    if files := {
        confined(each.key.removeprefix(prefix)): each for each in entries if each.key.startswith(prefix)
    }:
        return files
    if entry is None:
        raise fault
    return entry


async def _folder(source: Tree) -> str:
    key = source.path.rstrip("/")
    if key and key == source.path:
        with suppress(Missing, Denied):
            if (await _stat(source, key)).size != 0:
                return posixpath.dirname(key)
    return key


async def _stat(source: Tree, key: str) -> Entry:
    return await retried(lambda: source.stat(key))


def _companions(path: Path) -> list[str]:
    """The files that an ONNX model keeps its weights in."""
    if path.suffix.lower() != ".onnx":
        return []
    from modelpact.artifacts.formats.onnx import external_locations

    return sorted({confined(location) for location in external_locations(path)} - {"", path.name})


async def _companion(source: Tree, model: Entry, name: str) -> Entry:
    try:
        return await _stat(source, posixpath.join(posixpath.dirname(model.key), name))
    except Missing:
        raise _incomplete(name) from None
    except Denied as fault:
        raise Denied(f"for its external data {name}, {fault}", fault.fix) from None


def _incomplete(name: str) -> Damaged:
    return Damaged(
        f"its external data {name} is not beside it", f"put {name} in the same folder as the model"
    )


def _fetched(root: Path, digest: str) -> Fetched:
    sizes = (each.stat().st_size for each in file.files(root))
    return Fetched(root, digest, sum(sizes))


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
        code = ARTIFACT_CORRUPT if isinstance(fault, Damaged) else ARTIFACT_UNAVAILABLE
        # A long address must leave room for the cause.
        brief = action if len(action) <= 400 else f"{action[:200]}...{action[-200:]}"
        message = f"cannot {scrubbed(brief, environ)}: {scrubbed(str(fault), environ)}"
        violation = code.at(message, fix=scrubbed(fault.fix, environ).replace("spec.model.", f"{field}."))
        raise (Outage if isinstance(fault, Transient | Changed) else Refusal)(violation) from None


def _fault(error: Exception) -> Fault:
    if isinstance(error, Fault):
        return error
    if not isinstance(error, OSError):
        # Its text could hold anything that a server sent or a variable held.
        return Fault(f"the storage gave something unexpected ({type(error).__name__})", "check the endpoint")
    cause = f"{error.strerror or type(error).__name__}" + (f": {error.filename}" if error.filename else "")
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return Fault(f"there is no room for it ({cause})", "free some space, or give the pod a larger volume")
    if error.errno in (errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.EMFILE, errno.ENFILE):
        return Transient(cause)
    return Fault(cause, "check the path and its permissions")
