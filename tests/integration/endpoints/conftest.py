import json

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
