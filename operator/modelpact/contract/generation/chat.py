"""A chat, its answer and a server's list of models, in one form for every server."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from modelpact.api.generation import Message, Role
from modelpact.api.schema import Json

# Finish reasons, with the words of TGI and of gateways to other APIs.
_CUT = frozenset({"length", "max_tokens", "max_length", "model_length"})
_COMPLETE = frozenset(
    {"stop", "eos", "eos_token", "end_turn", "stop_sequence", "tool_calls", "function_call", "tool_use"}
)


@dataclass(frozen=True)
class Chat:
    """One request for an answer."""

    messages: Sequence[Message]
    max_tokens: int
    stream: bool = False
    # Further fields of the request's body, such as response_format.
    options: Json = field(default_factory=dict)
    # If false, max_tokens is not sent and only sets the time allowed, and a stream is closed early.
    states_limit: bool = True

    @classmethod
    def asking(cls, text: str, max_tokens: int, **options: object) -> Self:
        """Make a chat of one message from the user. Not every chat template takes a system message."""
        return cls([Message.model_construct(role=Role.USER, content=text)], max_tokens, options=options)

    @property
    def text(self) -> str:
        return "\n".join(message.content for message in self.messages)


@dataclass(frozen=True)
class Usage:
    """The server's counts of tokens. One that it leaves out, or that is no whole number, is None."""

    prompt: int | None = None
    completion: int | None = None
    total: int | None = None
    reasoning: int | None = None


@dataclass(frozen=True)
class ToolCall:
    """A call that the model asks for. `arguments` should be JSON."""

    name: str
    arguments: str


@dataclass(frozen=True)
class StreamEnd:
    """How a streamed answer ended."""

    # Whether `data: [DONE]` came.
    done: bool = False
    # What went wrong, as the end of a sentence that starts with "the stream".
    fault: str = ""
    # Reading stopped, since there was far more than max_tokens allows.
    endless: bool = False


@dataclass(frozen=True)
class Answer:
    """The answer to a chat."""

    chat: Chat
    # What a client shows. It holds no reasoning.
    text: str = ""
    reasoning: str = ""
    tool_calls: Sequence[ToolCall] = ()
    finish_reason: str | None = None
    usage: Usage = Usage()
    # The model that the server says has answered.
    model: str = ""
    # None unless it was streamed.
    stream: StreamEnd | None = None
    # Whether the reasoning came in the content, between tags.
    has_inline_reasoning: bool = False

    @property
    def says_cut(self) -> bool:
        return (self.finish_reason or "").lower() in _CUT

    @property
    def says_complete(self) -> bool:
        return (self.finish_reason or "").lower() in _COMPLETE

    @property
    def has_reasoned(self) -> bool:
        return bool(self.reasoning.strip() or self.usage.reasoning)

    @property
    def whole_text(self) -> str:
        """All that was generated, but for tool calls."""
        return f"{self.reasoning.strip()}\n{self.text.strip()}".strip()

    @property
    def generated(self) -> str:
        """All that was generated."""
        calls = (f"{call.name} {call.arguments}" for call in self.tool_calls)
        return "\n".join([self.reasoning, self.text, *calls])


@dataclass(frozen=True)
class ListedModel:
    """An entry of a server's list of models."""

    name: str
    aliases: Sequence[str] = ()
    # The tokens that one request may have, if the server says.
    context_length: int | None = None
    # The entry as the server gave it.
    entry: Mapping[str, object] = field(default_factory=dict)

    def is_called(self, name: str) -> bool:
        """Whether the name is this model's. Ollama adds the tag `latest` to a name that has none."""
        return name in (self.name, *self.aliases) or f"{name}:latest" == self.name


def find_model(models: Sequence[ListedModel], name: str) -> ListedModel | None:
    """Return the listed model of this name."""
    return next((model for model in models if model.is_called(name)), None)
