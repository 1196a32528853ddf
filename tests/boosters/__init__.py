"""Models that XGBoost and LightGBM have trained, in an environment of their own."""

import subprocess
from pathlib import Path

import numpy as np

from modelpact.sandbox import packages
from modelpact.sandbox.layout import BASE
from tests.models import contract

LIBRARIES = ("xgboost-cpu==3.2.0", "lightgbm==4.6.0")
# The models that FIL cannot serve, with words from the reason.
REFUSED = {
    "xgboost-linear": "the booster 'gblinear'",
    "xgboost-targets": "predicts 2 numbers",
    "xgboost-vectors": "a vector in each leaf",
    "lightgbm-linear": "has linear trees",
    "lightgbm-zeros": "takes 0 for a missing value",
}


def train(folder, libraries=LIBRARIES, python=BASE):
    """Fill a folder as train.py does, with these releases of the libraries."""
    prefix = packages.environment("boosters", python, (*libraries, "scikit-learn==1.7.2", "numpy==1.26.4"))
    names = [library.partition("==")[0].removesuffix("-cpu") for library in libraries]
    script = Path(__file__).with_name("train.py")
    subprocess.run([prefix / "bin/python", "-I", script, *names], cwd=folder, check=True)
    return folder


def expected(model):
    """Return `rows`, and the library's `answer` and `classes` for them."""
    with np.load(model.with_suffix(".npz")) as saved:
        return dict(saved)


def fil_contract(features, shape, **output):
    return contract([("input__0", "FP32", ["batch", features])], [("output__0", "FP32", shape, output)])


def assert_answers_as_its_library(serving, model):
    """Serve a model with no contract, and compare two requests that are merged into one batch."""
    saved = expected(model)
    rows = saved["rows"]
    dynamic = {"maxQueueDelay": "20s", "preferredBatchSizes": [len(rows)]}
    name = serving.serve(model, batching={"maxBatchSize": len(rows), "dynamic": dynamic})
    requests = [serving.submit(name, input__0=part) for part in (rows[:7], rows[7:])]
    answer = np.concatenate([request.result(60)["output__0"] for request in requests])
    serving.client.unload_model(name)
    np.testing.assert_allclose(answer, saved["answer"].reshape(len(rows), -1), 2e-5, 2e-6, err_msg=model.name)
