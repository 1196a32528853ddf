"""Read what a server sends: answers, the chunks of a stream, errors and the list of models. No I/O.

Nothing in a reply is trusted to have the type that the API gives it.
"""

import json
import re
from dataclasses import dataclass, field

from modelpact.api.schema import Json
from modelpact.contract.generation.chat import Answer, Chat, ListedModel, StreamEnd, ToolCall, Usage
from modelpact.protocols.server import MalformedReplyError

_MOST_CALLS = 16
_MOST_ERROR_TEXT = 4096
_THINK_OPENS, _THINK_CLOSES = re.compile(r"\s*(<think>|\[THINK\])"), re.compile(r"</think>|\[/THINK\]")


def parse_json(text: bytes | str) -> object:
    """Parse JSON, or return None. A server may cut an answer within a character."""
    try:
        return json.loads(text.decode(errors="replace") if isinstance(text, bytes) else text)
    except (ValueError, RecursionError):
        return None


def error_in(document: object) -> str:
    """Return the words of an error, without the copy of the request that FastAPI adds. Empty if none."""
    body = _mapping(document)
    error = body.get("error") or body.get("detail") or body.get("message")
    if isinstance(error, list):
        problems = map(_mapping, error[:8])
        error = "; ".join(f"{problem.get('loc')}: {problem.get('msg')}" for problem in problems)
    elif isinstance(error, dict):
        about = f" ({error['param']})" if _text(error.get("param")) else ""
        error = f"{_text(error.get('message')) or 'no reason was given'}{about}"
    return _text(error)[:_MOST_ERROR_TEXT]


def error_status(document: object) -> int | None:
    """Return the HTTP status that an error states in its body, as one under the status 200 must."""
    body = _mapping(document)
    code = str((_mapping(body.get("error")) or body).get("code"))
    return int(code) if re.fullmatch(r"[45][0-9][0-9]", code) else None


def is_error(document: object) -> bool:
    """Whether a body or an event under the status 200 is an error."""
    body = _mapping(document)
    return bool(body.get("error")) or body.get("object") == "error"


def read_models(document: object) -> list[ListedModel] | None:
    """Read a list of models. None if the document is not one."""
    body = _mapping(document)
    if not isinstance(body.get("data"), list) and body.get("object") != "list":
        return None
    entries = (entry for entry in map(_mapping, _items(body.get("data"))) if _text(entry.get("id")))
    return [
        ListedModel(
            entry["id"],
            list(map(_text, _items(entry.get("aliases")))),
            # vLLM and SGLang state the first, and llama.cpp the second.
            _count(entry.get("max_model_len")) or _count(_mapping(entry.get("meta")).get("n_ctx")) or None,
            entry,
        )
        for entry in entries
    ]


def read_answer(chat: Chat, document: object) -> Answer:
    """Read an answer that was not streamed. Raises MalformedReplyError."""
    if not isinstance(_first_choice(_mapping(document)).get("message"), dict):
        found = "has no choices[0].message" if isinstance(document, dict) else "is not a JSON object"
        raise MalformedReplyError(f"the reply {found}")
    builder = AnswerBuilder(chat)
    builder.add(document, "message")
    return builder.build()


@dataclass
class AnswerBuilder:
    """Joins the chunks of an answer as clients do. A plain answer is one chunk."""

    chat: Chat
    _text: str = ""
    _reasoning: str = ""
    _calls: dict[int, ToolCall] = field(default_factory=dict)
    _finish_reason: str | None = None
    _usage: Usage = field(default_factory=Usage)
    _model: str = ""

    @property
    def size(self) -> int:
        """The characters that it holds."""
        calls = sum(len(call.name) + len(call.arguments) for call in self._calls.values())
        return len(self._text) + len(self._reasoning) + calls

    def add(self, chunk: object, key: str = "delta") -> None:
        body = _mapping(chunk)
        choice = _first_choice(body)
        message = _mapping(choice.get(key))
        self._text += _content(message.get("content"))
        self._reasoning += _text(message.get("reasoning_content")) or _text(message.get("reasoning"))
        for position, call in enumerate(map(_mapping, _items(message.get("tool_calls")))):
            index = _count(call.get("index")) if key == "delta" else None
            self._add_to_call(position if index is None else index, _mapping(call.get("function")))
        self._finish_reason = _text(choice.get("finish_reason")) or self._finish_reason
        self._model = _text(body.get("model")) or self._model
        if usage := _mapping(body.get("usage")):
            self._usage = _read_usage(usage)

    def build(self, stream: StreamEnd | None = None) -> Answer:
        thoughts, text = _split_reasoning(self._text)
        return Answer(
            self.chat,
            text,
            self._reasoning + thoughts,
            list(self._calls.values()),
            self._finish_reason,
            self._usage,
            self._model,
            stream,
            has_inline_reasoning=text != self._text,
        )

    def _add_to_call(self, index: int, function: Json) -> None:
        if index not in range(_MOST_CALLS):
            return
        earlier, arguments = self._calls.get(index, ToolCall("", "")), function.get("arguments")
        # Some servers give the arguments parsed, and some repeat the name in every chunk.
        more = json.dumps(arguments) if isinstance(arguments, dict) else _text(arguments)
        name = _text(function.get("name"))
        self._calls[index] = ToolCall(
            name if name == earlier.name else earlier.name + name, earlier.arguments + more
        )


def _read_usage(usage: Json) -> Usage:
    details = _mapping(usage.get("completion_tokens_details")) or usage
    return Usage(
        prompt=_count(usage.get("prompt_tokens")),
        completion=_count(usage.get("completion_tokens")),
        total=_count(usage.get("total_tokens")),
        reasoning=_count(details.get("reasoning_tokens")),
    )


def _split_reasoning(content: str) -> tuple[str, str]:
    """Split content into reasoning and answer. Some templates put the opening tag in the prompt."""
    opened = _THINK_OPENS.match(content)
    start = opened.end() if opened else 0
    if closed := _THINK_CLOSES.search(content):
        return content[start : closed.start()], content[closed.end() :]
    return (content[start:], "") if opened else ("", content)


def _first_choice(body: Json) -> Json:
    return _mapping(next(iter(_items(body.get("choices"))), None))


def _content(content: object) -> str:
    """Read content that is text, null, or a list of parts."""
    return _text(content) or "".join(_text(_mapping(part).get("text")) for part in _items(content))


def _mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _items(value: object) -> list[object]:
    return value if isinstance(value, list) else []


def _text(value: object) -> str:
    return value if isinstance(value, str) else ""


def _count(value: object) -> int | None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return int(value) if abs(value) < 2**53 and value % 1 == 0 else None
