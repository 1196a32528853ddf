"""A real llama.cpp. tests/public/test_llama.py has it under load, and broken."""

import yaml

from tests.command import errors, report
from tests.generated import ROOT
from tests.servers.llama import llama_server

EXAMPLE = ROOT / "examples/llm/resource.yaml"


def test_init_finds_what_llama_cpp_enforces_and_the_example_passes(init, tmp_path):
    promised = yaml.safe_load(EXAMPLE.read_text())["spec"]["generation"]
    with llama_server(tmp_path) as server:
        made = init(server.url)
        status, found = report("verify", EXAMPLE, "--endpoint", server.url)

    assert made.spec["generation"] == {key: promised[key] for key in ("contextLength", "features")}
    assert "JsonObject is left out, since it does not work" in made.comments
    assert "Tools is left out, since it does not work" in made.comments
    assert (status, errors(found)) == (0, []), found
    passed = {check["name"] for check in found["checks"] if check["result"] == "Passed"}
    assert passed >= {"Text", "Stopping", "FinishReason", "Usage", "JsonSchema", "Prompts", "ContextOverflow"}
