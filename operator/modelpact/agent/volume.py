"""What an agent keeps on the pod's volume, so that a restart of it loses nothing."""

import shutil
from pathlib import Path

from modelpact.api.record import Examination, Reading
from modelpact.api.schema import Schema


class Progress(Schema):
    # The fetched files.
    root: str | None = None
    digest: str | None = None
    # The attempt that they were fetched for. A retry of a refused revision fetches again.
    fetched_for: str | None = None
    # The keys of the Triton processes in which the model was loaded, and in which it passed the gate.
    loaded_in: str | None = None
    cleared_in: str | None = None
    examination: Examination | None = None
    reading: Reading | None = None


class Volume:
    """The volume is Triton's repository. Our files are in a hidden folder of it, so hard links work."""

    def __init__(self, repository: Path) -> None:
        self.repository = repository
        self._own = repository / ".modelpact"
        self._own.mkdir(exist_ok=True)
        self._file = self._own / "progress.json"
        try:
            self.progress = Progress.model_validate_json(self._file.read_bytes())
        except (OSError, ValueError):
            self.progress = Progress()

    def folder(self, name: str) -> Path:
        return self._own / name

    def discard(self, name: str) -> None:
        shutil.rmtree(self.folder(name), ignore_errors=True)

    def note(self, **changes: object) -> None:
        self.progress = self.progress.replace(**changes)
        draft = self._file.with_suffix(".new")
        try:
            draft.write_text(self.progress.model_dump_json(exclude_none=True))
            draft.replace(self._file)
        except OSError:
            # With the volume full, what is in memory still serves until the next restart.
            self._file.unlink(missing_ok=True)
