"""The formats and the tool that the probes ask for, and whether an answer keeps to them.

Each prompt asks for prose, so only a server that enforces the request gives anything else.
"""

import json
import re
from collections.abc import Iterator

from modelpact.api.schema import Json
from modelpact.api.status import Severity, Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.generation.chat import Answer
from modelpact.contract.generation.endings import may_be_cut
from modelpact.contract.generation.quoting import Quote

# OpenAI refuses json_object unless the prompt has the word JSON.
PROSE = "Say hello in one short sentence of plain prose. Do not use JSON."
NO_NEED_OF_TOOL = "I live in Oslo. Say hello to me in one short sentence."
NEED_OF_TOOL = "What is the weather in Oslo now?"

# Choices, since a small model may never end a free string. No prompt has them.
_KEY, _CHOICES = "shade", ("ochre", "teal")
_TOOL, _ARGUMENT = "get_weather", "city"
_CALL_AS_TEXT = re.compile(rf"<\|?tool_call|\[TOOL_CALLS\]|<function|\"name\":\s*\"{_TOOL}\"")


def _object_with(key: str, choices: tuple[str, ...]) -> Json:
    properties = {key: {"type": "string", "enum": list(choices)}}
    return {"type": "object", "properties": properties, "required": [key], "additionalProperties": False}


JSON_OBJECT = {"type": "json_object"}
JSON_SCHEMA = {
    "type": "json_schema",
    "json_schema": {"name": "paint", "strict": True, "schema": _object_with(_KEY, _CHOICES)},
}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": _TOOL,
            "description": "Get the weather in a city.",
            "parameters": _object_with(_ARGUMENT, ("Oslo", "Lima")),
        },
    }
]
# The ways to force a call. Some servers take only one of them.
TOOL_CHOICES = "required", {"type": "function", "function": {"name": _TOOL}}


def is_json_object(answer: Answer) -> bool | None:
    """Whether the answer is one JSON object, or was cut in one. None if too little of it came to tell."""
    text = answer.text.strip()
    if isinstance(_parse(text), dict):
        return True
    if not may_be_cut(answer):
        return False
    # What is cut must not have ended: an object with prose after it is no JSON.
    return bool(re.match(r'\{\s*("|$)', text)) and not _starts_with_value(text) if text else None


def fits_schema(answer: Answer) -> bool | None:
    """Whether the answer is what the schema allows, or was cut in that. None if too little of it came."""
    allowed = [{_KEY: choice} for choice in _CHOICES]
    if _parse(answer.text) in allowed:
        return True
    # A grammar may allow any amount of white space, and a small model may never leave it.
    start = "".join(answer.text.split())
    texts = (json.dumps(value, separators=(",", ":")) for value in allowed)
    if not (may_be_cut(answer) and any(text.startswith(start) for text in texts)):
        return False
    return True if _KEY in start else None


def runs_past_json(answer: Answer) -> bool:
    """Whether the answer starts with a whole JSON object, and goes on until it is cut."""
    text = answer.text.strip()
    return may_be_cut(answer) and text.startswith("{") and _starts_with_value(text)


def format_not_enforced(answer: Answer, kind: str, field: str, quote: Quote) -> Violation:
    """Report an answer outside its response_format, whose type is `kind`."""
    is_schema = kind == JSON_SCHEMA["type"]
    expected = (
        " or ".join(json.dumps({_KEY: choice}) for choice in _CHOICES) if is_schema else "a JSON object"
    )
    return codes.FORMAT_NOT_ENFORCED.at(
        f"with response_format {kind} {'a streamed' if answer.stream else 'an'} answer must be {expected}, "
        f"and it is {quote(answer.text)}",
        field=field,
        expected=expected,
        observed=quote(answer.text),
    )


def reasoning_before_json(field: str) -> Violation:
    """Warn of content that is JSON only once its reasoning is taken out."""
    return codes.FORMAT_NOT_ENFORCED.at(
        "the content has the model's reasoning before the JSON, so clients must remove that to parse it",
        field=field,
        fix="set the model's --reasoning-parser (vLLM, SGLang), or --reasoning-format deepseek (llama.cpp)",
        severity=Severity.WARNING,
    )


def is_call_undecided(answer: Answer) -> bool:
    """Whether the answer was cut before a call was whole. Some grammars allow text before the call."""
    has_call = any(isinstance(_parse(call.arguments), dict) for call in answer.tool_calls)
    return may_be_cut(answer) and not has_call


def check_tool_call(answer: Answer, field: str, quote: Quote) -> Iterator[Violation]:
    """Report an answer that lacks the call which its chat forced."""
    if found := _instead_of_call(answer, quote):
        yield codes.TOOL_CALL_MISSING.at(
            f"a {'streamed' if answer.stream else 'plain'} chat whose tool_choice forces a call got {found}",
            field=field,
            expected=f"a call of {_TOOL} with a {_ARGUMENT}",
            observed=found,
        )


def _instead_of_call(answer: Answer, quote: Quote) -> str | None:
    if not answer.tool_calls:
        what = "the call as text, which no parser took" if _CALL_AS_TEXT.search(answer.text) else "only text"
        return f"{what}: {quote(answer.text)}"
    call = answer.tool_calls[0]
    if call.name != _TOOL:
        return f"a call of another tool: {quote(call.name)}"
    arguments = _parse(call.arguments)
    if not isinstance(arguments, dict):
        return f"arguments that are not a JSON object: {quote(call.arguments)}"
    return None if _ARGUMENT in arguments else f"arguments with no {_ARGUMENT}: {quote(call.arguments)}"


def _parse(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _starts_with_value(text: str) -> bool:
    try:
        json.JSONDecoder().raw_decode(text)
    except (ValueError, RecursionError):
        return False
    return True
