"""Take a model out of whatever it is packed in: compression, a tar or zip archive, or several of them.

Archives are untrusted, so they are unpacked within limits and never outside the target folder.
"""

import io
import posixpath
import re
import shutil
import stat
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import IO, cast

from modelpact.contract.catalogue import ViolationError
from modelpact.formats import compression
from modelpact.formats.compression import BLOCK, ZIP_MAGIC, DamagedArchiveError, is_compressed_tar
from modelpact.formats.contents import reject_placeholder
from modelpact.formats.folders import is_named_as_rows
from modelpact.formats.table import SPECS, format_by_content
from modelpact.storage.errors import CorruptError, StorageError
from modelpact.storage.file import walk_files
from modelpact.storage.limits import Budget, prepare_file, safe_path
from modelpact.storage.tasks import raise_if_cancelled
from modelpact.zips import MAX_MODEL_INDEX, open_zip

# Models and checkpoints that are themselves a zip or a tar.
_MODEL_SUFFIXES = {".ckpt", ".keras", ".npz", ".mar", ".nemo", ".skops"}.union(
    *(spec.suffixes for spec in SPECS if spec.is_zip)
)
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_REPACK = "pack the model's files as .tar.gz or .zip, or upload them as they are"
_MACOS_METADATA = re.compile(r"(^|/)(__MACOSX(/|$)|\._)")

MAX_LAYERS = 4


class MemberType(Enum):
    """What an archive's member is. SPECIAL is a device or a pipe."""

    FILE = auto()
    FOLDER = auto()
    LINK = auto()
    SPECIAL = auto()


@dataclass(frozen=True)
class ArchiveMember:
    """One member of a tar or a zip."""

    name: str
    kind: MemberType
    size: int = 0
    executable: bool = False
    open: Callable[[], IO[bytes] | None] = lambda: None
    # For a link, its file's path from the top of the archive.
    target: str = ""


def is_archive(path: Path) -> bool:
    """Return whether a file is to be unpacked or decompressed, by its bytes or else by its name."""
    named, head = bool(compression.ARCHIVE_NAME.search(path.name)), compression.head(path)
    if compression.method_of(head) and not is_compressed_tar(path):
        return True
    if path.suffix.lower() in _MODEL_SUFFIXES or any(spec.reads_packed(path) for spec in SPECS):
        return False
    if head.startswith(ZIP_MAGIC):
        return _is_zip_of_files(path, named=named)
    return compression.is_packed(head) or (
        named and (head[257:262] == b"ustar" or not format_by_content(path))
    )


def _is_zip_of_files(path: Path, *, named: bool) -> bool:
    """Return False for PyTorch's zips under any name, and for NumPy's unless named as an archive."""
    try:
        names = compression.zip_names(path)
    except DamagedArchiveError:
        if not named and b"/data.pkl" in compression.head(path):
            # PyTorch's reader says more about it.
            return False
        raise
    inner = {name.partition("/")[2] for name in names}
    torch = "data.pkl" in inner and not inner.isdisjoint(("version", ".data/version", "constants.pkl"))
    return not torch and (named or not all(name.endswith(".npy") for name in names))


def _not_an_archive(path: Path) -> CorruptError:
    """Say what a file is that can be read as neither tar nor zip."""
    head = compression.head(path)
    if kind := compression.unsupported_packing(head):
        return CorruptError(f"{path.name} is {kind}, which cannot be unpacked", _REPACK)
    if head[257:262] == b"ustar":
        return CorruptError("the archive is damaged or cut short (its first header is not valid)")
    return placeholder_error(path) or CorruptError(
        f"{path.name} is named as an archive, but is not a tar, a zip or a model of a known format",
        "check that the address gives the file itself, and that all of it was uploaded",
    )


def placeholder_error(path: Path) -> CorruptError | None:
    """Return the error of a file that is empty, or is a web page, an error message or a Git LFS pointer."""
    try:
        reject_placeholder(path)
    except ViolationError as error:
        return CorruptError(error.violation.message, error.violation.fix)
    return None


def decompress_file(path: Path, scratch: Path, budget: Budget) -> Path:
    """Decompress a file into a folder of its own under `scratch`, or else return `path` itself.

    A compressed tar stays as it is, since it is unpacked in one pass.
    """
    original = path
    for layer in range(MAX_LAYERS):
        method = compression.method_of(compression.head(path))
        if method is None or compression.is_compressed_tar(path):
            return path
        name = path.stem if path.suffix.lower() in method.suffixes else path.name
        target = scratch / f"decompressed-{layer}" / (name if name.strip(".") else "model")
        decompress(path, method, target, budget)
        if path != original:
            path.unlink()
        path = target
    raise _too_deep_error()


def unpack_nested(path: Path, scratch: Path, budget: Budget) -> Path:
    """Unpack a file under `scratch`, and return its folder. A lone archive in it is unpacked in turn."""
    for layer in range(MAX_LAYERS):
        plain = decompress_file(path, scratch / str(layer), budget)
        if not is_archive(plain):
            return plain.parent
        folder = unpack(plain, scratch / str(layer) / "unpacked", budget)
        for used in {plain, path} if layer else {plain} - {path}:
            used.unlink()
        if (inner := find_lone_archive(folder)) is None:
            return folder
        path = inner
    raise _too_deep_error()


def find_lone_archive(folder: Path) -> Path | None:
    """Return the packed file that is all that a folder holds, apart from rows and empty or hidden files."""
    found = []
    for path in walk_files(folder):
        parts = path.relative_to(folder).parts
        if path.stat().st_size and not (
            is_named_as_rows(path) or any(part.startswith(".") for part in parts)
        ):
            found.append(path)
        if len(found) > 1:
            return None
    # What lies in a version folder is for the backend to read as it is.
    if not found or any(part.isdigit() for part in found[0].relative_to(folder).parts[:-1]):
        return None
    return found[0] if compression.is_packed(compression.head(found[0])) and is_archive(found[0]) else None


def _too_deep_error() -> CorruptError:
    return CorruptError(
        f"it is archives or compressed files inside one another, {MAX_LAYERS} or more deep",
        "pack the model's files once, and upload that",
    )


def decompress(path: Path, method: compression.Compression, target: Path, budget: Budget) -> None:
    """Write what the file decompresses to into a new file."""
    target.parent.mkdir(parents=True, exist_ok=True)
    what = f"the {method.name} data of {path.name}"
    with compression.catch_damage(what), method.open(path) as source, target.open("xb") as file:
        while block := source.read(BLOCK):
            raise_if_cancelled()
            budget.spend(size=len(block))
            file.write(block)


def unpack(path: Path, folder: Path, budget: Budget) -> Path:
    """Unpack into `folder`. Returns it, or the only folder in it, which `tar c model/` leaves."""
    head = compression.head(path)
    if head.startswith(ZIP_MAGIC):
        members = _zip_members(path)
    elif compression.is_tar(head) or is_compressed_tar(path) or head == bytes(tarfile.BLOCKSIZE):
        members = tar_members(path)
    else:
        raise _not_an_archive(path)
    extract(members, folder, budget)
    if not any(inner.is_file() for inner in folder.rglob("*")):
        raise StorageError("the archive holds no files", "pack the model's files and upload it again")
    first, *others = folder.iterdir()
    # A lone version folder keeps its number.
    return first if first.is_dir() and not others and not first.name.isdigit() else folder


def extract(members: Iterable[ArchiveMember], folder: Path, budget: Budget) -> None:
    """Write the members into `folder`. Links become copies, so no later member can be led outside."""
    folder.mkdir(parents=True, exist_ok=True)
    links: dict[str, str] = {}
    with compression.catch_damage():
        for member in members:
            name = safe_path(member.name)
            budget.spend(size=member.size, files=1)
            if _MACOS_METADATA.search(name):
                continue
            links.pop(name, None)
            if member.kind is MemberType.FILE:
                _write(member, prepare_file(folder, name))
            elif member.kind is MemberType.LINK:
                links[name] = member.target
            elif member.kind is MemberType.SPECIAL:
                raise CorruptError(f"{name!r} is a device or a pipe")
            elif not (folder / name).is_dir():
                # Triton needs an ensemble's version folder, though it is empty.
                prepare_file(folder, name).mkdir()
    for name in links:
        original = _link_target(name, links, folder)
        budget.spend(size=original.stat().st_size)
        shutil.copy(original, prepare_file(folder, name))


def _link_target(name: str, links: dict[str, str], folder: Path) -> Path:
    target = name
    for _ in range(40):
        target = posixpath.normpath(links[target])
        if target.startswith("/") or target.split("/")[0] == "..":
            raise CorruptError(f"the link {name!r} leads out of the model's folder")
        if target not in links:
            if (folder / target).is_file():
                return folder / target
            break
    raise CorruptError(f"the link {name!r} leads to no file in the archive", "pack it with tar --dereference")


def _write(member: ArchiveMember, path: Path) -> None:
    source = member.open()
    assert source is not None
    with source, path.open("xb") as file:
        while block := source.read(BLOCK):
            raise_if_cancelled()
            file.write(block)
    if member.executable:
        path.chmod(0o755)


def tar_members(path: Path, *, verified: bool = False) -> Iterator[ArchiveMember]:
    """Yield the members in order. An archive whose hash was `verified` is not checked for a missing end."""
    method = compression.method_of(compression.head(path))
    with compression.catch_damage(), method.open(path) if method else path.open("rb") as file:
        stream = _BoundedReader(file)
        with tarfile.open(fileobj=cast(IO[bytes], stream), mode="r:") as archive:
            for info in archive:
                raise_if_cancelled()
                yield _tar_member(archive, info)
        if verified:
            return
        # tarfile takes a missing or damaged header for the end of the archive.
        if stream.last != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("it stops before its end marker")
        # A decompressor compares its checksum only at the end, past the padding.
        file.read(16 * BLOCK)


def _tar_member(archive: tarfile.TarFile, info: tarfile.TarInfo) -> ArchiveMember:
    if info.size < 0:
        raise tarfile.ReadError("a member has a negative size")
    if info.issym() or info.islnk():
        base = posixpath.dirname(info.name) if info.issym() else ""
        return ArchiveMember(info.name, MemberType.LINK, target=posixpath.join(base, info.linkname))
    if not info.isreg():
        return ArchiveMember(info.name, MemberType.FOLDER if info.isdir() else MemberType.SPECIAL, info.size)
    return ArchiveMember(
        info.name, MemberType.FILE, info.size, bool(info.mode & 0o100), partial(archive.extractfile, info)
    )


class _BoundedReader:
    """Limits tarfile's reads, since it would read an extended header of any size into memory."""

    def __init__(self, file: io.BufferedIOBase) -> None:
        self._file = file
        self.seek, self.tell, self.seekable = file.seek, file.tell, file.seekable
        self.last = b""

    def read(self, size: int) -> bytes:
        if not 0 <= size <= BLOCK:
            raise tarfile.ReadError("a header is too large")
        self.last = self._file.read(size)
        return self.last


def _zip_members(path: Path) -> Iterator[ArchiveMember]:
    with compression.catch_damage(), path.open("rb") as file, open_zip(file, MAX_MODEL_INDEX) as archive:
        for info in archive.infolist():
            # Some Windows tools write their own separator.
            name, mode = info.filename.replace("\\", "/"), info.external_attr >> 16
            # No checksum covers the index, where a damaged length swallows the entries that follow.
            if b"PK\x01\x02" in info.comment:
                raise zipfile.BadZipFile("its index is damaged")
            if info.flag_bits & 1:
                raise StorageError("the archive is encrypted", "pack it without a password")
            if info.compress_type not in _ZIP_METHODS:
                raise CorruptError(
                    f"the zip uses compression method {info.compress_type}, which cannot be read",
                    "pack it with `zip -r` or as .tar.gz: Windows uses Deflate64, method 9, for large files",
                )
            if stat.S_ISLNK(mode):
                with archive.open(info) as link:
                    target = posixpath.join(posixpath.dirname(name), link.read(4096).decode())
                yield ArchiveMember(name, MemberType.LINK, target=target)
            else:
                kind = MemberType.FOLDER if name.endswith("/") else MemberType.FILE
                yield ArchiveMember(
                    name, kind, info.file_size, bool(mode & 0o100), partial(archive.open, info)
                )
