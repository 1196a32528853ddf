"""What a model's address resolved to. It is stored in records, so fields may only be added."""

from typing import Annotated

from pydantic import Field

from modelpact.api.schema import Schema


class SourceVersion(Schema):
    """Enough to fetch the same files again after the address has come to mean others."""

    # A hub's commit, or an image manifest's digest.
    revision: Annotated[str, Field(max_length=256)] | None = None
