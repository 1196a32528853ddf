"""Write a request's body in the form that one server takes, learning that from its refusals. No I/O."""

import re
from dataclasses import dataclass, field

from modelpact.api.schema import Json
from modelpact.contract.generation.chat import Chat

# The fields that a request can do without, and the words that refuse each. max_completion_tokens takes the
# place of max_tokens.
_OPTIONAL = {
    "max_tokens": r"max_completion_tokens|^(?=.*max_tokens).*(support|permit|unknown|unrecogni|deprecat)",
    "temperature": "temperature",
    "stream_options": "stream_options|include_usage",
}


@dataclass
class Dialect:
    """Which of the optional fields a server has refused, and which it has taken."""

    refused: set[str] = field(default_factory=set)
    taken: set[str] = field(default_factory=set)

    def body(self, chat: Chat, model: str) -> Json:
        limit = "max_completion_tokens" if "max_tokens" in self.refused else "max_tokens"
        messages = [message.dump() for message in chat.messages]
        body: Json = {"model": model, "messages": messages, "temperature": 0}
        if chat.states_limit:
            body[limit] = chat.max_tokens
        if chat.stream:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        return {name: value for name, value in body.items() if name not in self.refused} | chat.options

    def note_taken(self, body: Json) -> None:
        self.taken.update(body)

    def adapt(self, body: Json, refusal: str) -> bool:
        """Drop the fields that a refusal blames, and return whether there were any.

        A field that the server has taken before stays: the error for a long prompt names max_tokens too.
        """
        doubtful = [name for name in _OPTIONAL if name in body and name not in self.taken]
        blamed = [name for name in doubtful if re.search(_OPTIONAL[name], refusal, re.IGNORECASE)]
        # A server that knows no stream_options may not say which field it minds.
        blamed = blamed or [name for name in doubtful if name == "stream_options"]
        self.refused.update(blamed)
        return bool(blamed)
