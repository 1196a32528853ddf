"""The errors that readers raise about a model's files."""

from pathlib import Path

from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import ViolationError

_UPLOAD_AGAIN = "compare the file's size and checksum with the original's, and upload the whole file again"


class MalformedFileError(Exception):
    """A file cannot be parsed. The message is written to follow the file's name."""


def corrupt_error(path: Path, problem: str, fix: str = _UPLOAD_AGAIN) -> ViolationError:
    """Build an ArtifactCorrupt error. `problem` follows the file's name."""
    return codes.ARTIFACT_CORRUPT.error(f"{path.name} {problem}", fix=fix)


def layout_error(message: str, fix: str | None = None) -> ViolationError:
    """Build an ArtifactLayout error about the files at spec.model.uri."""
    return codes.ARTIFACT_LAYOUT.error(message, field="spec.model.uri", fix=fix)
