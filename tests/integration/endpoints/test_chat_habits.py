"""Healthy LLM servers raise no false alarm, however they differ, and are not loaded more than is stated."""

from itertools import pairwise

import pytest

from tests.command import modelpact
from tests.servers.chat import faults, habits
from tests.servers.chat.server import Sometimes, chat_server

CONCURRENCY = 4
CAPITAL = {"name": "capital", "messages": [{"role": "user", "content": "What is the capital of Japan?"}]}
WITH_PROMPT = {"prompts": [CAPITAL | {"contains": "Tokyo"}]}
HEALTHY = [
    (),
    (habits.Vllm,),
    (habits.Sglang,),
    (habits.Tgi,),
    (habits.LlamaCpp,),
    (habits.HostedReasoner,),
    (habits.ProxiedStream,),
    (habits.SeveralTokensAChunk,),
    (habits.RunningUsage,),
    (habits.TrimsPlainAnswers,),
    (habits.Reasons, habits.Vllm),
    (habits.Reasons, habits.Sglang),
    (habits.ReasonsInTheText,),
    (habits.Chatty,),
    (habits.SmallTokens,),
    (habits.LongTemplate,),
    (habits.Slow,),
]


def names(traits):
    return "+".join(trait.__name__ for trait in traits) or "plain"


@pytest.mark.parametrize("traits", HEALTHY, ids=names)
def test_a_healthy_server_passes_every_check(verify_chats, traits):
    with chat_server(*traits) as server:
        found = verify_chats(server, generation=WITH_PROMPT)

    assert (found.exit, found.codes) == (0, [])
    assert set(found.results.values()) == {"Passed"}


@pytest.mark.parametrize(
    "traits",
    [
        (habits.DriftsInBatches,),
        (habits.DriftsUnderOthersLoad,),
        (habits.DriftsUnderOthersLoad, habits.Reasons),
        (habits.Stubborn,),
        (habits.AnswersInChinese,),
        (habits.ReasonsAtLength,),
    ],
    ids=names,
)
def test_a_model_that_leaves_some_checks_open_is_not_at_fault(verify_chats, traits):
    with chat_server(*traits, context=8192) as server:
        found = verify_chats(server)

    assert (found.exit, found.codes) == (0, [])


@pytest.mark.parametrize("declared", [256, 1000, 1900, None])
def test_a_context_longer_than_declared_is_no_fault(verify_chats, declared):
    with chat_server(habits.Vllm, context=2048) as server:
        found = verify_chats(server, generation={"contextLength": declared})

    assert (found.exit, found.codes) == (0, [])
    assert found.results["Context"] == ("Passed" if declared else "Skipped")


def test_init_gives_the_words_with_which_a_missing_key_is_refused():
    with chat_server(key="sesame") as server:
        said = modelpact("init", "--endpoint", server.url).stderr

    assert "cannot ask the server: Incorrect API key" in " ".join(said.split())


def test_a_key_and_a_path_prefix_are_used_and_a_wrong_key_is_no_fault(verify_chats):
    with chat_server(key="sesame", prefix="/team/llm") as server:
        right = verify_chats(server, "--header", "Authorization: Bearer sesame")
        wrong = verify_chats(server, "--header", "Authorization: Bearer barley")

    assert (right.exit, wrong.exit, wrong.codes, "barley" in wrong.text) == (0, 3, [], False)


@pytest.mark.parametrize(("busy", "first"), [(habits.RateLimitedForAnHour, 0), (habits.Loading, 1)])
def test_a_busy_server_is_left_alone_and_unjudged_whichever_request_it_refuses(verify_chats, busy, first):
    with chat_server(habits.Vllm) as server:
        verify_chats(server, generation=WITH_PROMPT)
    bodies = [None, *(exchange.body for exchange in server.exchanges)]
    # A request that only repeats the one before it is refused in the same place.
    places = [number for number, (last, this) in enumerate(pairwise(bodies), 1) if this != last]
    for refused in places[first::2]:
        with chat_server(Sometimes(busy, refused.__le__), habits.Vllm) as server:
            found = verify_chats(server, generation=WITH_PROMPT)

        assert (found.exit, found.codes) == (3, []), refused
        assert len(server.exchanges) < refused + CONCURRENCY


def test_a_rate_limit_within_a_stream_is_no_fault(verify_chats):
    with chat_server(habits.OverloadedInStream) as server:
        found = verify_chats(server)

    assert (found.exit, found.codes) == (3, [])


@pytest.mark.parametrize(
    ("suite", "chats", "at_once", "long_prompts", "max_tokens"),
    [("Light", 17, 1, 0, 1300), ("Full", 50, CONCURRENCY, 2, 3900)],
)
def test_the_load_is_what_the_manual_states(verify_chats, suite, chats, at_once, long_prompts, max_tokens):
    with chat_server(habits.Slow, habits.Vllm, context=8192) as server:
        assert verify_chats(server, suite=suite).exit == 0

    long = [chat.prompt_tokens for chat in server.chats if chat.prompt_tokens > 256]
    assert (len(server.chats), len(long)) == (chats, long_prompts)
    assert sum(long) <= 2.15 * server.context
    assert sum(chat.max_tokens or 0 for chat in server.chats) <= max_tokens
    assert server.most_at_once <= at_once


def test_many_faults_at_once_cost_no_more_than_a_runs_limit(verify_chats):
    costly = (faults.RunsOnInProse, faults.StreamLosesSpaces, faults.IgnoresFormats, faults.IgnoresTools)
    with chat_server(*costly, habits.DriftsUnderOthersLoad, habits.Reasons, context=8192) as server:
        assert verify_chats(server, generation={"maxTokens": 1024}).exit == 1

    assert len(server.chats) <= 160
    # The limit stops further chats, so the last one may go beyond it.
    assert server.completion_tokens <= 17 * 1024


def test_the_option_gives_the_protocol_to_a_resource_that_names_none(verify):
    with chat_server() as server:
        found = verify(
            server.url, "--protocol", "OpenAI", endpoint={"model": server.models[0]}, contract=None
        )

        assert (found.exit, server.most_at_once > 0) == (0, True)
