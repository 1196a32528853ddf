"""Read the header of a safetensors file, which lists its tensors."""

import json
from pathlib import Path

from modelpact.formats.base import corrupt_error
from modelpact.formats.contents import reject_other_type, reject_stand_in, reject_text_or_zeros

MAX_HEADER_BYTES = 4 * 2**20


def read_shapes(path: Path) -> list[list[int]]:
    """Return the shape of each tensor. Raises ViolationError if the file is not whole."""
    size = path.stat().st_size
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        header = file.read(length) if length <= MAX_HEADER_BYTES else b""
    try:
        tensors = [entry for name, entry in json.loads(header).items() if name != "__metadata__"]
        needed = 8 + length + max((int(tensor["data_offsets"][1]) for tensor in tensors), default=0)
        shapes = [list(tensor["shape"]) for tensor in tensors]
    except (ValueError, RecursionError, LookupError, TypeError, AttributeError, OverflowError):
        if header.startswith(b"{") and len(header) < length:
            raise corrupt_error(
                path, f"is cut short: it has {size:,} bytes, and ends in its header"
            ) from None
        reject_stand_in(path)
        reject_other_type(path, "a safetensors file")
        reject_text_or_zeros(path, "a safetensors file")
        raise corrupt_error(path, f"has no safetensors header of up to {MAX_HEADER_BYTES:,} bytes") from None
    if size < needed:
        raise corrupt_error(path, f"is cut short: it has {size:,} bytes, and its header lists {needed:,}")
    return shapes
