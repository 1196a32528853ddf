"""What an inspector learns from a model's files, and the checks that every format shares."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from modelpact.api.status import Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.signature import Signature

HEAD_BYTES = 4096
_UPLOAD_AGAIN = "compare the file's size and checksum with the original's, and upload the whole file again"


@dataclass(frozen=True)
class Patched:
    """A copy of a file, with other bytes at these offsets."""

    path: Path
    patches: Mapping[int, bytes]


Source = Path | bytes | Patched


@dataclass(frozen=True)
class Artifact:
    # What the files are, in a phrase.
    description: str
    # The version folder's contents, by relative path. The first is what the backend opens.
    files: Mapping[str, Source]
    signature: Signature | None = None
    # With no signature here, whether Triton learns one when it loads the model.
    stated_at_load: bool = False
    # How the files contradict the contract, where they state too little to make a signature.
    violations: tuple[Violation, ...] = ()
    platform: str = ""
    parameters: Mapping[str, str] = field(default_factory=dict)


def head_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEAD_BYTES)


def corrupt(path: Path, what: str, fix: str = _UPLOAD_AGAIN) -> ViolationError:
    return ViolationError(codes.ARTIFACT_CORRUPT.at(f"{path.name} {what}", fix=fix))


def misplaced(message: str, fix: str | None = None) -> ViolationError:
    return ViolationError(codes.ARTIFACT_LAYOUT.at(message, field="spec.model.uri", fix=fix))


def reject_placeholder(path: Path) -> None:
    """Refuse what a failed download or checkout leaves in a file's place."""
    head = head_of(path)
    if not head:
        raise corrupt(path, "is empty")
    if head.startswith(b"version https://git-lfs."):
        size = re.search(rb"^size (\d{1,20})", head, re.MULTILINE)
        raise corrupt(
            path,
            f"is a Git LFS pointer, not the {f'{int(size[1]):,}-byte ' if size else ''}file itself",
            "run `git lfs pull`, then upload the file again",
        )
    text = head.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if re.match(rb"(<!--.*?-->\s*)?<(!doctype html|html|head|body)\b", text, re.DOTALL):
        raise corrupt(
            path,
            "is an HTML page, not a model",
            "use the address of the raw file, not of its page, and check that it needs no login",
        )
    if re.match(rb'(<\?xml[^>]*>\s*)?<error>|\{\s*"error"', text):
        raise corrupt(
            path, "holds a server's error message, not a model", "download the model again, then upload it"
        )
