"""What a fetch asks the formats' readers about a file. They are slow to import, so each is loaded on use."""

from pathlib import Path

from modelpact.artifacts.storage import compression
from modelpact.artifacts.storage.bounds import confined
from modelpact.artifacts.storage.faults import Damaged
from modelpact.contract.catalogue import ViolationError


def has_model_name(path: Path) -> bool:
    """Whether the file is named as the models of some format are."""
    from modelpact.artifacts.formats.readers import READERS

    return any(reader.claims(path) for reader in READERS.values())


def has_model_content(path: Path) -> bool:
    """Whether the file starts as the models of some format do."""
    from modelpact.artifacts.formats.readers import format_by_content

    return format_by_content(path) is not None


def is_model(path: Path) -> bool:
    return has_model_name(path) or has_model_content(path)


def external_data(path: Path) -> list[str]:
    """The files that an ONNX model keeps its weights in, by their paths from its folder."""
    from modelpact.artifacts.formats import onnx

    if not (onnx.claims(path) or onnx.resembles(compression.head(path))):
        return []
    return sorted({confined(location) for location in onnx.external_locations(path)} - {"", path.name})


def stand_in_for_weights(path: Path) -> Damaged | None:
    """The fault of external data that is a web page or the like. Real weights may start with any bytes."""
    start = compression.head(path)
    is_text = start.isascii() or start.lstrip(b"\xef\xbb\xbf \r\n\t").startswith(b"<")
    return placeholder_fault(path) if start and is_text else None


def placeholder_fault(path: Path) -> Damaged | None:
    """The fault of a file that is empty, or holds a web page, an error message or a Git LFS pointer."""
    from modelpact.artifacts.formats.artifact import reject_placeholder

    try:
        reject_placeholder(path)
    except ViolationError as refusal:
        return Damaged(refusal.violation.message, refusal.violation.fix)
    return None
