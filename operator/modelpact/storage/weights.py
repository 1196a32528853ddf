"""An ONNX model's external data, which is fetched from beside the model's file."""

from pathlib import Path

from modelpact.contract.catalogue import ViolationError
from modelpact.formats import compression, onnx
from modelpact.formats.contents import reject_placeholder
from modelpact.storage.errors import CorruptDataError
from modelpact.storage.limits import confined


def external_data(path: Path) -> list[str]:
    """List the files that an ONNX model keeps its weights in, by their paths from its folder."""
    return sorted({confined(location) for location in onnx.external_locations(path)} - {"", path.name})


def missing_weights_error(name: str) -> CorruptDataError:
    return CorruptDataError(
        f"its external data {name} is not beside it", f"put {name} in the same folder as the model"
    )


def fake_weights_error(path: Path) -> CorruptDataError | None:
    """Return the error of external data that is a web page or the like. Weights may start with any bytes."""
    start = compression.head(path)
    is_text = start.isascii() or start.lstrip(b"\xef\xbb\xbf \r\n\t").startswith(b"<")
    return placeholder_error(path) if start and is_text else None


def placeholder_error(path: Path) -> CorruptDataError | None:
    """Return the error of a file that is empty, or is a web page, an error message or a Git LFS pointer."""
    try:
        reject_placeholder(path)
    except ViolationError as error:
        return CorruptDataError(error.violation.message, error.violation.fix)
    return None
