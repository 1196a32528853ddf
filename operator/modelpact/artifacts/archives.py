"""Unpacking tar and zip archives that nobody has vouched for."""

import bz2
import errno
import gzip
import io
import lzma
import posixpath
import re
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import IO, cast

from modelpact.artifacts.storage.bounds import Allowance, confined, place
from modelpact.artifacts.storage.faults import Damaged, Fault
from modelpact.artifacts.storage.tasks import checkpoint

BLOCK = 2**20
_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tbz", ".tar.xz", ".txz", ".tar.zst", ".zip")
_DECOMPRESSORS: dict[bytes, Callable[[Path], io.BufferedIOBase]] = {
    b"\x1f\x8b": gzip.GzipFile,
    b"BZh": bz2.BZ2File,
    b"\xfd7zXZ\x00": lzma.LZMAFile,
}
_ZIP, _ZSTD = b"PK\x03\x04", b"\x28\xb5\x2f\xfd"
_FINDER = re.compile(r"(^|/)(__MACOSX(/|$)|\._)")


class Kind(Enum):
    FILE = auto()
    FOLDER = auto()
    LINK = auto()
    SPECIAL = auto()


@dataclass(frozen=True)
class Member:
    name: str
    kind: Kind
    size: int
    executable: bool
    open: Callable[[], IO[bytes] | None]
    # For a link, its file's path from the top of the archive.
    target: str = ""


def is_archive(path: Path) -> bool:
    """By its name or, where that says nothing, its bytes. PyTorch's zips stay whole under any name."""
    named, head = path.name.lower().endswith(_SUFFIXES), _head(path)
    if path.suffix and not named:
        return False
    if not head.startswith(_ZIP):
        return named or head.startswith(tuple(_DECOMPRESSORS)) or head[257:262] == b"ustar"
    with _readable(), zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    torch = any(name.partition("/")[2] == "data.pkl" for name in names) and any(
        name.partition("/")[2] in ("version", ".data/version", "constants.pkl") for name in names
    )
    return not torch and (named or not all(name.endswith(".npy") for name in names))


def unpack(path: Path, folder: Path, allowance: Allowance) -> Path:
    """Return the folder with the files: `folder`, or the only one in it, as `tar c model/` leaves."""
    members = _zip(path) if _head(path).startswith(_ZIP) else tar(path)
    extract(members, folder, allowance)
    if not any(each.is_file() for each in folder.rglob("*")):
        raise Fault("the archive holds no files", "pack the model's files and upload it again")
    first, *others = folder.iterdir()
    return first if first.is_dir() and not others else folder


def extract(members: Iterable[Member], folder: Path, allowance: Allowance) -> None:
    """Only plain files and folders are ever made, so no later member can be led outside."""
    folder.mkdir(parents=True, exist_ok=True)
    links: dict[str, str] = {}
    with _readable():
        for member in members:
            name = confined(member.name)
            allowance.spend(size=member.size, files=1)
            if _FINDER.search(name):
                continue
            links.pop(name, None)
            if member.kind is Kind.FILE:
                _write(member, place(folder, name))
            elif member.kind is Kind.LINK:
                links[name] = member.target
            elif member.kind is Kind.SPECIAL:
                raise Damaged(f"{name!r} is a device or a pipe")
            elif not (folder / name).is_dir():
                # Triton needs an ensemble's version folder, though it is empty.
                place(folder, name).mkdir()
    for name in links:
        original = _follow(name, links, folder)
        allowance.spend(size=original.stat().st_size)
        shutil.copy(original, place(folder, name))


def _follow(name: str, links: dict[str, str], folder: Path) -> Path:
    target = name
    for _ in range(40):
        target = posixpath.normpath(links[target])
        if target.startswith("/") or target.split("/")[0] == "..":
            raise Damaged(f"the link {name!r} leads out of the model's folder")
        if target not in links:
            if (folder / target).is_file():
                return folder / target
            break
    raise Damaged(f"the link {name!r} leads to no file in the archive", "pack it with tar --dereference")


def _write(member: Member, path: Path) -> None:
    source = member.open()
    assert source is not None
    with source, path.open("xb") as file:
        while block := source.read(BLOCK):
            checkpoint()
            file.write(block)
    if member.executable:
        path.chmod(0o755)


def tar(path: Path, *, verified: bool = False) -> Iterator[Member]:
    """The members in order. An archive whose hash was `verified` need not prove that it is whole."""
    head = _head(path)
    if head.startswith(_ZSTD):
        raise Fault(
            "it is compressed with zstd, which cannot be read", "compress it with gzip, or not at all"
        )
    opener = next((each for magic, each in _DECOMPRESSORS.items() if head.startswith(magic)), None)
    with _readable(), opener(path) if opener and head[257:262] != b"ustar" else path.open("rb") as file:
        stream = _Stream(file)
        with tarfile.open(fileobj=cast(IO[bytes], stream), mode="r:") as archive:
            for info in archive:
                checkpoint()
                yield _tar_member(archive, info)
        if verified:
            return
        # tarfile takes a missing or damaged header for the end of the archive.
        if stream.last != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("it stops before its end marker")
        # A decompressor compares its checksum only at the end, past the padding.
        file.read(16 * BLOCK)


def _tar_member(archive: tarfile.TarFile, info: tarfile.TarInfo) -> Member:
    if info.size < 0:
        raise tarfile.ReadError("a member has a negative size")
    if info.issym() or info.islnk():
        base = posixpath.dirname(info.name) if info.issym() else ""
        return Member(info.name, Kind.LINK, 0, False, lambda: None, posixpath.join(base, info.linkname))
    if not info.isreg():
        return Member(
            info.name, Kind.FOLDER if info.isdir() else Kind.SPECIAL, info.size, False, lambda: None
        )
    return Member(
        info.name, Kind.FILE, info.size, bool(info.mode & 0o100), partial(archive.extractfile, info)
    )


class _Stream:
    """What tarfile reads from. It would read an extended header of any size into memory."""

    def __init__(self, file: io.BufferedIOBase) -> None:
        self._file = file
        self.seek, self.tell, self.seekable = file.seek, file.tell, file.seekable
        self.last = b""

    def read(self, size: int) -> bytes:
        if not 0 <= size <= BLOCK:
            raise tarfile.ReadError("a header is too large")
        self.last = self._file.read(size)
        return self.last


def _zip(path: Path) -> Iterator[Member]:
    with _readable(), zipfile.ZipFile(path) as archive:
        for info in archive.infolist():
            # Some Windows tools write their own separator.
            name, mode = info.filename.replace("\\", "/"), info.external_attr >> 16
            # No checksum covers the index, where a damaged length swallows the entries that follow.
            if b"PK\x01\x02" in info.comment:
                raise zipfile.BadZipFile("its index is damaged")
            if info.flag_bits & 1:
                raise Fault("the archive is encrypted", "pack it without a password")
            if stat.S_ISLNK(mode):
                with archive.open(info) as link:
                    target = posixpath.join(posixpath.dirname(name), link.read(4096).decode())
                yield Member(name, Kind.LINK, 0, False, lambda: None, target)
            else:
                kind = Kind.FOLDER if name.endswith("/") else Kind.FILE
                yield Member(name, kind, info.file_size, bool(mode & 0o100), partial(archive.open, info))


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(tarfile.BLOCKSIZE)


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except (
        tarfile.TarError,
        zipfile.BadZipFile,
        zlib.error,
        lzma.LZMAError,
        EOFError,
        OSError,
        OverflowError,
        RuntimeError,
        ValueError,
    ) as error:
        # gzip and bz2 report bad data as an OSError with no number; a bad offset or name has one of these.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL, errno.ENAMETOOLONG):
            raise
        raise Damaged(f"the archive is damaged or cut short ({str(error)[:200]})") from None
