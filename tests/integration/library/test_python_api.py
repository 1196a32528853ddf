"""The Python API on a real Triton, as a user's program calls it."""

import asyncio
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import modelpact
from modelpact.artifacts.inspection import inspect_model
from modelpact.artifacts.repository import write_repository
from modelpact.sandbox.triton import local_triton
from tests import models
from tests.generated import ROOT
from tests.integration.sandbox.system import eventually, family
from tests.unit.cli.running import MODEL, resource
from tests.unit.library.test_public import CONTRACT, FROM_CONFIG_MAP, LINEAR, config_map, results

EXAMPLE = re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)[1]


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A user's working folder."""
    monkeypatch.chdir(tmp_path)
    models.linear_model(tmp_path / "export/model.onnx")
    for name in ("model.yaml", "deployed.yaml"):
        (tmp_path / name).write_text(LINEAR)
    return tmp_path


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True)


def test_the_example_of_the_manual_passes_and_fails_with_the_violation_of_a_broken_contract(project):
    Path("test_model.py").write_text(EXAMPLE)
    assert "2 passed" in python("-m", "pytest").stdout

    Path("model.yaml").write_text(LINEAR.replace("[batch, 3]", "[batch, 5]"))
    output = python("-m", "pytest").stdout
    assert all(word in output for word in ("2 failed", "ShapeMismatch", "BreakingChange"))


def test_strict_mypy_accepts_the_example_and_finds_a_users_mistakes(project):
    mistakes = ["modelpact.lint('model.yaml')", "modelpact.varify", "modelpact.load('a')[0].specs"]
    typed = EXAMPLE.replace("():", "() -> None:")
    Path("user.py").write_text(
        "\n".join([typed, *(f"modelpact.{name}" for name in modelpact.__all__), *mistakes])
    )

    # A cache that outlives the test saves reading every dependency again.
    output = python("-m", "mypy", "--strict", "--cache-dir", ROOT / ".mypy_cache/user", "user.py").stdout

    lines = Path("user.py").read_text().splitlines()
    assert {lines[int(line) - 1] for line in re.findall(r"user.py:(\d+): error", output)} == set(mistakes)


async def test_verify_in_an_event_loop_prints_nothing_sets_no_handler_and_leaves_no_process(
    project, capfd, monkeypatch
):
    Path("model.yaml").write_text(f"{config_map(4)}---\n{resource(MODEL, CONTRACT, FROM_CONFIG_MAP)}")
    before = set(family(os.getpid()))

    with monkeypatch.context() as patch:
        patch.setattr(signal, "signal", lambda *_: pytest.fail("a signal handler was installed"))
        report = modelpact.verify(modelpact.load("model.yaml")[0], model=Path("export"))

    assert (report.verdict, results(report)["Samples"]) == ("Pass", "Passed")
    assert (capfd.readouterr(), set(family(os.getpid())) - before) == (("", ""), set())


async def test_verify_probes_an_endpoint_from_several_threads_and_stays_silent(project, capfd, caplog):
    (loaded,) = modelpact.load("model.yaml")
    write_repository(inspect_model(loaded, project / "export"), project / "repository")

    with local_triton(project / "repository", ["--load-model=*"]) as triton:
        urls = [f"grpc://{triton.grpc}"] * 2 + [
            f"{triton.http}/v2/models/scale",
            f"{triton.http}/v2/models/x",
        ]
        options = {"suite": "Light", "headers": {"X-Team": "search"}}
        calls = (asyncio.to_thread(modelpact.verify, loaded, endpoint=url, **options) for url in urls)
        reports = await asyncio.gather(*calls)
        script = (
            "import modelpact; resource = modelpact.load('model.yaml')[0]; "
            f"print(modelpact.verify(resource, endpoint='grpcs://{triton.grpc}').verdict)"
        )
        without_tls = python("-c", script)

    assert [report.verdict for report in reports] == ["Pass", "Pass", "Pass", "Inconclusive"]
    assert (capfd.readouterr(), caplog.records) == (("", ""), [])
    assert (without_tls.stdout, without_tls.stderr) == ("Inconclusive\n", "")


def test_an_interrupted_verify_has_stopped_its_triton_when_the_caller_goes_on(project):
    started = project / "started"
    models.python_model(
        project / "slow/model.py", f"import time\nopen({str(started)!r}, 'w')\ntime.sleep(600)"
    )
    Path("model.yaml").write_text(resource("model: {uri: 'pvc://models/slow'}", CONTRACT))
    script = (
        "import modelpact, signal\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "try: modelpact.verify(modelpact.load('model.yaml')[0], model='slow')\n"
        "except KeyboardInterrupt: input('interrupted\\n')"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as caller:
        eventually(started.exists)
        assert set(family(caller.pid)) - {caller.pid}
        caller.send_signal(signal.SIGINT)

        assert caller.stdout.readline() == "interrupted\n"
        assert not set(family(caller.pid)) - {caller.pid}
        assert caller.communicate("\n") == ("", None)
