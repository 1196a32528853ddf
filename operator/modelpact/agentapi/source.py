"""What a model's address resolved to. It is stored in records, so fields may only be added."""

import json
from typing import Annotated, Self

from pydantic import AwareDatetime, Field, model_validator

from modelpact.agentapi.message import Message

MAX_JSON_BYTES = 32 * 2**10
MAX_TEXT_LENGTH = 1024

_Text = Annotated[str, Field(max_length=MAX_TEXT_LENGTH)]


class SourceVersion(Message):
    """Enough to fetch the same files again after the address has come to mean others."""

    # The digest that the files had.
    digest: Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")] | None = Field(None, alias="digest")
    # A hub's commit, or an image manifest's digest.
    revision: Annotated[str, Field(max_length=256)] | None = Field(None, alias="revision")
    # Whether the address named a folder. Paths below start in that folder, or in the one that held the file.
    is_folder: bool | None = Field(None, alias="isFolder")
    # By path, the storage's name for the file's version, or "" if it has none.
    files: dict[_Text, _Text] | None = Field(None, alias="files")
    empty_files: list[_Text] | None = Field(None, alias="emptyFiles")
    # Set if not every file fits above. The others are the folder's files that are no newer than this.
    others_until: AwareDatetime | None = Field(None, alias="othersUntil")

    @model_validator(mode="after")
    def _fit_in_a_record(self) -> Self:
        if len(json.dumps(self.dump())) > MAX_JSON_BYTES:
            raise ValueError(f"a source version may take at most {MAX_JSON_BYTES:,} bytes as JSON")
        return self
