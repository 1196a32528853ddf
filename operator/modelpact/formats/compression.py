"""Recognise archives and compressed files by their first bytes, and open the compressed ones."""

import bz2
import errno
import gzip
import io
import lzma
import re
import struct
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from modelpact.zips import MAX_MODEL_INDEX, IndexTooLargeError, open_zip

BLOCK = 2**20
ZIP_MAGIC = b"PK\x03\x04"
ARCHIVE_NAME = re.compile(r"\.(tar(\.(gz|bz2|xz|zst))?|tgz|tbz2?|txz|tzst|zip)$", re.IGNORECASE)
_UNSUPPORTED = {
    b"7z\xbc\xaf\x27\x1c": "a 7z archive",
    b"Rar!\x1a\x07": "a RAR archive",
    b"\x04\x22\x4d\x18": "compressed with LZ4",
}
# The standard library has no one exception for damaged data.
READ_ERRORS = (
    struct.error,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    OverflowError,
    RuntimeError,
    ValueError,
)


class DamagedArchiveError(Exception):
    """An archive or a compressed file cannot be read."""


@dataclass(frozen=True)
class Compression:
    """A compression method, and how to open a file of it."""

    name: str
    suffixes: tuple[str, ...]
    open: Callable[[Path], io.BufferedIOBase]


class _ZlibFile(io.RawIOBase):
    """A zlib stream, which HTTP calls deflate. The standard library has no file class for it."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb")
        self._state = zlib.decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        while not self._state.eof:
            source = self._state.unconsumed_tail or self._file.read(BLOCK)
            if data := self._state.decompress(source, len(buffer)):
                buffer[: len(data)] = data
                return len(data)
            if not (source or self._state.eof):
                raise EOFError("it stops before its end marker")
        return 0

    def close(self) -> None:
        self._file.close()
        super().close()


def _open_zstd(path: Path) -> io.BufferedIOBase:
    # Few models need it, so it is loaded on use.
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd.ZstdFile(path)


GZIP = Compression("gzip", (".gz", ".gzip"), gzip.GzipFile)
BZIP2 = Compression("bzip2", (".bz2",), bz2.BZ2File)
ZSTD = Compression("zstd", (".zst", ".zstd"), _open_zstd)
# Its first bytes are too common to tell it by, so only a Content-Encoding header can name it.
DEFLATE = Compression("deflate", (), lambda path: io.BufferedReader(_ZlibFile(path)))
_METHODS = {
    b"\x1f\x8b": GZIP,
    b"BZh": BZIP2,
    b"\xfd7zXZ\x00": Compression("xz", (".xz",), lzma.LZMAFile),
    b"\x28\xb5\x2f\xfd": ZSTD,
    # The frame that pzstd writes before each of its own.
    b"\x50\x2a\x4d\x18": ZSTD,
}


def head(path: Path, size: int = tarfile.BLOCKSIZE) -> bytes:
    """Return the file's first bytes: by default, as many as a tar header has."""
    with path.open("rb") as file:
        return file.read(size)


def method_of(start: bytes) -> Compression | None:
    """Return how a file that starts with these bytes is compressed, if it is."""
    # A tar starts with a file's name, which may look like any signature.
    if is_tar(start):
        return None
    return next((method for magic, method in _METHODS.items() if start.startswith(magic)), None)


def is_tar(start: bytes) -> bool:
    """Return whether these bytes are a tar header with a correct checksum."""
    try:
        tarfile.TarInfo.frombuf(start, "utf-8", "surrogateescape")
    except tarfile.HeaderError:
        return False
    return True


def unsupported_packing(start: bytes) -> str | None:
    """Describe a file that starts as an archive or a compression that cannot be unpacked here."""
    return next((kind for magic, kind in _UNSUPPORTED.items() if start.startswith(magic)), None)


def is_packed(start: bytes) -> bool:
    """Return whether a file that starts with these bytes is some kind of archive or compressed file."""
    return bool(
        start.startswith(ZIP_MAGIC) or unsupported_packing(start) or method_of(start) or is_tar(start)
    )


def inner_head(path: Path, method: Compression) -> bytes:
    """Return the first block of what the file decompresses to. Raises DamagedArchiveError."""
    with catch_damage(f"the {method.name} data of {path.name}"), method.open(path) as file:
        return file.read(tarfile.BLOCKSIZE)


def is_compressed_tar(path: Path) -> bool:
    method = method_of(head(path))
    return method is not None and is_tar(inner_head(path, method))


def zip_names(path: Path) -> list[str]:
    """List a zip archive's members. Raises DamagedArchiveError."""
    with catch_damage(), path.open("rb") as file, open_zip(file, MAX_MODEL_INDEX) as archive:
        return archive.namelist()


@contextmanager
def catch_damage(what: str = "the archive") -> Iterator[None]:
    """Turn the errors of the decompressors and the archive readers into DamagedArchiveError."""
    try:
        yield
    except IndexTooLargeError as error:
        raise DamagedArchiveError(f"{what} has too many files: {error}") from None
    except Exception as error:
        if not (isinstance(error, READ_ERRORS) or type(error).__name__ == "ZstdError"):
            raise
        # gzip and bz2 report bad data as an OSError with no number; a bad offset or name has one of these.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL, errno.ENAMETOOLONG):
            raise
        raise DamagedArchiveError(f"{what} is damaged or cut short ({str(error)[:200]})") from None
