"""What is read from a pickle is what the estimator does, for every estimator that scikit-learn has."""

import contextlib
import inspect as introspection

import joblib
import numpy as np
import pytest
from sklearn.base import is_classifier, is_regressor
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.utils import all_estimators, get_tags

from tests.unit.formats.files import inspect, refusal

ROWS, CLASSES = (array[::3] for array in load_iris(return_X_y=True))
NAMES = np.array(["setosa", "versicolor", "virginica"])
SMALL = {"n_estimators": 3, "max_iter": 5, "n_components": 1, "n_clusters": 2, "cv": 2, "n_quantiles": 5}


def made(kind):
    """The estimator with small settings and with members where it needs them, or None."""
    parameters = introspection.signature(kind).parameters
    inner = Ridge() if "Regress" in kind.__name__ else LogisticRegression()
    settings = SMALL | {"estimators": [("a", inner), ("b", inner)], "random_state": 0}
    needs_inner = "estimator" in parameters and "Ada" not in kind.__name__ and "Imputer" not in kind.__name__
    settings |= {"estimator": inner} if needs_inner else {}
    settings = {name: value for name, value in settings.items() if name in parameters}
    lacks = any(found.default is found.empty and name not in settings for name, found in parameters.items())
    is_other = kind.__name__.startswith(("Frozen", "KernelCenterer", "TSNE"))
    return None if lacks or is_other else kind(**settings)


def targets(estimator):
    """Each kind of target that the estimator takes."""
    tags = get_tags(estimator)
    if is_classifier(estimator):
        flags = np.stack([CLASSES == 0, ROWS[:, 1] > 3, CLASSES == 2], axis=1).astype(int)
        single = [NAMES[CLASSES], CLASSES, CLASSES == 1] * tags.target_tags.single_output
        return single + [flags] * (tags.classifier_tags.multi_label or tags.target_tags.multi_output)
    if is_regressor(estimator):
        several = [ROWS[:, :3] + 1] * tags.target_tags.multi_output
        return [CLASSES + 1.0] * tags.target_tags.single_output + several
    return [CLASSES]


def assert_described(estimator, path):
    joblib.dump(estimator, path)
    if not any(hasattr(estimator, name) for name in ("predict", "transform", "score_samples")):
        assert refusal(path).code in ("ArtifactCorrupt", "InvalidSpec")
        return
    contract = inspect(path).interface.contract
    assert sum(tensor.shape[1] for tensor in contract.inputs) == 4
    for tensor in contract.outputs:
        answer = getattr(estimator, tensor.name)(ROWS[:5])
        answer = (answer.toarray() if hasattr(answer, "toarray") else np.asarray(answer)).reshape(5, -1)
        assert tensor.shape[1] in (answer.shape[1], -1), (estimator, tensor)
        assert (tensor.dtype == "BYTES") == (answer.dtype.kind in "OU"), (estimator, tensor)
        assert np.array_equal(answer.astype(tensor.dtype.numpy_name), answer), (estimator, tensor)
        if tensor.values and tensor.values.one_of:
            assert set(answer.flat) <= set(tensor.values.one_of)
        if tensor.values and tensor.values.role:
            np.testing.assert_allclose(answer.sum(axis=1), 1, rtol=1e-6)


def fitted_estimators():
    for _, kind in all_estimators():
        if (estimator := made(kind)) is not None and get_tags(estimator).input_tags.two_d_array:
            for target in targets(estimator):
                # Some take only two classes, or need other settings.
                with contextlib.suppress(ValueError):
                    yield made(kind).fit(ROWS, target)


@pytest.mark.filterwarnings("ignore")
def test_the_contract_is_true_of_each_estimator(tmp_path):
    estimators = list(fitted_estimators())
    assert len({type(estimator) for estimator in estimators}) > 170
    for estimator in estimators:
        assert_described(estimator, tmp_path / "model.joblib")
