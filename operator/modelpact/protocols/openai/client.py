"""Send chats to a server that speaks OpenAI's API, and read its replies within limits."""

import json
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from email.utils import parsedate_to_datetime
from typing import NoReturn
from urllib.parse import urlsplit

import aiohttp

from modelpact.api.schema import Json
from modelpact.contract.diagnosis import summarize_error
from modelpact.contract.generation.chat import Answer, Chat, ListedModel, StreamEnd
from modelpact.http_body import read_bounded
from modelpact.protocols import server
from modelpact.protocols.endpoints import ExternalServer, check_reachable
from modelpact.protocols.openai import replies
from modelpact.protocols.openai.dialect import Dialect
from modelpact.protocols.openai.events import Event, EventParser
from modelpact.protocols.session import GATEWAY_STATUSES, HttpSession

# Of any plain reply, of one event, and of a stream's text. Parsed, JSON may take 25 times as much.
MAX_TEXT = 256 * 1024
MAX_RETRY_AFTER = 24 * 3600.0
_LISTING_TIMEOUT = 20.0
# A stream counts as endless beyond this many bytes for each token asked for, and this many more.
_BYTES_PER_TOKEN, _SPARE_BYTES = 4096, 256 * 1024
# The characters that are read of a stream whose request has no max_tokens.
_START_OF_STREAM = 512
# A server may close a connection after a stream. A POST that meets the closed one is not sent again.
_HEADERS = {"Content-Type": "application/json", "Connection": "close"}
# The server's own words are left out: they often hold a time, and status must not change at each try.
_BUSY = {
    429: "the server limits the rate of requests (HTTP 429), so it was not checked",
    503: "the server is loading or overloaded (HTTP 503), so it was not checked",
}
_ROUTE = re.compile(r"/(chat/completions|(?<=/v1/)models)$")


class ChatRefusedError(server.RequestRejectedError):
    """The server answered with an error. `words` are its own, on one line."""

    def __init__(self, status: int, words: str) -> None:
        super().__init__(f"HTTP {status}: {words}")
        self.status, self.words = status, words


@asynccontextmanager
async def connect_openai(external: ExternalServer) -> AsyncIterator["OpenAiClient"]:
    """Connect to the server. Raises BadAddressError and UnreachableError."""
    await check_reachable(external)
    session = HttpSession(_ROUTE.sub("", external.url.rstrip("/")), external.access)
    try:
        yield OpenAiClient(session, external.model)
    finally:
        await session.close()


class OpenAiClient:
    """One model on one server.

    Its calls raise UnreachableError, of which BusyError is one, and ReplyTooLargeError.
    """

    def __init__(self, session: HttpSession, model: str) -> None:
        self._session = session
        self.model = model
        self.dialect = Dialect()
        self.redact = session.access.redact
        # Where the API may be under the address, until an answer shows which. KServe has it under openai/.
        is_versioned = re.search(r"/v\d\w*(/|$)", urlsplit(session.url).path)
        self._roots = ["", "v1/"] if is_versioned else ["v1/", "openai/v1/", ""]

    async def models(self) -> list[ListedModel] | None:
        """List the server's models. None if it has no list, or one that is too long to read."""
        for root in self._roots:
            with suppress(server.ReplyTooLargeError, server.RequestTimeoutError):
                async with self._session.open(f"{root}models", _LISTING_TIMEOUT, None, _HEADERS) as response:
                    reply = await read_bounded(response, MAX_TEXT, server.ReplyTooLargeError())
                document = replies.parse_json(reply)
                if response.status in _BUSY:
                    self._fail(response, document)
                if response.status == 200 and (models := replies.read_models(document)) is not None:
                    self._roots = [root]
                    return models
        return None

    async def chat(self, chat: Chat, timeout: float, model: str | None = None) -> Answer:
        """Get an answer, from another model if one is named. A stream's faults are in `Answer.stream`.

        Raises ChatRefusedError, RequestTimeoutError and MalformedReplyError too.
        """
        while True:
            body = self.dialect.body(chat, model or self.model)
            try:
                answer = await self._post_to_any_root(chat, body, timeout)
            except ChatRefusedError as error:
                # Each turn drops one of a few fields, so this ends.
                if error.status in (400, 422) and self.dialect.adapt(body, error.words):
                    continue
                raise
            self.dialect.note_taken(body)
            return answer

    async def _post_to_any_root(self, chat: Chat, body: Json, timeout: float) -> Answer:
        refusals = []
        for root in self._roots:
            try:
                answer = await self._post(f"{root}chat/completions", chat, body, timeout)
            except ChatRefusedError as error:
                if error.status not in (404, 405) or "model" in error.words.lower():
                    raise
                refusals.append(error)
            else:
                self._roots = [root]
                return answer
        raise refusals[0]

    async def _post(self, path: str, chat: Chat, body: Json, timeout: float) -> Answer:
        async with self._session.open(path, timeout, json.dumps(body).encode(), _HEADERS) as response:
            if chat.stream and response.status == 200 and response.content_type != "application/json":
                return await self._read_stream(chat, response)
            reply = await read_bounded(response, MAX_TEXT, server.ReplyTooLargeError())
        document = replies.parse_json(reply)
        if response.status != 200 or replies.is_error(document):
            is_plain = document is None and response.content_type == "text/plain"
            self._fail(response, {"error": reply.decode(errors="replace")} if is_plain else document)
        answer = replies.read_answer(chat, document)
        return replace(answer, stream=StreamEnd(fault="came as one JSON body")) if chat.stream else answer

    async def _read_stream(self, chat: Chat, response: aiohttp.ClientResponse) -> Answer:
        builder, parser = replies.AnswerBuilder(chat), EventParser(MAX_TEXT)
        room = _SPARE_BYTES + _BYTES_PER_TOKEN * chat.max_tokens
        try:
            async for received in response.content.iter_any():
                for event in parser.feed(received):
                    if end := self._take_event(event, builder, response):
                        return builder.build(end)
                if (room := room - len(received)) < 0:
                    return builder.build(StreamEnd(endless=True))
        except aiohttp.ClientError:
            return builder.build(StreamEnd(fault="broke off, as its connection was closed"))
        except server.ReplyTooLargeError:
            return builder.build(StreamEnd(endless=True))
        # The last event may lack its empty line.
        ends = (self._take_event(event, builder, response) for event in parser.feed(b"\n\n"))
        return builder.build(next(filter(None, ends), StreamEnd()))

    def _take_event(
        self, event: Event, builder: replies.AnswerBuilder, response: aiohttp.ClientResponse
    ) -> StreamEnd | None:
        """Add an event to the answer. Return how the stream ends, if it does so here."""
        if event.data == "[DONE]":
            return StreamEnd(done=True)
        chunk = replies.parse_json(event.data)
        if event.is_error or replies.is_error(chunk):
            try:
                self._fail(response, chunk or {"error": event.data})
            except ChatRefusedError as error:
                return StreamEnd(fault=f"ended in an error, under the status 200: {error.words}")
        if not isinstance(chunk, dict):
            return StreamEnd(fault="has an event that is not a JSON object")
        builder.add(chunk)
        return StreamEnd(endless=True) if builder.size > _most_characters(builder.chat) else None

    def _fail(self, response: aiohttp.ClientResponse, document: object) -> NoReturn:
        """Raise the error that a reply stands for."""
        status = (replies.error_status(document) or 200) if response.status == 200 else response.status
        if status in _BUSY:
            wait = _seconds_until(response.headers.get("Retry-After", ""))
            raise server.BusyError(_BUSY[status], limits_rate=status == 429, retry_after=wait)
        words = summarize_error(self.redact(replies.error_in(document) or response.reason or ""))
        words = "".join(filter(str.isprintable, words))
        if 300 <= status < 400:
            words += ", and redirects are not followed"
        if 300 <= status < 400 or status in GATEWAY_STATUSES:
            raise server.UnreachableError(f"the request did not reach the model: HTTP {status}: {words}")
        raise ChatRefusedError(status, words)


def _most_characters(chat: Chat) -> int:
    """Return how much of a stream's text is read. No tokenizer averages 64 characters a token."""
    return min(1024 + 64 * chat.max_tokens, MAX_TEXT) if chat.states_limit else _START_OF_STREAM


def _seconds_until(retry_after: str) -> float | None:
    """Read a Retry-After header, which is a number of seconds or a date."""
    try:
        is_number = re.fullmatch(r"[0-9.]+", retry_after)
        wait = (
            float(retry_after) if is_number else parsedate_to_datetime(retry_after).timestamp() - time.time()
        )
    except (ValueError, OverflowError):
        return None
    return min(max(wait, 0), MAX_RETRY_AFTER)
