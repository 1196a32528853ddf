"""XGBoost and LightGBM models on a real Triton, against what each library predicts."""

import shutil

import numpy as np
import pytest
import yaml

from modelpact.api.contract import Encoding
from modelpact.protocols.server import InferRequest
from tests import boosters
from tests.boosters import REFUSED, expected, fil_contract
from tests.command import errors, modelpact, report
from tests.integration.pool.conftest import bare_pod, pod  # noqa: F401
from tests.unit.formats.files import refusal, write
from tests.unit.formats.forests import as_json, xgboost

BATCHING = {"maxBatchSize": 2048}
STORED_CONFIG = """backend: "fil" max_batch_size: 8
input {name: "input__0" data_type: TYPE_FP32 dims: 10}
output {name: "output__0" data_type: TYPE_FP32 dims: 1}
parameters {key: "model_type" value {string_value: "lightgbm"}}
parameters {key: "output_class" value {string_value: "false"}}
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return boosters.train(tmp_path_factory.mktemp("trained"))


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_each_model_answers_as_its_library_does_or_is_refused_with_the_reason(serving, trained, library):
    models = [path for path in sorted(trained.glob(f"{library}-*")) if path.is_dir()]
    assert len(models) > 10
    for model in models:
        if model.name in REFUSED:
            assert REFUSED[model.name] in refusal(model).message
        else:
            boosters.assert_answers_as_its_library(serving, model)


@pytest.mark.parametrize(
    ("name", "shape", "batching"),
    [
        ("xgboost-binary", ["batch", 1], BATCHING),
        ("xgboost-estimator", ["batch"], BATCHING),
        ("lightgbm-binary", ["batch"], None),
        ("lightgbm-ova", ["batch", 1], None),
    ],
)
def test_a_contract_that_lists_the_classes_gets_the_class(serving, trained, name, shape, batching):
    saved = expected(trained / name)
    rows, classes = saved["rows"], saved["classes"]
    contract = fil_contract(rows.shape[1], shape, values={"oneOf": np.unique(classes).tolist()})
    model = serving.serve(trained / name, contract=contract, batching=batching)
    answer = serving.infer(model, input__0=rows)["output__0"]
    # Triton gives every tensor of a model that batches a second axis.
    assert answer.shape == ((len(rows), 1) if batching or shape[1:] else (len(rows),))
    assert answer.ravel().tolist() == classes.tolist()


def test_a_binary_model_gives_one_probability_or_a_class_at_the_users_threshold(serving, trained):
    model = trained / "xgboost-binary"
    rows, probability = expected(model)["rows"], expected(model)["answer"][:, 1:]
    name = serving.serve(model, contract=fil_contract(30, ["batch", 1]))
    np.testing.assert_allclose(serving.infer(name, input__0=rows)["output__0"], probability, 2e-5)

    config = 'parameters {key: "threshold" value {string_value: "0.9"}}'
    contract = fil_contract(30, ["batch", 1], values={"oneOf": [0, 1]})
    name = serving.serve(model, model={"config": config}, contract=contract)
    np.testing.assert_array_equal(serving.infer(name, input__0=rows)["output__0"], probability > 0.9)


def test_concurrent_requests_are_proved_apart_without_batching_too(tmp_path):
    model = write(tmp_path / "model.json", as_json(xgboost()))  # Its only split is at 1,000.
    printed = yaml.safe_load(modelpact("init", model).stdout)
    del printed["spec"]["batching"]
    status, found = report("verify", write(tmp_path / "model.yaml", yaml.safe_dump(printed)))
    assert (status, {check["name"]: check["result"] for check in found["checks"]}["Concurrency"]) == (
        0,
        "Passed",
    )


def test_what_init_writes_passes_with_merged_requests_proved_apart(trained, tmp_path):
    # It answers with a class, and its features reach from 0.1 to 1,680.
    name, resource = "xgboost-softmax", tmp_path / "model.yaml"
    resource.write_text(modelpact("init", trained / name).stdout)
    assert yaml.safe_load(resource.read_text())["spec"]["batching"]["dynamic"] == {}
    status, found = report("verify", resource, "--model", trained / name)
    assert (status, errors(found), found["violations"]) == (0, [], [])
    assert {check["name"]: check["result"] for check in found["checks"]}["MergedRows"] == "Passed"


def test_a_stored_config_passes_though_fil_drops_its_last_axis(trained, tmp_path):
    model, resource = tmp_path / "stored", tmp_path / "model.yaml"
    shutil.copytree(trained / "lightgbm-sqrt", model / "1")
    (model / "config.pbtxt").write_text(STORED_CONFIG)
    resource.write_text(modelpact("init", model).stdout)
    status, found = report("verify", resource, "--baseline", model)
    assert (status, errors(found)) == (0, [])
    assert {check["name"]: check["result"] for check in found["checks"]}["Divergence"] == "Passed"


async def test_a_member_of_a_pool_is_verified_and_answers_as_its_library_does(pod, trained):  # noqa: F811
    saved = expected(trained / "lightgbm-bst")
    shutil.copytree(trained / "lightgbm-bst", pod.folder / "claim/wine")
    spec = {"contract": fil_contract(13, ["batch", 3]), "batching": BATCHING | {"dynamic": {}}}
    pod.assign("candidate", "wine", admitted=False, **spec)
    assert (await pod.revision_report("candidate", "wine", "result")).result.report.verdict == "Pass"

    await pod.serve("member", "wine", **spec)
    async with pod.triton.connect("member") as server:
        (answer,) = await server.infer(
            InferRequest({"input__0": saved["rows"]}, Encoding.GRPC_RAW, timeout=30)
        )
    np.testing.assert_allclose(answer["output__0"], saved["answer"], 2e-5, 2e-6)
