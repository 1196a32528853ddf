"""Undo the Content-Encoding that files were stored or sent with.

A header alone proves nothing, since many tools put it on files that are not encoded or that are meant to stay
compressed. A model that loads from the stored bytes keeps those bytes and their digest.
"""

import codecs
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from modelpact.formats import compression
from modelpact.formats.compression import Compression, DamagedArchiveError
from modelpact.formats.table import PRIMARY, format_by_content, format_by_name, is_model
from modelpact.formats.triton import CONFIG
from modelpact.storage import archives, digests
from modelpact.storage.errors import CorruptError
from modelpact.storage.limits import Budget

_MAX_CONFIG = 2**20
_ZLIB_HEADERS = (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda")


def decode_file(path: Path, header: str, budget: Budget) -> bool:
    """Decode one file in place, and return whether it was encoded."""
    method = _method(path, header)
    if method is None:
        return False
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        archives.decompress(path, method, Path(scratch, "decoded"), budget)
        Path(scratch, "decoded").replace(path)
    return True


def decode_model(path: Path, header: str, budget: Budget) -> bool:
    """Like decode_file, for the one file that an address names. A compressed tar is left to be unpacked."""
    _require_supported(path, header)
    method = _method(path, header)
    if method and method is not compression.DEFLATE and compression.is_compressed_tar(path):
        return False
    return decode_file(path, header, budget)


def decode_folder(
    folder: Path, hashes: Mapping[str, str], headers: Mapping[str, str], budget: Budget
) -> dict[str, str]:
    """Decode a folder's files in place, and return the hashes that make its digest. Both go by path."""
    encoded = [
        name
        for name, header in headers.items()
        if _method(folder / name, header) or _is_brotli(folder / name, header)
    ]
    if not encoded:
        return dict(hashes)
    plain = [folder / name for name in hashes.keys() - set(encoded)]
    plain_models = [path for path in plain if is_model(path)]
    # A config may name a backend whose files no reader knows.
    may_load = plain_models or (
        any(path.name == CONFIG for path in plain)
        and not any(format_by_name(folder / name) for name in encoded)
    )
    if may_load:
        # Other files stay as they are, since the model's own code may expect them compressed.
        for name in encoded:
            if Path(name).name == CONFIG:
                decode_file(folder / name, headers[name], budget)
        needed = {path for model in plain_models for spec in PRIMARY for path in spec.weight_files(model)}
        needed.update(*(_labels_of(folder / name) for name in hashes if Path(name).name == CONFIG))
        for name in encoded:
            if folder / name in needed:
                decode_file(folder / name, headers[name], budget)
        return dict(hashes)
    for name in encoded:
        _require_supported(folder / name, headers[name])
        decode_file(folder / name, headers[name], budget)
    return {**hashes, **{name: digests.sha256(folder / name) for name in encoded}}


def _labels_of(config: Path) -> list[Path]:
    with config.open(errors="replace") as file:
        names = re.findall(r"""label_filename\s*:\s*["']([^"']+)""", file.read(_MAX_CONFIG))
    return [config.parent / name for name in names]


def _method(path: Path, header: str) -> Compression | None:
    """Return the header's compression, if the bytes agree and the file's name does not ask to keep it."""
    start, named = compression.head(path), _codings(header)
    if "deflate" in named and start.startswith(_ZLIB_HEADERS):
        return compression.DEFLATE
    method = compression.method_of(start)
    if method is None or method.name not in named:
        return None
    is_named_compressed = path.suffix.lower() in (*method.suffixes, ".tgz", ".tzst")
    if is_named_compressed and not _is_compressed_twice(path, method):
        return None
    return method


def _is_compressed_twice(path: Path, method: Compression) -> bool:
    try:
        return compression.method_of(compression.inner_head(path, method)) is method
    except DamagedArchiveError:
        return False


def _codings(header: str) -> list[str]:
    return [coding.strip().removeprefix("x-") for coding in header.lower().split(",")]


def _require_supported(path: Path, header: str) -> None:
    if _is_brotli(path, header):
        raise CorruptError(
            f"{path.name} is compressed with Brotli (Content-Encoding: br), which cannot be read",
            "store the file uncompressed, or with Content-Encoding: gzip",
        )


def _is_brotli(path: Path, header: str) -> bool:
    """Believe a header that says Brotli, which has no signature, unless the bytes are something known."""
    if "br" not in _codings(header):
        return False
    try:
        codecs.getincrementaldecoder("utf-8")().decode(compression.head(path))
    except UnicodeDecodeError:
        return not (compression.is_packed(compression.head(path)) or format_by_content(path))
    return False
