"""An InferenceService of each of these formats goes through `init` to a passing `verify`."""

import pytest

from tests import boosters, estimators, mlflow_models
from tests.command import report
from tests.unit.conversion.manifests import converted, on_kserve, predictor, service


def assert_passes(manifest, *options):
    _, found = report("verify", "-", *options, input=converted(manifest)[1])
    assert found["verdict"] == "Pass", found
    assert {check["name"]: check["result"] for check in found["checks"]}["Inference"] == "Passed"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return boosters.train(tmp_path_factory.mktemp("boosters"))


def test_xgboost_under_the_older_key(trained):
    assert_passes(service({"xgboost": {"storageUri": "s3://m/b"}}, {}), "--model", trained / "xgboost-binary")


def test_lightgbm_from_a_predictor(trained):
    assert_passes(predictor(modelType={"name": "lightgbm"}, path="b"), "--model", trained / "lightgbm-binary")


def test_scikit_learn(tmp_path):
    assert_passes(on_kserve("sklearn"), "--model", estimators.save_models(tmp_path, ["forest"]) / "forest")


def test_mlflow(tmp_path):
    python, variables = estimators.environment(mlflow_models.PINS)
    mlflow_models.save_models(python, tmp_path, ["iris"], **variables)
    assert_passes(on_kserve("mlflow"), "--model", tmp_path / "iris")


def test_hugging_face_by_its_arguments():
    arguments = ["--model_id=sentence-transformers/all-MiniLM-L6-v2", "--task=text_embedding"]
    assert_passes(on_kserve("huggingface", storageUri=None, args=arguments))
