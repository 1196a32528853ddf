"""Reading compressed files. Each method is told by the file's first bytes."""

import bz2
import errno
import gzip
import io
import lzma
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from modelpact.artifacts.storage.bounds import Allowance
from modelpact.artifacts.storage.faults import Damaged
from modelpact.artifacts.storage.tasks import checkpoint

BLOCK = 2**20
_ERRORS = (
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


@dataclass(frozen=True)
class Method:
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


GZIP = Method("gzip", (".gz", ".gzip"), gzip.GzipFile)
ZSTD = Method("zstd", (".zst", ".zstd"), _open_zstd)
# Its first bytes are too common to tell it by, so only a Content-Encoding header can name it.
DEFLATE = Method("deflate", (), lambda path: io.BufferedReader(_ZlibFile(path)))
_METHODS = {
    b"\x1f\x8b": GZIP,
    b"BZh": Method("bzip2", (".bz2",), bz2.BZ2File),
    b"\xfd7zXZ\x00": Method("xz", (".xz",), lzma.LZMAFile),
    b"\x28\xb5\x2f\xfd": ZSTD,
    # The frame that pzstd writes before each of its own.
    b"\x50\x2a\x4d\x18": ZSTD,
}


def head(path: Path) -> bytes:
    """The file's first bytes, as many as a tar header has."""
    with path.open("rb") as file:
        return file.read(tarfile.BLOCKSIZE)


def method_of(start: bytes) -> Method | None:
    """How a file that starts with these bytes is compressed, if it is."""
    # A tar starts with a file's name, which may look like any signature.
    if is_tar(start):
        return None
    return next((method for magic, method in _METHODS.items() if start.startswith(magic)), None)


def is_tar(start: bytes) -> bool:
    """Whether these bytes are a tar header with a correct checksum."""
    try:
        tarfile.TarInfo.frombuf(start, "utf-8", "surrogateescape")
    except tarfile.HeaderError:
        return False
    return True


def inner_head(path: Path, method: Method) -> bytes:
    """The first bytes of what the file decompresses to."""
    with readable(f"the {method.name} data of {path.name}"), method.open(path) as file:
        return file.read(tarfile.BLOCKSIZE)


def decompress(path: Path, method: Method, target: Path, allowance: Allowance) -> None:
    """Write what the file decompresses to into a new file."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with (
        readable(f"the {method.name} data of {path.name}"),
        method.open(path) as source,
        target.open("xb") as file,
    ):
        while block := source.read(BLOCK):
            checkpoint()
            allowance.spend(size=len(block))
            file.write(block)


@contextmanager
def readable(what: str = "the archive") -> Iterator[None]:
    """Turn the errors of the decompressors and the archive readers into Damaged."""
    try:
        yield
    except Exception as error:
        if not (isinstance(error, _ERRORS) or type(error).__name__ == "ZstdError"):
            raise
        # gzip and bz2 report bad data as an OSError with no number; a bad offset or name has one of these.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL, errno.ENAMETOOLONG):
            raise
        raise Damaged(f"{what} is damaged or cut short ({str(error)[:200]})") from None
