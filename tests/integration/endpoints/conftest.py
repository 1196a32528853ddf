import json
import re

import pytest
import yaml
from typer.testing import CliRunner

from modelpact.cli.main import app
from tests.scenarios.tenant import CONTRACT


class Verdict:
    def __init__(self, result):
        self.exit, self.text = result.exit_code, result.output
        report = json.loads(result.stdout) if result.stdout else {}
        self.violations = report.get("violations", [])
        self.codes = [violation["code"] for violation in self.violations]
        self.results = {check["name"]: check["result"] for check in report.get("checks", ())}
        self.messages = {check["name"]: check["message"] for check in report.get("checks", ())}


@pytest.fixture
def verify(tmp_path):
    """Runs `modelpact verify` on an EndpointContract. A field given as None is left out."""

    def run(url, *options, kind="EndpointContract", endpoint=None, **fields):
        if kind == "EndpointContract":
            fields = {"endpoint": {"url": url, **(endpoint or {})}, "suite": "Full", **fields}
        else:
            fields, options = {"model": {"uri": "s3://models/m/"}, **fields}, ("--endpoint", url, *options)
        spec = {key: value for key, value in {"contract": CONTRACT, **fields}.items() if value is not None}
        resource = {"apiVersion": "modelpact.dev/v1alpha1", "kind": kind, "metadata": {"name": "doubler"}}
        (tmp_path / "resource.yaml").write_text(yaml.safe_dump(resource | {"spec": spec}))
        arguments = ["verify", str(tmp_path / "resource.yaml"), "-o", "json", *map(str, options)]
        return Verdict(CliRunner().invoke(app, arguments, catch_exceptions=False))

    return run


@pytest.fixture
def verify_chats(verify):
    """Holds a chat server to its own context and to every feature, unless `generation` says otherwise."""

    def run(server, *options, model=None, url=None, generation=None, **fields):
        features = ["Streaming", "JsonObject", "JsonSchema", "Tools"]
        promised = {"contextLength": server.context, "features": features, **(generation or {})}
        return verify(
            url or server.url,
            *options,
            endpoint={"protocol": "OpenAI", "model": model or server.models[0]},
            contract=None,
            generation={key: value for key, value in promised.items() if value is not None},
            **{"suite": None, **fields},
        )

    return run


class Printed:
    """What `init --endpoint` printed. `comments` has them all on one line."""

    def __init__(self, result):
        self.exit, self.stdout, self.stderr = result.exit_code, result.stdout, result.stderr
        self.resource = yaml.safe_load(self.stdout)
        self.spec = self.resource and self.resource["spec"]
        self.comments = " ".join(re.findall(r"^ *# +(.*)", self.stdout, re.MULTILINE))

    def assert_passes(self, *options):
        """Assert that `lint` and `verify` find nothing in it, as it is."""
        assert self.exit == 0, self.stderr
        for command in (["lint"], ["verify", *map(str, options)]):
            found = Verdict(CliRunner().invoke(app, [*command, "-", "-o", "json"], self.stdout))
            assert (found.exit, found.codes) == (0, []), found.text


@pytest.fixture
def init():
    def run(url, *options):
        arguments = ["init", "--endpoint", url, *map(str, options)]
        return Printed(CliRunner().invoke(app, arguments, catch_exceptions=False))

    return run
