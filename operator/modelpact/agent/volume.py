"""What an agent keeps on the pod's volume, so that a restart of it loses nothing."""

from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pydantic import Field

from modelpact.agentapi.message import Message
from modelpact.agentapi.packages import PackageLock
from modelpact.agentapi.record import SourceDigest, SourceVersion, StagedModel, VerificationResult

# The volume is Triton's repository. The agent's files are in a hidden folder of it, so that hard links work.
AGENT_FOLDER = ".modelpact"

M = TypeVar("M", bound=Message)


class RevisionProgress(Message):
    """How far one revision has come in this pod."""

    # The fetched files.
    root: str | None = Field(None, alias="root")
    digest: str | None = Field(None, alias="digest")
    size: int | None = Field(None, alias="size")
    source: SourceVersion | None = Field(None, alias="source")
    # The attempt that they were fetched for. A retry of a refused revision fetches again.
    fetched_for: str | None = Field(None, alias="fetchedFor")
    # The packages that are installed for them, and a hash of the locks that the record had then.
    packages: PackageLock | None = Field(None, alias="packages")
    packages_for: str | None = Field(None, alias="packagesFor")
    # The keys of the Triton processes in which the model was loaded, and in which it passed the gate.
    loaded_in: str | None = Field(None, alias="loadedIn")
    gate_passed_in: str | None = Field(None, alias="clearedIn")
    # The key of the Triton process in which values were first guessed. If it is gone, one may have ended it.
    guessed_in: str | None = Field(None, alias="guessedIn")
    result: VerificationResult | None = Field(None, alias="examination")
    source_digest: SourceDigest | None = Field(None, alias="reading")
    staged: StagedModel | None = Field(None, alias="staged")

    def has_checked_source(self, verify_at: str) -> bool:
        return self.source_digest is not None and self.source_digest.verify_at == verify_at


def load_state(file: Path, kind: type[M]) -> M:
    """Read what was saved, or start afresh if the file is missing or damaged."""
    try:
        return kind.model_validate_json(file.read_bytes())
    except (OSError, ValueError):
        return kind()


def save_state(file: Path, state: Message | str) -> None:
    """Replace a file in one step. On a full volume, the old file gives up its room first.

    If that is too little, no file is left, and what is in memory serves until the next restart.
    """
    text = state if isinstance(state, str) else state.model_dump_json(exclude_none=True)
    draft = file.with_suffix(".new")
    for _ in range(2):
        try:
            draft.write_text(text)
            draft.replace(file)
            return
        except OSError:
            with suppress(OSError):
                file.unlink()
