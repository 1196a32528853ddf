"""pydantic's complaints, as violations that a person can act on."""

from collections.abc import Iterator, Sequence
from typing import Any, get_args, get_origin

from pydantic import ValidationError
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails

from modelpact.api.addresses import has_password, has_signature
from modelpact.api.scalars import QUOTE_IT, nearest
from modelpact.api.schema import Schema
from modelpact.api.status import Violation
from modelpact.contract.catalogue import INVALID_SPEC

_EXPECTED = {
    "string_type": "text",
    "int_type": "a whole number",
    "bool_type": "true or false",
    "list_type": "a list",
    "dict_type": "a mapping",
    "model_type": "a mapping",
}


def violations_in(error: ValidationError, kind: type[Schema]) -> Iterator[Violation]:
    details = error.errors(include_url=False)
    # A misspelt field is one fault, not an unknown field and a missing one.
    meant = {
        (*each["loc"][:-1], _meant(kind, each["loc"]))
        for each in details
        if each["type"] == "extra_forbidden"
    }
    for each in details:
        if each["type"] != "missing" or each["loc"] not in meant:
            path = field_path([*_steps(each["loc"]), each.get("ctx", {}).get("field", "")])
            message, fix = _words(each, kind)
            yield INVALID_SPEC.at(f"{path}: {message}", field=path, fix=fix)


def field_path(steps: Sequence[int | str]) -> str:
    parts = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps if step != "")
    return "".join(parts).removeprefix(".")


def _words(error: ErrorDetails, kind: type[Schema]) -> tuple[str, str | None]:
    given, type_ = error["input"], error["type"]
    if type_ == "extra_forbidden":
        return "there is no such field", _way_out(kind, error["loc"])
    if type_ == "missing":
        return "this field is required", "add it"
    if type_ in ("enum", "literal_error"):
        choices = error["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        meant = nearest(str(given), choices)
        advice = f"did you mean {meant}?" if meant else f"set it to {' or '.join(choices)}"
        return "this field is required" if given is None else f"{_shown(given)} is not allowed", advice
    if type_ in _EXPECTED:
        message = f"must be {_EXPECTED[type_]}, not {_shown(given)}"
        if type_ != "string_type" or isinstance(given, list | dict):
            return message, None
        if still := _even_as_text(kind, error):
            return _words(still, kind)
        return message, QUOTE_IT if isinstance(given, bool) else "add quotes"
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "must")
    message, _, fix = message.partition(": ")
    return message[:1].lower() + message[1:] if message[1:2].islower() else message, fix or None


def _way_out(kind: type[Schema], location: Sequence[int | str]) -> str:
    """For a field that is unknown where it stands."""
    if meant := _meant(kind, location):
        return f"did you mean {meant}?"
    if home := _home(kind, location):
        return f"move it to {home}"
    return f"use one of {', '.join(_fields(_schema_at(kind, location[:-1])))}"


def _even_as_text(kind: type[Schema], error: ErrorDetails) -> ErrorDetails | None:
    """What would be wrong with a number in quotes too, such as a duration with no unit."""
    *parent, name = error["loc"]
    schema = _schema_at(kind, parent)
    if schema and name in _fields(schema) and not isinstance(error["input"], bool):
        try:
            schema.model_validate({name: str(error["input"])})
        except ValidationError as again:
            return next((each for each in again.errors() if each["loc"] == (name,)), None)
    return None


def _shown(value: Any) -> str:
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "a mapping"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str) and (has_password(value) or has_signature(value)):
        return "an address"
    return "nothing" if value is None else repr(value)[:60]


def _meant(kind: type[Schema], location: Sequence[int | str]) -> str | None:
    name, known = str(location[-1]), _fields(_schema_at(kind, location[:-1]))
    synonym = {"datatype": "dtype", "dims": "shape", "storageuri": "uri", "path": "uri"}
    guess = synonym.get(name.lower().replace("_", ""))
    return guess if guess in known else nearest(to_camel(name), list(known))


def _home(kind: type[Schema], location: Sequence[int | str]) -> str | None:
    """Where a field belongs that is indented one level too far, or too little."""
    *parent, name = location
    fields = _fields(_schema_at(kind, parent))
    above = [parent[:at] for at, step in enumerate(parent) if isinstance(step, str)][-1:]
    below = [[*parent, each] for each in fields if get_origin(fields[each]) is not list]
    homes = [
        field_path([*each, name]) for each in (*above, *below) if name in _fields(_schema_at(kind, each))
    ]
    return " or ".join(homes) or None


def _steps(location: Sequence[int | str]) -> list[int | str]:
    """Without the names that pydantic gives to the branches of a union."""
    return [
        step for step in location if not (isinstance(step, str) and ("[" in step or "constrained-" in step))
    ]


def _fields(schema: type[Schema] | None) -> dict[str, Any]:
    fields = schema.model_fields if schema else {}
    return {each.alias or to_camel(name): each.annotation for name, each in fields.items()}


def _schema_at(kind: type[Schema], location: Sequence[int | str]) -> type[Schema] | None:
    schema: type[Schema] | None = kind
    for step in location:
        if isinstance(step, str):
            schema = _schema_in(_fields(schema).get(step))
    return schema


def _schema_in(annotation: Any) -> type[Schema] | None:
    if isinstance(annotation, type) and issubclass(annotation, Schema):
        return annotation
    return next(filter(None, map(_schema_in, get_args(annotation))), None)
