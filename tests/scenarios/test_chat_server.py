import pytest

from tests.scenarios.cluster import eventually
from tests.scenarios.outsiders import allowing, contract, holds
from tests.scenarios.tenant import codes, condition
from tests.servers.chat import faults, habits
from tests.servers.chat.server import chat_server

MODEL = "acme/chat:7b"
GENERATION = {
    "contextLength": 2048,
    "features": ["Streaming", "JsonObject", "JsonSchema", "Tools"],
    "prompts": [
        {
            "name": "capital",
            "messages": [{"role": "user", "content": "What is the capital of Japan?"}],
            "contains": "Tokyo",
        }
    ],
}


@pytest.mark.alone
def test_an_llm_server_is_watched_lightly_and_a_rate_limit_is_no_fault(team):
    with chat_server(habits.Vllm, models=(MODEL,)) as server, allowing(team, server.url):
        endpoint = {"url": server.url, "protocol": "OpenAI", "model": MODEL}
        spec = {"generation": GENERATION, "verification": {"interval": "1s"}}
        contract(team, "chat", endpoint, contract=None, **spec)
        ready = holds(team, "chat", "Ready")
        assert {check["result"] for check in ready["status"]["checks"]} == {"Passed"}
        since_full_suite = len(server.chats)

        server.traits = [habits.RateLimited]
        limited = holds(team, "chat", "ContractSatisfied", "Unknown", "Unreachable")
        assert (codes(limited), "429" in condition(limited, "ContractSatisfied")["message"]) == ([], True)
        eventually(lambda: sum(isinstance(exchange, habits.RateLimited) for exchange in server.exchanges) > 2)

        server.traits = [habits.Vllm]
        holds(team, "chat", "ContractSatisfied")
        assert max(chat.prompt_tokens for chat in server.chats[since_full_suite:]) < 256

        server.traits = [faults.IgnoresTools, habits.Vllm]
        assert codes(holds(team, "chat", "Stalled", reason="ToolCallMissing")) == ["ToolCallMissing"]

        server.traits = [habits.Vllm]
        assert codes(holds(team, "chat", "Ready")) == []
