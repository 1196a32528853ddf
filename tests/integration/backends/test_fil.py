"""How NVIDIA's FIL backend loads and answers in release 25.10, as the sandbox's stand-in must too."""

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from modelpact.contract.diagnosis import diagnose_inference, diagnose_load
from tests.integration.sandbox.server import floats, tensor
from tests.unit.formats.forests import as_json, as_ubjson, lightgbm, xgboost, xgboost_binary

ROWS = floats([0, 0], [1000.5, 0], [np.nan, 0])
# What the stump's leaves give for those rows.
SIGMOID = 1 / (1 + np.exp(-floats(-1, 2, -1)))
BINARY = {"xgboost.json": as_json(xgboost())}
CLASSIFIER = {"model_type": "xgboost_json", "is_classifier": "true", "threshold": "0.5"}
REGRESSOR = {"model_type": "xgboost_json", "is_classifier": "false"}


def load(server, files, parameters, width=1, reshape="", dtype="FP32"):
    tensors = tensor("input", "input__0", dtype, [2]) + tensor(
        "output", "output__0", "FP32", [width], reshape
    )
    settings = (
        f'parameters {{key: "{key}" value {{string_value: "{value}"}}}}' for key, value in parameters.items()
    )
    return server.load("fil", files, f"max_batch_size: 8 {tensors} {' '.join(settings)}")


def answer(server, *arguments, **options):
    return server.infer(load(server, *arguments, **options), input__0=ROWS)["output__0"]


@pytest.mark.parametrize(
    ("model_type", "files"),
    [
        ("xgboost_json", BINARY),
        ("xgboost_ubj", {"xgboost.ubj": as_ubjson(xgboost())}),
        ("xgboost", {"xgboost.model": xgboost_binary()}),
        ("lightgbm", {"model.txt": lightgbm()}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_type_is_read_from_its_own_file_and_an_axis_of_1_is_dropped(server, model_type, files):
    found = answer(server, files, REGRESSOR | {"model_type": model_type})
    np.testing.assert_allclose(found, SIGMOID, 1e-6, strict=True)


def test_a_reshape_to_the_same_shape_brings_that_axis_back(server):
    assert answer(server, BINARY, REGRESSOR, reshape="reshape {shape: [1]}").shape == (3, 1)


def test_a_binary_classifier_gives_its_class_or_both_probabilities(server):
    assert answer(server, BINARY, CLASSIFIER).tolist() == [0, 1, 0]
    both = answer(server, BINARY, CLASSIFIER | {"predict_proba": "true"}, 2)
    np.testing.assert_allclose(both, np.stack([1 - SIGMOID, SIGMOID], axis=1), 1e-5)


def test_the_earlier_name_of_is_classifier_wins(server):
    assert answer(server, BINARY, CLASSIFIER | REGRESSOR | {"output_class": "true"}).tolist() == [0, 1, 0]


def test_predict_proba_puts_a_softmax_in_the_place_of_the_models_own_link(server):
    files, kind = (
        {"model.txt": lightgbm("multiclassova num_class:3 sigmoid:1", 3)},
        {"model_type": "lightgbm"},
    )
    np.testing.assert_allclose(
        answer(server, files, CLASSIFIER | kind | {"predict_proba": "true"}, 3), 1 / 3, 1e-6
    )
    np.testing.assert_allclose(answer(server, files, REGRESSOR | kind, 3)[:, 0], SIGMOID, 1e-6)


@pytest.mark.parametrize(
    ("files", "parameters", "code", "words"),
    [
        (BINARY, {"model_type": "xgboost_json"}, "LoadFailed", "needs the parameter is_classifier"),
        (BINARY, REGRESSOR | {"is_classifier": "true"}, "LoadFailed", "needs the parameter threshold"),
        (BINARY, REGRESSOR | {"predict_proba": "True"}, "LoadFailed", "predict_proba is 'True'"),
        (BINARY, REGRESSOR | {"model_type": "json"}, "LoadFailed", "no model_type json"),
        (BINARY, {"is_classifier": "false"}, "ArtifactLayout", "xgboost.model"),
        ({"xgboost.json": as_ubjson(xgboost())}, REGRESSOR, "LoadFailed", "cannot read the file"),
        ({"xgboost.json": as_json(xgboost("reg:future"))}, REGRESSOR, "RuntimeTooOld", "reg:future"),
        ({"xgboost.json": as_json(xgboost(base_score="[5E-1]"))}, REGRESSOR, "RuntimeTooOld", "XGBoost 3.1"),
    ],
    ids=range(8),
)
def test_a_load_is_refused_in_words_that_are_diagnosed(server, files, parameters, code, words):
    with pytest.raises(InferenceServerException) as raised:
        load(server, files, parameters)
    violation = diagnose_load(raised.value.message())
    assert violation.code == code
    assert words in violation.message


def test_another_dtype_loads_and_fails_every_request(server):
    with pytest.raises(InferenceServerException) as raised:
        server.infer(load(server, BINARY, REGRESSOR, dtype="FP64"), input__0=ROWS.astype(np.float64))
    assert diagnose_inference(raised.value.message()).code == "DtypeMismatch"
