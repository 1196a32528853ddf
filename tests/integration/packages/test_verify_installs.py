"""`verify` installs a model's packages for the real Triton, from an index on loopback."""

import pytest
import yaml

import modelpact
from modelpact.sandbox import layout
from tests import models
from tests.scenarios.tenant import CONTRACT, DOUBLES
from tests.servers import web
from tests.servers.index import package_index

# It doubles only with version 2 of `factor`.
PREDICT = "import factor\nreturn {'scores': inputs['features'] * np.float32(factor.VERSION)}"


@pytest.fixture
def index(monkeypatch):
    with package_index() as index:
        for version in ("1", "2", "3"):
            index.add("factor", version)
        for name, value in (index.variables | {"UV_HTTP_RETRIES": "0"}).items():
            monkeypatch.setenv(name, value)
        yield index


def verify(folder, requirements, **spec):
    model = {"uri": "pvc://models/model/", "requirements": requirements}
    fields = {"model": model, "contract": CONTRACT, "verification": DOUBLES, **spec}
    manifest = {
        "apiVersion": "modelpact.dev/v1alpha1",
        "kind": "ModelDeployment",
        "metadata": {"name": "outer"},
    }
    (file := folder.parent / "resource.yaml").write_text(yaml.safe_dump(manifest | {"spec": fields}))
    report = modelpact.verify(modelpact.load(file)[0], model=folder)
    return report, {check.name: check for check in report.checks}


def test_a_models_packages_win_over_the_images_and_its_own_files_change_no_index(
    index, tmp_path, monkeypatch
):
    folder = tmp_path / "a model"
    index.add("pip", "0.1")
    index.add("linked", "1", files={"linked.pth": "elsewhere\n", "elsewhere/by_link.py": ""})
    index.add("backports", "1", files={"dataclasses.py": "raise SystemError", "enum/__init__.py": "1 / 0"})
    child = "subprocess.run([sys.executable, '-c', 'import factor, dataclasses, enum'], check=True)"
    start = f"import pip, by_link, subprocess, sys; from . import OWN; assert pip.VERSION == '0.1'; {child}"
    models.python_model(folder / "model.py", PREDICT, f"def initialize(self, args):\n    {start}")
    (folder / "__init__.py").write_text("from __future__ import annotations\nimport factor\nOWN = 1\n")
    (folder / "requirements.txt").write_text("factor==2\r\npip<1\r\nnumpy\r\n", encoding="utf-16")
    with package_index() as other:
        (folder / "uv.toml").write_text(f'[[index]]\nurl = "{other.url}"\n')
        monkeypatch.chdir(folder)
        report, checks = verify(folder, ["-r requirements.txt", "linked", "backports"])

    assert (report.verdict, checks["Samples"].result, other.requests) == ("Pass", "Passed", [])
    installed, provided = checks["Packages"].message.split("; ")
    assert installed == f"installed for Python {layout.PYTHON}: factor 2, pip 0.1, linked 1, backports 1"
    assert provided.startswith("Triton's Python has numpy 1.")


def test_each_python_model_of_a_repository_gets_the_packages(index, tmp_path):
    folder, tensors = tmp_path / "repository", "max_batch_size: 4\n"
    for side, name in (("input", "features"), ("output", "scores")):
        tensors += f'{side} {{ name: "{name}" data_type: TYPE_FP32 dims: 4 }}\n'
    calls = """
        import factor
        given = [pb.Tensor("features", inputs["features"])]
        request = pb.InferenceRequest(model_name="inner", requested_output_names=["scores"], inputs=given)
        return {"scores": request.exec().output_tensors()[0].as_numpy()}
    """
    for name, predict in (("outer", calls), ("inner", PREDICT)):
        models.python_model(folder / name / "1/model.py", predict)
        (folder / name / "config.pbtxt").write_text(f'backend: "python"\n{tensors}')
    (folder / "inner/requirements.txt").write_text("factor<3")

    report, checks = verify(folder, ["-r requirements.txt"], batching={"maxBatchSize": 4})

    assert (report.errors, checks["Samples"].result) == ([], "Passed")


def test_a_lasting_failure_refuses_an_outage_does_not_and_a_missing_module_points_to_the_file(
    index, tmp_path
):
    folder = models.python_model(tmp_path / "model/model.py", PREDICT, "import factor").parent
    (folder / "requirements.txt").write_text("factor==2")

    index.add("unrelated", "1")
    report, checks = verify(folder, ["unrelated"])
    assert "-r requirements.txt" in report.errors[0].fix
    assert checks["Packages"].message.endswith("unrelated 1; requirements.txt is not used")

    report, checks = verify(folder, ["factor==9"])
    assert [error.code for error in report.errors] == ["DependencyUnavailable"]
    assert (checks["Packages"].result, checks["Load"].result) == ("Failed", "Skipped")

    index.intercept = lambda request: web.Reply(503)
    report, checks = verify(folder, ["factor==2"])
    assert (report.verdict, report.errors) == ("Inconclusive", [])
    assert "503" in checks["Load"].message
