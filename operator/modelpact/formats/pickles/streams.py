"""Open a pickle that may be compressed, in any of the ways that joblib offers."""

import io
import lzma
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from modelpact.formats import compression
from modelpact.formats.base import MalformedFileError
from modelpact.formats.compression import Compression, DamagedArchiveError


def _open_lz4(path: Path) -> io.BufferedIOBase:
    import lz4.frame  # Few models need it, so it is loaded on use.

    file: io.BufferedIOBase = lz4.frame.LZ4FrameFile(path)
    return file


LZ4 = Compression("LZ4", (".lz4",), _open_lz4)
# By how the file starts. No pickle starts like one of these.
_METHODS = {
    rb"\x78[\x01\x5e\x9c\xda]": compression.DEFLATE,
    rb"\x1f\x8b": compression.GZIP,
    rb"BZh": compression.BZIP2,
    rb"\xfd7zXZ\0|\x5d\0\0": Compression("xz", (".xz", ".lzma"), lzma.LZMAFile),
    rb"\x04\x22\x4d\x18": LZ4,
}
SUFFIXES = (".z", *(suffix for method in _METHODS.values() for suffix in method.suffixes))


def method_of(path: Path) -> Compression | None:
    """Return how the file is compressed, if in a way that joblib reads."""
    head = compression.head(path)
    return next((method for magic, method in _METHODS.items() if re.match(magic, head)), None)


@contextmanager
def open_stream(path: Path) -> Iterator[IO[bytes]]:
    """Open the pickle in a file. Damaged compression raises MalformedFileError."""
    if not (method := method_of(path)):
        with path.open("rb") as file:
            yield file
        return
    try:
        # The decompressors' own buffering is written in Python, and is slow for reads of one byte.
        with compression.catch_damage(f"its {method.name} data"), method.open(path) as inner:
            yield io.BufferedReader(inner)
    except DamagedArchiveError as error:
        raise MalformedFileError(f"cannot be read: {error}") from None
