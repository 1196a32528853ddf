"""A user's names stay text, and a user's files stay as they are."""

import pytest

from modelpact.api.deployment import Metadata
from modelpact.render.children import queue_query
from tests.unit.cli.running import MODEL, linted, resource, run

KEDA = "triton: {autoscaling: {maxReplicas: 2, keda: {prometheusUrl: 'http://prometheus:9090'}}}"


@pytest.mark.parametrize("namespace", ["""'a"} or up{b="'""", "Shop", "a.b", '"shop\\n"', "a" * 64])
def test_an_invalid_namespace_is_an_error_and_nothing_is_rendered(namespace):
    text = resource(MODEL, KEDA, metadata=f"name: scale, namespace: {namespace}")

    rendered = run("render", "-", input=text)

    assert linted(text) == (1, [("Error", "metadata.namespace")])
    assert (rendered.exit_code, rendered.stdout) == (1, "")


@pytest.mark.parametrize("namespace", ["shop-2", "'2024'", "''"])
def test_a_valid_namespace_is_rendered(namespace):
    result = run("render", "-", input=resource(MODEL, KEDA, metadata=f"name: scale, namespace: {namespace}"))

    assert (result.exit_code, "ScaledObject" in result.stdout) == (0, True)


@pytest.mark.parametrize(("name", "expected"), [("a.b", (0, [])), ("A b", (1, [("Error", "metadata.name")]))])
def test_an_endpoint_contracts_name_is_checked_too(name, expected):
    endpoint = "endpoint: {url: 'https://models.example'}"

    assert linted(resource(endpoint, kind="EndpointContract", metadata=f"name: {name}")) == expected


def test_a_label_value_is_escaped_in_the_query():
    query = queue_query(Metadata(name="scale", namespace='a"\\\n'))

    assert query.count(r'{namespace="a\"\\\n",modelpact_dev_model="scale"}') == 2


def test_a_key_in_an_error_cannot_control_the_terminal():
    result = run("render", "-", input=resource(MODEL, r'"\e]0;title\a": 1'))

    assert (result.exit_code, "\x1b" in result.stderr, "title" in result.stderr) == (1, False, True)


def test_junit_replaces_an_earlier_report_and_no_other_file(tmp_path):
    text = resource(MODEL)
    (mine := tmp_path / "first.yaml").write_text(text)

    refused = run("lint", "--junit", mine, "-", input=text)

    assert (refused.exit_code, mine.read_text()) == (2, text)
    for name in ("earlier", "later"):
        run("lint", "--junit", tmp_path / "report.xml", "-", input=text.replace("scale", name))
        assert f'name="{name}"' in (tmp_path / "report.xml").read_text()
