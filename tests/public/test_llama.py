"""A real llama.cpp passes under other callers' load, and fails in each way that it can be made to."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

import pytest
import yaml

from tests.command import errors, report
from tests.generated import ROOT
from tests.scenarios.cluster import fetch
from tests.servers.llama import MODEL, llama_server

EXAMPLE = yaml.safe_load((ROOT / "examples/llm/resource.yaml").read_text())
# The server tries a template as it starts, with a chat of its own.
REFUSING_TEMPLATE = (
    "{% for message in messages %}{% if '?' in message.content and 'Answer' in message.content %}"
    "{{ raise_exception('roles must alternate') }}{% endif %}{{ message.content }}{% endfor %}"
)


def verify(server, suite="Light", **generation):
    spec = EXAMPLE["spec"] | {"generation": generation or EXAMPLE["spec"]["generation"], "suite": suite}
    return report("verify", "-", "--endpoint", server.url, input=yaml.safe_dump(EXAMPLE | {"spec": spec}))[1]


@contextmanager
def other_callers(server, callers):
    done = threading.Event()

    def call(caller):
        for turn in count(1):
            messages = [{"role": "user", "content": f"Tell me about the number {caller}{turn}."}]
            fetch(
                f"{server.url}/v1/chat/completions", {"model": MODEL, "messages": messages, "max_tokens": 24}
            )
            if done.is_set():
                return turn

    with ThreadPoolExecutor(callers) as pool:
        turns = pool.map(call, range(callers))
        try:
            yield
        finally:
            done.set()
    assert min(turns) > 1


def test_it_passes_while_others_share_its_batches(tmp_path):
    with llama_server(tmp_path, context=2048, slots=4) as server, other_callers(server, 2):
        found = verify(server, "Full")

    assert (found["verdict"], errors(found)) == ("Pass", [])


@pytest.mark.parametrize(
    ("generation", "code"),
    [
        ({"contextLength": 1024}, "ContextTooShort"),
        ({"features": ["JsonObject"]}, "FormatNotEnforced"),
        ({"features": ["Tools"]}, "ToolCallMissing"),
    ],
    ids=["the context of both slots", "JsonObject", "Tools"],
)
def test_a_promise_that_it_does_not_keep_is_named(tmp_path, generation, code):
    with llama_server(tmp_path, context=1024, slots=2) as server:
        assert set(errors(verify(server, **generation))) == {code}


def test_a_wrong_eos_id_is_no_fault_where_it_knows_the_end_of_a_turn_by_name(tmp_path):
    with llama_server(tmp_path, damage="wrong-eos") as server:
        assert verify(server, maxTokens=160)["verdict"] == "Pass"


@pytest.mark.parametrize(
    ("flags", "damage", "code"),
    [
        (["--ignore-eos"], None, "GenerationNeverStops"),
        ([], "wrong-eos-own-name", "GenerationNeverStops"),
        (["--chat-template", REFUSING_TEMPLATE], None, "InferenceFailed"),
        (["--no-jinja", "--chat-template", "llama2"], None, "DegenerateText"),
        (["--special"], None, "DegenerateText"),
        ([], "swapped-halves", "DegenerateText"),
        # It answers 500 to a chat whose answer is not UTF-8.
        ([], "two-bit", "InferenceFailed"),
    ],
    ids=[
        "no end",
        "wrong EOS id",
        "failing template",
        "another model's template",
        "special tokens",
        "swapped",
        "two-bit",
    ],
)
def test_a_wrong_setting_or_damaged_weights_are_named(tmp_path, flags, damage, code):
    with llama_server(tmp_path, *flags, damage=damage) as server:
        assert set(errors(verify(server, maxTokens=160))) == {code}
