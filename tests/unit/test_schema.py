"""A misspelt or renamed field must fail loudly, and never change what is stored."""

import pytest
from pydantic import Field

from modelpact.agentapi.message import Message
from modelpact.api.schema import Schema


class Attempt(Schema):
    retry_count: int = 0


def test_replace_changes_a_copy():
    attempt = Attempt()

    assert (attempt.replace(retry_count=2).retry_count, attempt.retry_count) == (2, 0)


@pytest.mark.parametrize("name", ["retry_cuont", "retryCount", "rules"])
def test_replace_refuses_a_name_that_is_not_a_field(name):
    with pytest.raises(TypeError, match=f"Attempt has no field {name}"):
        Attempt().replace(**{name: 2})


def test_a_message_is_stored_under_its_aliases_whatever_its_fields_are_called():
    class Note(Message):
        retry_count: int = Field(0, alias="tries")

    assert Note(retry_count=2).dump() == {"tries": 2}
    assert Note.model_validate_json('{"tries": 2, "addedLater": true}') == Note(retry_count=2)


def test_a_message_field_with_no_alias_is_refused():
    with pytest.raises(TypeError, match="Note must name the stored key of retry_count"):

        class Note(Message):
            name: str = Field(alias="name")
            retry_count: int = 0
