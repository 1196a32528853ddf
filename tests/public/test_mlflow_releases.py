"""Every kind of MLflow model that the tests can save, with the requirements that MLflow works out itself."""

import pytest

from modelpact.sandbox import layout, packages
from modelpact.sandbox.triton import local_triton
from tests.estimators import printed_spec
from tests.mlflow_models import BATCHING, MLflowModels, save_models

LATEST = ("mlflow==3.19.0", "scikit-learn==1.9.1", "xgboost==3.2.0", "lightgbm==4.7.0")
NAMES = [
    *("iris", "logged", "array", "numbered", "probabilities", "unsigned_categories", "unsigned_text", "wide"),
    *(
        "xgboost",
        "unsigned_xgboost",
        "lightgbm",
        "unsigned_lightgbm",
        "tensors",
        "wrapper",
        "lists",
        "hinted",
    ),
]
# One row, which is all that these have, cannot show that merged requests get their own answers.
WITH_ONE_ROW = ["record", "chat", "settings"]
# What else each needs to run today.
EARLIER = {
    "1.30.1": ("scikit-learn==1.1.3", "numpy<2", "setuptools<70"),
    "2.9.2": ("scikit-learn==1.3.2", "numpy<2", "setuptools<70"),
    "2.22.1": ("scikit-learn==1.6.1",),
}


def python_with(*pins, python=layout.PYTHON):
    return packages.environment("mlflow", [f"python={python}", "pip"], pins) / "bin/python"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    repository = tmp_path_factory.mktemp("repository")
    with local_triton(repository) as triton:
        server = MLflowModels(repository, triton)
        yield server
        server.client.close()


@pytest.mark.parametrize("name", NAMES + WITH_ONE_ROW)
async def test_what_init_prints_passes_and_answers_as_mlflow_does(server, tmp_path, name):
    save_models(python_with(*LATEST), tmp_path, [name])
    await server.assert_answers_as_mlflow(
        tmp_path / name, **{"batching": None} if name in WITH_ONE_ROW else {}
    )


@pytest.mark.parametrize("name", ["pytorch", "pickled_pytorch"])
async def test_a_network_runs_on_the_pytorch_that_triton_has(server, tmp_path, name):
    (torch := layout.FRAMEWORKS["torchscript"]).install(packages.print_progress)
    python = python_with(LATEST[0], "numpy<2")
    paths = {"PYTHONPATH": torch.prefix / layout.SITE_PACKAGES, "LD_LIBRARY_PATH": torch.prefix / "lib"}
    save_models(python, tmp_path, [name], **paths)
    await server.assert_answers_as_mlflow(tmp_path / name)


@pytest.mark.parametrize("name", ["logged", "array", "tensors"])
@pytest.mark.parametrize("release", EARLIER)
async def test_a_model_of_an_earlier_release_is_served(server, tmp_path, release, name):
    save_models(python_with(f"mlflow=={release}", *EARLIER[release]), tmp_path, [name])
    await server.assert_answers_as_mlflow(tmp_path / name)


async def test_another_python_is_a_warning_unless_the_pickle_holds_its_code(server, tmp_path):
    save_models(python_with(*LATEST[:2], python="3.12"), tmp_path, ["array", "tensors"])
    outcome = await server.assert_answers_as_mlflow(tmp_path / "array")
    assert ("3.12", "3.11") in [(found.expected, found.observed) for found in outcome.report.violations]
    (error,) = (await server.verify(tmp_path / "tensors")).report.errors
    assert (error.code, error.observed) == ("LoadFailed", "3.11")


async def test_crosstalk_is_found_with_the_examples_rows_alone(server, tmp_path):
    save_models(python_with(*LATEST), tmp_path, ["centring"])
    spec = printed_spec(tmp_path / "centring")
    assert spec["verification"]["synthetic"] is False
    assert "BatchCrosstalk" in (await server.verify(tmp_path / "centring", **spec, batching=BATCHING)).errors
