"""Find out how many tokens a server lets one request have. The API has no field for that."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from modelpact.contract.generation.chat import Chat, ListedModel, find_model
from modelpact.protocols import server
from modelpact.protocols.discovery import get_object
from modelpact.protocols.endpoints import ExternalServer
from modelpact.protocols.openai.client import ChatRefusedError, OpenAiClient, connect_openai

_TIMEOUT = 60.0
# Twice the longest context that a resource can declare.
_TOO_MANY_TOKENS = 2**21
_NO_ANSWER = (
    server.UnreachableError,  # A gateway may count the tokens asked for against its rate limit.
    server.RequestRejectedError,
    server.RequestTimeoutError,
    server.ReplyTooLargeError,
    server.MalformedReplyError,
)
# What gateways and hosted services call it in their list of models.
_LISTED_AS = ("context_length", "context_window", "max_context_length")
# As vLLM, SGLang and TGI word it. A limit on the answer alone is another thing.
_IN_REFUSAL = re.compile(
    r"(?:context (?:length|size|window) (?:is only |is |of |\()|max_model_len=(?:max_total_tokens=)?"
    r"|`max_new_tokens` must be <= (?=\d+\. Given: \d+ `inputs`))(\d{1,9})\b"
)


class StatedContext(NamedTuple):
    """A context's length, and where the server says so."""

    tokens: int
    source: str


async def find_context(external: ExternalServer) -> StatedContext | None:
    """Return what the server says of the model's context. Raises UnreachableError."""
    async with connect_openai(external) as client:
        if tokens := _listed(find_model(await client.models() or (), external.model)):
            return StatedContext(tokens, "the server's list of models")
        # This comes before Ollama's own call, which knows only the models that a chat has loaded.
        if tokens := await _in_refusal(client):
            return StatedContext(tokens, "the server's refusal of a longer request")
    root = replace(external, url=re.sub(r"/v1(/chat/completions|/models)?/?$", "", external.url))
    for path, read in (("props", _of_llama_cpp), ("info", _of_tgi), ("api/ps", _of_ollama)):
        with suppress(server.GatewayError):
            if tokens := _first_count(read(await get_object(root, path), external.model)):
                return StatedContext(tokens, f"the server's /{path}")
    return None


def _listed(model: ListedModel | None) -> int | None:
    return _first_count([model.context_length, *map(model.entry.get, _LISTED_AS)]) if model else None


async def _in_refusal(client: OpenAiClient) -> int | None:
    """Ask for an answer that cannot fit. The stop strings keep it short on a server that takes that."""
    with suppress(*_NO_ANSWER):
        # After this, the client no longer takes a refusal that names max_tokens to be about the field itself.
        await client.chat(Chat.asking("Hello", 16), _TIMEOUT)
        try:
            await client.chat(Chat.asking("Hello", _TOO_MANY_TOKENS, stop=[" ", "!", ".", "\n"]), _TIMEOUT)
        except ChatRefusedError as refusal:
            found = _IN_REFUSAL.search(refusal.words)
            return int(found[1]) if found else None
    return None


def _of_llama_cpp(props: Mapping[str, object], _: str) -> list[object]:
    settings = props.get("default_generation_settings")
    return [settings.get("n_ctx")] if isinstance(settings, dict) else []


def _of_tgi(info: Mapping[str, object], _: str) -> list[object]:
    return [info.get("max_total_tokens")]


def _of_ollama(running: Mapping[str, object], name: str) -> list[object]:
    models = running.get("models")
    entries = [entry for entry in models if isinstance(entry, dict)] if isinstance(models, list) else []
    return [
        entry.get("context_length")
        for entry in entries
        if ListedModel(str(entry.get("name"))).is_called(name)
    ]


def _first_count(values: Iterable[object]) -> int | None:
    return next((value for value in values if type(value) is int and value > 0), None)
