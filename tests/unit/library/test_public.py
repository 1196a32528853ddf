"""The Python API, where it needs no Triton."""

import base64
import io
import json
import subprocess
import sys

import numpy as np
import pytest
import yaml

import modelpact
from modelpact import EndpointContract, ModelDeployment, ModelpactError, ModelPool
from tests import models
from tests.unit.cli.running import MODEL, resource, run

CONTRACT = """contract:
  inputs: [{name: features, dtype: FP32, shape: [batch, 4]}]
  outputs: [{name: scores, dtype: FP32, shape: [batch, 3]}]
batching: {maxBatchSize: 8}"""
LINEAR = resource(MODEL, CONTRACT)
POOL = resource("claimRefs: [{name: models}]", kind="ModelPool", metadata="name: shared")
SERVER = resource("endpoint: {url: 'http://127.0.0.1:1'}", kind="EndpointContract")
FROM_CONFIG_MAP = "verification: {samples: [{name: rows, configMapRef: {name: rows}}]}"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(*documents):
        (tmp_path / "model.yaml").write_text("---\n".join(documents))
        return modelpact.load("model.yaml")

    return load


def npz(columns):
    np.savez(file := io.BytesIO(), features=np.zeros((1, columns), np.float32))
    return file.getvalue()


def config_map(columns):
    data = {"rows.npz": base64.b64encode(npz(columns)).decode()}
    return yaml.safe_dump({"kind": "ConfigMap", "metadata": {"name": "rows"}, "binaryData": data})


def results(report):
    return {check.name: check.result for check in report.checks}


def with_spec(loaded, **fields):
    return loaded.model_copy(update={"spec": loaded.spec.model_copy(update=fields)})


def test_importing_the_package_imports_nothing_and_lint_imports_no_heavy_library(load):
    load(LINEAR)
    script = (
        "import sys; before = set(sys.modules); import modelpact; print(*set(sys.modules) - before); "
        "modelpact.lint(modelpact.load('model.yaml')[0]); print(*sys.modules)"
    )
    at_import, after_lint = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()

    assert at_import == "modelpact"
    assert not {"asyncio", "grpc", "kubernetes", "numpy", "typer"} & set(after_lint.split())


def test_every_declared_name_exists_and_no_other_is_exported():
    assert [getattr(modelpact, name).__name__ for name in modelpact.__all__] == modelpact.__all__
    assert set(modelpact.__all__) <= set(dir(modelpact))
    assert not hasattr(modelpact, "read_manifests")


def test_load_gives_the_three_kinds_in_order_and_equal_to_ones_built_in_python(load):
    loaded = load(POOL, "kind: Service\n", LINEAR, SERVER)

    assert [type(found) for found in loaded] == [ModelPool, ModelDeployment, EndpointContract]
    assert loaded[1] == ModelDeployment.model_validate(yaml.safe_load(LINEAR))


@pytest.mark.parametrize(
    ("documents", "verdict"),
    [
        ([LINEAR], "Pass"),
        ([POOL], "Pass"),
        ([SERVER], "Pass"),
        ([LINEAR.replace("[batch, 3]", "[3]")], "Fail"),
        ([resource(MODEL, "triton:\n  gpu:")], "Fail"),
        ([resource(MODEL, "triton:\n  gpu: null")], "Pass"),
        ([POOL, resource(MODEL, "pool: {name: shared}", "replicas: 2")], "Fail"),
        ([config_map(4), resource(MODEL, CONTRACT, FROM_CONFIG_MAP)], "Pass"),
        ([config_map(5), resource(MODEL, CONTRACT, FROM_CONFIG_MAP)], "Fail"),
    ],
)
def test_lint_reports_what_the_command_prints(load, documents, verdict):
    report = modelpact.lint(load(*documents)[-1])

    printed = json.loads(run("lint", "model.yaml", "-o", "json", input="").stdout.splitlines()[-1])
    assert (report.verdict, report) == (verdict, modelpact.Report.model_validate(printed))


async def test_lint_reads_a_relative_model_and_the_sample_beside_it_inside_an_event_loop(load, tmp_path):
    (loaded,) = load(resource(MODEL, CONTRACT, "verification: {samples: [{name: rows, file: rows.npz}]}"))
    models.linear_model(tmp_path / "export/model.onnx")

    for columns, model, result in ((4, "export/", "Passed"), (5, tmp_path / "export", "Failed")):
        (tmp_path / "export/rows.npz").write_bytes(npz(columns))
        assert results(modelpact.lint(loaded, model=model))["Samples"] == result


def test_a_changed_copy_is_validated_and_keeps_the_config_maps_of_its_file(load):
    (loaded,) = load(config_map(4), resource(MODEL, CONTRACT, FROM_CONFIG_MAP))

    assert results(modelpact.lint(with_spec(loaded, replicas=2)))["Samples"] == "Passed"
    assert [fault.field for fault in modelpact.lint(with_spec(loaded, replicas=-1)).errors] == [
        "spec.replicas"
    ]


def test_a_resource_built_in_python_gets_the_checks_of_one_from_a_file():
    def linted(text):
        return modelpact.lint(ModelDeployment.model_validate(yaml.safe_load(text)))

    assert linted(LINEAR).verdict == "Pass"
    invalid = linted(resource(MODEL, metadata="name: scale, namespace: Team_A"))
    assert [fault.field for fault in invalid.errors] == ["metadata.namespace"]


def test_diff_fails_on_a_break_and_takes_an_old_empty_field_as_left_out(load, tmp_path):
    (old,) = load(resource(MODEL, CONTRACT, "triton:\n  gpu:"))
    (wider,), (narrower,) = (load(LINEAR.replace("Size: 8", f"Size: {size}")) for size in (16, 4))
    (undeclared,) = load(resource(MODEL))

    assert modelpact.diff(old, wider).verdict == "Pass"
    assert [fault.code for fault in modelpact.diff(old, narrower).errors] == ["BreakingChange"]
    assert modelpact.diff(old, undeclared).verdict == "Inconclusive"
    model = models.linear_model(tmp_path / "model.onnx")
    assert modelpact.diff(old, undeclared, new_model=model).verdict == "Pass"


def test_a_document_that_does_not_fit_its_schema_is_an_error_with_its_line_and_violations(load):
    with pytest.raises(
        ModelpactError, match=r"(?s)model.yaml:6: InvalidSpec.*did you mean contract"
    ) as caught:
        load(LINEAR.replace("contract:", "contrakt:"))

    assert [fault.field for fault in caught.value.violations] == ["spec.contrakt"]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda *_: modelpact.load("absent.yaml"), "no file or folder 'absent.yaml'"),
        (lambda *_: modelpact.load("-"), "no file or folder '-'"),
        (lambda *_: modelpact.load("a\0"), "no file or folder"),
        (lambda *_: modelpact.load("."), "cannot read .: Is a directory"),
        (lambda *_: modelpact.load(None), "must be a str or a Path"),
        (lambda *_: modelpact.lint("model.yaml"), "expected one resource.*not a str"),
        (lambda *both: modelpact.verify(list(both)), "expected one resource.*not a list"),
        (lambda model, _: modelpact.lint(model, model="absent/"), "model: there is no file"),
        (lambda model, _: modelpact.verify(model, model=""), "model: there is no file"),
        (lambda _, pool: modelpact.verify(pool), "is a ModelPool"),
        (lambda model, pool: modelpact.diff(model, pool), "compares two ModelDeployments"),
        (lambda model, _: modelpact.verify(model, endpoint="localhost:8001"), "grpc://localhost:8001"),
        (lambda model, _: modelpact.verify(model, endpoint=8001), "must be text"),
        (lambda model, _: modelpact.verify(model, headers=["A: b"]), "headers a mapping"),
        (lambda model, _: modelpact.verify(model, suite="heavy"), "suite must be one of Light, Full"),
        (lambda model, _: modelpact.verify(model, suite="light"), "go with --endpoint"),
    ],
)
def test_bad_input_raises_the_one_error_and_prints_nothing(load, capfd, call, words):
    with pytest.raises(ModelpactError, match=words):
        call(*load(LINEAR, POOL))

    assert capfd.readouterr() == ("", "")


def test_only_the_command_shows_the_first_installation_of_triton(load, tmp_path, monkeypatch, capfd):
    (loaded,) = load(LINEAR)
    model = models.linear_model(tmp_path / "model.onnx")
    (installer := tmp_path / "installer").write_text(
        "#!/bin/sh\necho 1 of 2 MB\necho no network >&2\nexit 1\n"
    )
    installer.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(installer))
    monkeypatch.setenv("MODELPACT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("signal.signal", lambda *_: None)

    report = modelpact.verify(loaded, model=model)

    assert (report.verdict, capfd.readouterr()) == ("Inconclusive", ("", ""))
    assert "no network" in str(report.checks)
    shown = run("verify", "model.yaml", "--model", model, input="").stderr
    assert ("Installing triton" in shown, "1 of 2 MB" in shown) == (True, True)
