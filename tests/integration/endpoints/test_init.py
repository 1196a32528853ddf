"""`init --endpoint` on test servers. test_v2.py has it on Triton and MLServer."""

import ssl

import pytest

from tests.servers import web
from tests.servers.certificates import authority
from tests.servers.chat import faults, habits
from tests.servers.chat.exchange import Exchange, RefusalError
from tests.servers.chat.server import Sometimes, chat_server
from tests.servers.processes import free_port

FEATURES = ["Streaming", "JsonObject", "JsonSchema", "Tools"]
KEY = ("--header", "Authorization: Bearer sesame")


class Gateway(Exchange):
    """Has a list of models of its own, and passes on only chats."""

    def routes(self):
        return {"/v1/models": self.models, "/v1/chat/completions": self.chat}

    def listed(self, name):
        return Exchange.listed(self, name)


class ListsContextLength(Exchange):
    def listed(self, name):
        return super().listed(name) | {"context_length": self.server.context}


class LimitsOnlyAnswers(Exchange):
    def too_long(self):
        return RefusalError(400, "max_tokens is too large. This model supports at most 512 completion tokens")


class OlderLlamaCpp(habits.LlamaCpp):
    def listed(self, name):
        return Exchange.listed(self, name) | {"meta": {"n_ctx_train": 131072}}

    def routes(self):
        props = {"default_generation_settings": {"n_ctx": self.server.context}}
        return super().routes() | {"/props": lambda: web.json(props)}


@pytest.mark.parametrize(
    ("traits", "context"),
    [
        ((habits.Vllm,), 1536),
        ((habits.LlamaCpp,), 1536),
        ((OlderLlamaCpp,), 1536),
        ((ListsContextLength,), 1536),
        ((Gateway, habits.Vllm), 1536),
        ((Gateway, habits.Sglang), 1536),
        ((Gateway, habits.Tgi), 1536),
        ((habits.Reasons, habits.Sglang), 1536),
        ((Gateway, habits.LlamaCpp), None),
        ((LimitsOnlyAnswers,), None),
        ((), None),
    ],
)
def test_a_healthy_server_gets_every_feature_and_the_context_that_it_states(init, traits, context):
    with chat_server(*traits, models=("acme/Chat-7B",), context=1536) as server:
        made = init(server.url)

        assert (server.most_at_once, max(chat.prompt_tokens for chat in server.chats) < 256) == (1, True)
        assert made.resource["metadata"] == {"name": "chat-7b"}
        assert made.spec["endpoint"] == {"url": server.url, "protocol": "OpenAI", "model": "acme/Chat-7B"}
        assert made.spec["generation"].get("contextLength") == context
        assert made.spec["generation"]["features"] == FEATURES
        assert ("contextLength is left out" in made.comments) == (context is None)
        assert made.stderr == "Probing\n"
        made.assert_passes()


@pytest.mark.parametrize(
    ("trait", "left_out", "why"),
    [
        (faults.IgnoresJsonObject, ["JsonObject"], "must be a JSON object"),
        (faults.FencesJson, ["JsonObject", "JsonSchema"], "```json"),
        (faults.RefusesSchemas, ["JsonSchema"], "HTTP 422"),
        (faults.NoToolParser, ["Tools"], "--tool-call-parser"),
        (faults.StreamLosesSpaces, ["Streaming"], "loses text"),
    ],
)
def test_a_feature_that_is_not_enforced_is_left_out_with_the_reason(init, trait, left_out, why):
    with chat_server(trait) as server:
        made = init(server.url)

        assert made.spec["generation"]["features"] == [name for name in FEATURES if name not in left_out]
        assert all(f"{name} is left out, since it does not work" in made.comments for name in left_out)
        assert why in made.comments
        made.assert_passes()


def test_a_fault_that_no_field_avoids_is_told_and_the_resource_is_printed(init):
    with chat_server(faults.AlwaysSaysStop, habits.Ollama, models=("chat:latest",)) as server:
        made = init(f"{server.url}/v1")

    assert (made.exit, made.resource["metadata"]["name"]) == (0, "chat")
    assert made.spec["generation"]["contextLength"] == server.context
    assert "fails the check FinishReason" in made.comments
    assert "warning: The server fails the check FinishReason" in made.stderr


@pytest.mark.parametrize(("stated", "written"), [(128, None), (10**7, 2**20)])
def test_a_context_beyond_the_fields_bounds_is_explained(init, stated, written):
    with chat_server(habits.LlamaCpp, context=stated) as server:
        made = init(server.url)

    assert (made.spec["generation"].get("contextLength"), str(stated) in made.comments) == (written, True)


def test_of_several_models_one_must_be_named(init):
    with chat_server(models=("small", "large")) as server:
        unnamed = init(server.url)
        assert server.chats == []
        named = init(server.url, "--model-name", "large", "--name", "chat")
        wrong = init(server.url, "--model-name", "lagre")

    assert (unnamed.exit, unnamed.stdout) == (2, "")
    assert "--model-name\n  large\n  small" in unnamed.stderr
    assert (named.resource["metadata"]["name"], named.spec["endpoint"]["model"]) == ("chat", "large")
    assert (wrong.exit, wrong.stdout, "ModelNotFound" in wrong.stderr) == (1, "", True)


@pytest.mark.parametrize(
    ("prefix", "path"), [("", "/v1/"), ("", "/v1/chat/completions"), ("/team/llm", ""), ("/team/llm", "/v1")]
)
def test_the_address_may_be_written_as_any_client_takes_it(init, prefix, path):
    with chat_server(habits.Vllm, prefix=prefix) as server:
        init(server.url + path).assert_passes()


def test_a_server_with_no_list_needs_the_protocol_and_the_model(init):
    with chat_server(habits.OldTgi) as server:
        unknown, unnamed = init(server.url), init(server.url, "--protocol", "openai")
        made = init(server.url, "--protocol", "openai", "--model-name", "tgi")

    assert (unknown.exit, "--protocol" in unknown.stderr) == (2, True)
    assert (unnamed.exit, "--model-name" in unnamed.stderr) == (2, True)
    assert made.spec["generation"]["contextLength"] == server.context


@pytest.mark.parametrize(
    ("trait", "status", "words"),
    [
        (faults.NoChatTemplate, 1, "--chat-template"),
        (habits.Loading, 3, "HTTP 503"),
        (Sometimes(habits.RateLimitedForAnHour, lambda number: number > 12), 3, "429"),
    ],
)
def test_nothing_is_printed_for_a_server_that_answers_no_chat_or_is_busy(init, trait, status, words):
    with chat_server(trait, habits.Vllm) as server:
        made = init(server.url)

    assert (made.exit, made.stdout, words in made.stderr) == (status, "", True), made.stderr


def test_a_key_is_asked_for_and_never_printed(init):
    with chat_server(key="sesame") as server:
        without, wrong = init(server.url), init(server.url, "--header", "Authorization: Bearer barley")
        made = init(server.url, *KEY)
        made.assert_passes(*KEY)

    assert (without.exit, "--header" in without.stderr) == (3, True)
    assert (wrong.exit, "barley" in wrong.stderr) == (3, False)
    assert "sesame" not in made.stdout + made.stderr
    assert "secretRef" in made.comments


def test_under_tls_the_authority_is_written_and_the_secrets_are_named(init, tmp_path):
    issued = authority(tmp_path)
    issued.context.verify_mode = ssl.CERT_REQUIRED
    issued.context.load_verify_locations(cadata=issued.pem)
    # People keep a key in one file with certificates.
    for name, text in (("ca", issued.pem + issued.key), ("cert", issued.certificate), ("key", issued.key)):
        (tmp_path / name).write_text(text)
    identity = ("--cert-file", tmp_path / "cert", "--key-file", tmp_path / "key", *KEY)
    with chat_server(key="sesame", tls=issued.context) as server:
        made = init(server.url, "--ca-file", tmp_path / "ca", *identity)
        made.assert_passes(*identity)

    assert made.spec["endpoint"]["secretRef"] == {"name": "assistant-headers"}
    assert made.spec["endpoint"]["tls"] == {
        "caBundle": issued.pem.strip(),
        "secretRef": {"name": "assistant-client"},
    }
    assert not any(secret in made.stdout for secret in ("sesame", "PRIVATE"))


def test_a_servers_text_stays_text(init):
    name = 'yes: [a] # "b" \u2028suspend: true'

    class Refuses(Exchange):
        def check_options(self):
            if self.tools:
                raise RefusalError(400, "no\r  suspend: true\x85  suspend: true\x1b[2J")

    with chat_server(Refuses, models=(name,)) as server:
        made = init(server.url)
        made.assert_passes()

    assert (made.spec["endpoint"]["model"], [*made.spec]) == (name, ["endpoint", "generation"])
    assert made.stdout.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("address", "options", "status", "words"),
    [
        ("http://127.0.0.1:{}", (), 3, "cannot be reached"),
        ("127.0.0.1:{}", (), 2, "http://"),
        ("http://me:sesame@127.0.0.1:{}", (), 2, "--header"),
        ("http://127.0.0.1:{}/v1?key=sesame", (), 2, "--header"),
        ("grpc://127.0.0.1:{}", ("--protocol", "OpenAI"), 2, "starts with http://"),
        ("http://127.0.0.1:{}", ("model.onnx",), 2, "leave out SOURCE"),
        ("http://127.0.0.1:{}", ("--protocol", "PaddleServing", "--model-name", "a"), 2, "--input"),
    ],
)
def test_options_that_cannot_work_are_explained(init, address, options, status, words):
    made = init(address.format(free_port()), *options)

    assert (made.exit, words in made.stderr, "sesame" in made.stderr) == (status, True, False), made.stderr


@pytest.mark.parametrize("inputs", [[], 2 * [{"name": "twice", "datatype": "FP32", "shape": [-1]}]])
def test_tensors_that_a_v2_server_does_not_state_are_asked_for(init, inputs):
    outputs = [{"name": "scores", "datatype": "FP32", "shape": [-1]}]
    pages = {
        "/v2": {"name": "kserve"},
        "/v2/models": {"models": ["iris"]},
        "/v2/models/iris": {"name": "iris", "inputs": inputs, "outputs": outputs},
    }
    with web.web_server(
        lambda request: web.json(pages[request.path]) if request.path in pages else web.Reply(404)
    ) as server:
        bare = init(server.url)
        made = init(server.url, "--input", "x:FP32:batch,4", "--output", "y:INT64:batch")

    assert (bare.exit, "--input" in bare.stderr) == (2, True)
    assert made.spec["endpoint"] == {"url": server.url, "protocol": "V2Http", "model": "iris"}
    assert made.spec["contract"]["outputs"] == [{"name": "y", "dtype": "INT64", "shape": ["batch"]}]
