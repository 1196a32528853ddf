"""What an agent keeps on the pod's volume, so that a restart of it loses nothing."""

import shutil
from pathlib import Path
from typing import TypeVar

from pydantic import Field

from modelpact.agentapi.record import SourceDigest, VerificationResult
from modelpact.agentapi.source import SourceVersion
from modelpact.api.schema import Schema

OWN_FOLDER = ".modelpact"

Note = TypeVar("Note", bound=Schema)


class Progress(Schema):
    # The fetched files.
    root: str | None = None
    digest: str | None = None
    size: int | None = None
    source: SourceVersion | None = None
    # The attempt that they were fetched for. A retry of a refused revision fetches again.
    fetched_for: str | None = None
    # The keys of the Triton processes in which the model was loaded, and in which it passed the gate.
    loaded_in: str | None = None
    cleared_in: str | None = None
    # The key of the Triton process in which values were first guessed. If it is gone, one may have ended it.
    guessed_in: str | None = None
    result: VerificationResult | None = Field(None, alias="examination")
    source_digest: SourceDigest | None = Field(None, alias="reading")


class Volume:
    """The volume is Triton's repository. Our files are in a hidden folder of it, so hard links work."""

    def __init__(self, repository: Path, own: Path | None = None) -> None:
        self.repository = repository
        self._own = own or repository / OWN_FOLDER
        self._own.mkdir(exist_ok=True)
        self._file = self._own / "progress.json"
        self.progress = recall(self._file, Progress)

    def folder(self, name: str) -> Path:
        return self._own / name

    def discard(self, name: str) -> None:
        shutil.rmtree(self.folder(name), ignore_errors=True)

    def note(self, **changes: object) -> None:
        self.progress = self.progress.replace(**changes)
        remember(self._file, self.progress)


def recall(file: Path, kind: type[Note]) -> Note:
    try:
        return kind.model_validate_json(file.read_bytes())
    except (OSError, ValueError):
        return kind()


def remember(file: Path, note: Schema) -> None:
    write(file, note.model_dump_json(exclude_none=True))


def write(file: Path, text: str) -> None:
    draft = file.with_suffix(".new")
    try:
        draft.write_text(text)
        draft.replace(file)
    except OSError:
        # With the volume full, what is in memory still serves until the next restart.
        file.unlink(missing_ok=True)
