"""The client, on replies that the chat server of the other tests does not give."""

import itertools
import json
import time
from email.utils import formatdate

import pytest

from modelpact.api.endpoint import Protocol
from modelpact.contract.generation.chat import Chat, ToolCall, Usage
from modelpact.protocols import server
from modelpact.protocols.endpoints import ExternalServer
from modelpact.protocols.openai import replies
from modelpact.protocols.openai.client import ChatRefusedError, connect_openai
from modelpact.protocols.openai.dialect import Dialect
from modelpact.protocols.openai.events import Event, EventParser
from tests.servers import web
from tests.servers.chat.server import chat_server

PLAIN = Chat.asking("Say hello.", 16)
STREAMED = Chat(PLAIN.messages, 16, stream=True)
WORD = b'data: {"choices": [{"delta": {"content": "word "}}]}\n\n'


async def send(url, chat=PLAIN, key="sesame"):
    access = server.Access({"Authorization": f"Bearer {key}"})
    async with connect_openai(ExternalServer(url, Protocol.OPENAI, "assistant", access=access)) as client:
        return await client.chat(chat, timeout=60)


async def answered_with(reply, chat=PLAIN):
    with web.web_server(lambda _: reply) as site:
        return await send(site.url, chat)


def test_events_are_the_same_wherever_the_bytes_are_split():
    sent = "\ufeff: ping\r\n\r\ndata: 你\r\ndata:好\r\n\r\n".encode()
    sent += b"event: error\rdata: no\r\rid: 1\n\nerror: old\n\n"
    for at in range(len(sent)):
        parser = EventParser(1024)
        events = [*parser.feed(sent[:at]), *parser.feed(sent[at:])]
        assert events == [Event("你\n好"), Event("no", is_error=True), Event("old", is_error=True)]


@pytest.mark.parametrize(
    ("content", "reasoning", "text"),
    [
        ("<think>a</think>b", "a", "b"),
        ("a</think>b", "a", "b"),
        ("\n<think>a", "a", ""),
        ("b <think>", "", "b <think>"),
        ([{"type": "text", "text": "b"}], "", "b"),
        (None, "", ""),
    ],
)
def test_reasoning_is_kept_apart_from_the_text(content, reasoning, text):
    answer = replies.read_answer(PLAIN, {"choices": [{"message": {"content": content}}]})
    assert (answer.reasoning, answer.text) == (reasoning, text)


@pytest.mark.parametrize("odd", [None, True, 1.5, float("nan"), "x", [None], {"a": 1}, [[]]])
def test_a_field_of_the_wrong_type_counts_as_absent(odd):
    call = {"index": odd, "function": {"name": "f", "arguments": "{}"}}
    message = {"content": "a", "reasoning": odd, "tool_calls": [call]}
    usage = {"prompt_tokens": odd, "completion_tokens_details": odd}
    builder = replies.AnswerBuilder(STREAMED)
    for chunk in (odd, {"choices": odd, "usage": odd}, {"choices": [{"delta": message}], "usage": usage}):
        builder.add(chunk)

    answer = builder.build()

    assert (answer.text, answer.tool_calls, answer.usage) == ("a", [ToolCall("f", "{}")], Usage())
    assert replies.read_models({"object": "list", "data": odd}) == []


def test_a_field_is_dropped_for_a_refusal_of_it_and_not_of_its_value():
    dialect = Dialect()
    body = dialect.body(PLAIN, "model")
    assert not dialect.adapt(body, "max_tokens is too large")
    assert dialect.adapt(body, "['body', 'max_tokens']: Extra inputs are not permitted")
    assert dialect.body(PLAIN, "model")["max_completion_tokens"] == 16

    dialect.note_taken(dialect.body(PLAIN, "model"))
    assert not dialect.adapt(dialect.body(PLAIN, "model"), "the temperature of the GPU is too high")


@pytest.mark.parametrize(
    ("prefix", "path"),
    [
        ("", ""),
        ("", "/v1/"),
        ("", "/v1/chat/completions"),
        ("/team/llm", ""),
        ("/v2/llm", ""),
        ("/openai", None),
    ],
)
async def test_the_api_is_found_under_any_form_of_its_address(prefix, path):
    with chat_server(prefix=prefix) as site:
        url = site.url.removesuffix(prefix) if path is None else site.url + path
        assert (await send(url)).text.startswith("Hello")


@pytest.mark.parametrize(
    ("header", "least", "most"),
    [
        ("120", 120, 120),
        (formatdate(time.time() + 36_000, usegmt=True), 1, 36_000),
        ("9" * 99, 86_400, 86_400),
    ],
    ids=["seconds", "date", "huge"],
)
async def test_a_rate_limit_says_how_long_to_wait(header, least, most):
    with pytest.raises(server.BusyError) as raised:
        await answered_with(web.Reply(429, headers={"Retry-After": header}))
    assert least <= raised.value.retry_after <= most


async def test_an_error_is_one_line_without_our_credentials():
    with pytest.raises(ChatRefusedError) as raised:
        await answered_with(web.json({"error": {"message": "bad key sesame\x1b[2J\nand more"}}, 400))
    assert raised.value.words == "bad key [redacted][2J"


@pytest.mark.parametrize("reply", [web.redirect("/elsewhere"), web.Reply(401), web.Reply(502)])
async def test_a_gateways_answer_says_nothing_of_the_model(reply):
    with pytest.raises(server.UnreachableError, match="did not reach the model"):
        await answered_with(reply)


@pytest.mark.parametrize("piece", [WORD, b": ping\n\n" * 512, b"data: " + b"a" * 4096])
async def test_an_endless_stream_is_not_read_for_ever(piece):
    answer = await answered_with(web.Reply(body=itertools.repeat(piece)), STREAMED)
    assert answer.stream.endless


async def test_a_huge_reply_is_not_read():
    with pytest.raises(server.ReplyTooLargeError):
        await answered_with(web.Reply(body=itertools.repeat(b" " * 4096)))


async def test_a_stream_ends_at_its_marker_though_the_connection_stays_open():
    answer = await answered_with(web.Reply(body=[WORD, b"data: [DONE]\n\n"], stall=True), STREAMED)
    assert (answer.text, answer.stream.done) == ("word ", True)


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (web.Reply(body=WORD * 2, cut=len(WORD)), "broke off"),
        (web.Reply(body=WORD + b"data: {\n\n"), "not a JSON object"),
        (web.Reply(body=WORD + f"data: {json.dumps({'error': 'dead'})}".encode()), "200: dead"),
    ],
)
async def test_a_stream_that_fails_says_how(reply, words):
    assert words in (await answered_with(reply, STREAMED)).stream.fault
