"""Small resources as text, and commands run on them in this process."""

import json

from typer.testing import CliRunner

from modelpact.cli.main import app

MODEL = "model: {uri: 'pvc://models/model.onnx'}"
CONTRACT = """contract:
  inputs: [{name: x, dtype: FP32, shape: [batch, 4]}]
  outputs: [{name: z, dtype: FP32, shape: [batch, 4]}]"""


def resource(*fields, kind="ModelDeployment", metadata="name: scale"):
    spec = "".join(f"  {line}\n" for field in fields for line in field.splitlines())
    return f"apiVersion: modelpact.dev/v1alpha1\nkind: {kind}\nmetadata: {{{metadata}}}\nspec:\n{spec}"


def run(*arguments, input):
    return CliRunner().invoke(app, list(map(str, arguments)), input=input, catch_exceptions=False)


def violations(result):
    return [found for line in result.stdout.splitlines() for found in json.loads(line)["violations"]]


def outcome(*arguments, input):
    """The exit status, and each violation's severity and field."""
    result = run(*arguments, "-o", "json", input=input)
    return result.exit_code, [(found["severity"], found.get("field")) for found in violations(result)]


def linted(text):
    return outcome("lint", "-", input=text)
