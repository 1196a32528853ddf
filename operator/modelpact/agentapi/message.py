"""The base of every type that is stored, or exchanged between an operator and an agent."""

from typing import Annotated, Any

from pydantic import ConfigDict, Field

from modelpact.api.schema import Schema
from modelpact.api.status import MAX_VIOLATIONS, Violation

Token = Annotated[str, Field(max_length=256)]
Violations = Annotated[list[Violation], Field(max_length=MAX_VIOLATIONS)]


class Message(Schema):
    """A type whose JSON keys outlive releases. Each field names its key, so renaming a field changes none."""

    model_config = ConfigDict(alias_generator=None)

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        super().__pydantic_init_subclass__(**options)
        if unnamed := [name for name, field in cls.model_fields.items() if field.alias is None]:
            raise TypeError(f"{cls.__name__} must name the stored key of {', '.join(unnamed)} with an alias")

    def json_size(self) -> int:
        """Return how many bytes it takes when it is sent or stored."""
        return len(self.model_dump_json(exclude_none=True).encode())
