"""An EndpointContract of the protocol OpenAI, in the commands that need no server."""

import pytest
import yaml

from tests.unit.cli.running import linted, run, violations
from tests.unit.generation.specs import ENDPOINT, PROMPT, REFUSED, SOUND, spec

PROMISED = {"contextLength": 8192, "features": ["Streaming", "Tools"]}


def document(spec):
    header = {"apiVersion": "modelpact.dev/v1alpha1", "kind": "EndpointContract", "metadata": {"name": "llm"}}
    return yaml.safe_dump(header | {"spec": spec})


@pytest.mark.parametrize("sound", SOUND)
def test_lint_passes_a_sound_spec(sound):
    assert linted(document(sound)) == (0, [])


@pytest.mark.parametrize(("field", "refused"), REFUSED.items())
def test_lint_refuses_what_the_api_server_does(field, refused):
    assert linted(document(refused)) == (1, [("Error", f"spec.{field}")])


@pytest.mark.parametrize(
    ("options", "words"),
    [(["--protocol", "V2Http"], "does not go with spec.generation"), (["--model", "."], "do not go with")],
)
def test_verify_refuses_options_that_are_for_tensors(options, words):
    result = run("verify", "-", *options, input=document(spec(PROMISED)))
    assert (result.exit_code, words in " ".join(result.stderr.split())) == (2, True)


@pytest.mark.parametrize(
    ("new", "broken"),
    [
        (
            spec(
                {
                    "contextLength": 16384,
                    "features": ["Tools", "JsonObject", "Streaming"],
                    "prompts": [PROMPT],
                }
            ),
            [],
        ),
        (spec(PROMISED | {"contextLength": 4096}), [("Error", "spec.generation.contextLength")]),
        (spec({"features": PROMISED["features"]}), [("Warning", "spec.generation.contextLength")]),
        (spec(PROMISED | {"features": ["Streaming"]}), [("Error", "spec.generation.features")]),
        (spec(PROMISED, endpoint=ENDPOINT | {"model": "other"}), [("Error", "spec.endpoint.model")]),
        (spec(endpoint={"url": ENDPOINT["url"]}), [("Error", "spec.endpoint.protocol")]),
    ],
)
def test_diff_reports_what_is_no_longer_promised(tmp_path, new, broken):
    (old := tmp_path / "old.yaml").write_text(document(spec(PROMISED)))

    result = run("diff", old, "-", "-o", "json", input=document(new))

    assert [(violation["severity"], violation["field"]) for violation in violations(result)] == broken
