"""Every kind of scikit-learn model that the tests can save, and some from earlier releases."""

import pytest

from modelpact.sandbox.triton import local_triton
from tests.estimators import PINS, Estimators, save_models

WITH_OTHER_LIBRARIES = (
    *PINS,
    *("xgboost-cpu==3.2.0", "lightgbm==4.7.0", "imbalanced-learn==0.14.2", "sklearn-compat==0.1.6"),
)
NAMES = [
    *(
        "table",
        "histograms",
        "targets",
        "clusters",
        "outliers",
        "records",
        "labels",
        "cloudpickle",
        "encoder",
    ),
    *("unscaled-kernel", "unscaled-linear", "bayes", "counts", "pixels"),
    *("kernel", "boosting", "sparse", "xgboost", "lightgbm", "imblearn"),
]
EARLIER = (
    "scipy==1.11.4",
    "joblib==1.1.1",
    "threadpoolctl==3.8.0",
    "pandas==2.1.4",
    "pytz==2024.2",
    *PINS[7:9],
)


@pytest.fixture(scope="module")
def estimators(tmp_path_factory):
    repository = tmp_path_factory.mktemp("repository")
    with local_triton(repository) as triton:
        estimators = Estimators(repository, triton)
        yield estimators
        estimators.client.close()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return save_models(tmp_path_factory.mktemp("estimators"), NAMES, WITH_OTHER_LIBRARIES)


@pytest.mark.parametrize("name", NAMES)
async def test_what_init_prints_passes_and_answers_as_the_library_does(estimators, saved, name):
    await estimators.assert_passes_as_init_prints_it(saved / name)


@pytest.mark.parametrize("release", ["1.1.3", "1.3.2", "1.5.2"])
async def test_a_model_is_served_on_the_release_that_saved_it(estimators, tmp_path, release):
    names = ["forest", "table", "text"]
    save_models(tmp_path, names, (f"scikit-learn=={release}", *EARLIER), "numpy==1.26.4")
    for name in names:
        await estimators.assert_passes_as_init_prints_it(tmp_path / name)
