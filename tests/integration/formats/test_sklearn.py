"""scikit-learn models from NumPy 2, on the local Triton's NumPy 1. tests/public has more of them."""

import pickle
import shutil

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from tests.estimators import PINS, Estimators, assert_same, known_rows, printed_spec, save_models
from tests.models import contract
from tests.servers.index import pinned_index
from tests.servers.triton import counted_statistics

NAMES = ["forest", "text", "skops"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return save_models(tmp_path_factory.mktemp("estimators"), [*NAMES, "kernel", "table", "cloudpickle"])


@pytest.fixture(scope="module")
def estimators(serving):
    with pinned_index(*PINS) as index, pytest.MonkeyPatch.context() as patch:
        for name, value in index.variables.items():
            patch.setenv(name, value)
        estimators = Estimators(serving.repository, serving.triton)
        yield estimators
        estimators.client.close()


def edited(folder, target, old, new):
    path = shutil.copytree(folder, target) / "model.pkl"
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))
    return target


@pytest.mark.parametrize("name", NAMES)
async def test_what_init_prints_passes_and_answers_as_the_library_does(estimators, saved, name):
    await estimators.assert_passes_as_init_prints_it(saved / name)


async def test_of_merged_requests_only_the_bad_one_fails(estimators, saved):
    spec = printed_spec(saved / "table")
    waits_for_all = {"maxBatchSize": 4, "dynamic": {"maxQueueDelay": "60s"}}
    await estimators.serve(saved / "table", contract=spec["contract"], batching=waits_for_all)
    inputs, answers = known_rows(saved / "table", spec["contract"])
    inputs["sex"][2] = "unheard of"
    sent = [
        estimators.submit(estimators.name, **{name: rows[at : at + 1] for name, rows in inputs.items()})
        for at in range(4)
    ]
    with pytest.raises(
        InferenceServerException, match=r"ValueError: Found unknown categories \['unheard of'\]"
    ):
        sent.pop(2).result(60)
    served = np.concatenate([request.result(60)["predict_proba"] for request in sent])
    assert_same(served, answers["predict_proba"][[0, 1, 3]])
    assert counted_statistics(estimators.client, estimators.name).execution_count == 1


async def test_another_version_is_a_warning_if_the_model_passes(estimators, saved, tmp_path):
    folder = edited(saved / "kernel", tmp_path / "older", b"1.9.1", b"1.8.0")
    as_kserve = contract([("rows", "FP32", ["batch", 13])], [("output-0", "BYTES", ["batch"])])
    outcome = await estimators.verify(folder, contract=as_kserve)
    (warning,) = outcome.report.violations
    assert outcome.verdict == "Pass"
    assert all(version in warning.message for version in ("1.8.0", "1.9.1"))


async def test_another_version_is_the_cause_if_the_model_fails(estimators, saved, tmp_path):
    folder = edited(saved / "kernel", tmp_path / "older", b"1.9.1", b"1.8.0")
    (error,) = (
        await estimators.verify(edited(folder, tmp_path / "moved", b"svm._classes", b"svm._earlier"))
    ).report.errors
    assert (error.code, error.expected, error.observed) == ("LoadFailed", "1.8.0", "1.9.1")
    assert "No module named 'sklearn.svm._earlier'" in error.message


async def test_code_from_another_python_is_refused_before_it_runs(estimators, saved, tmp_path):
    # A function starts with RESUME and then LOAD_GLOBAL, which Python 3.12 follows with one slot fewer.
    start = b"\x97\x00t\x01" + bytes(10)
    folder = edited(saved / "cloudpickle", tmp_path / "newer", start, start[:-2] + b"\x09\x00")
    (error,) = (await estimators.verify(folder)).report.errors
    assert "another Python compiled, and the server has Python 3.11" in error.message


async def test_a_class_of_the_users_own_module_is_served_by_the_contract(estimators, tmp_path):
    (tmp_path / "rules.py").write_text("class Total:\n    def predict(self, rows): return rows.sum(axis=1)\n")
    (tmp_path / "model.pkl").write_bytes(pickle.PROTO + b"\x02crules\nTotal\n)\x81.")
    given = [("rows", "FP32", ["batch", 2])]
    await estimators.serve(tmp_path, contract=contract(given, [("predict", "FP32", ["batch"])]))
    assert estimators.infer(estimators.name, rows=np.float32([[1, 2], [3, 4]]))["predict"].tolist() == [3, 7]
    outcome = await estimators.verify(
        tmp_path, contract=contract(given, [("predict_proba", "FP32", ["batch", 2])])
    )
    assert outcome.errors == ["OutputMissing"]
