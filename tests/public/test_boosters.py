"""Models that old and new releases of XGBoost and LightGBM saved, against what each release predicts."""

import pytest

from modelpact.sandbox.layout import BASE
from tests import boosters
from tests.integration.formats.conftest import serving  # noqa: F401
from tests.unit.formats.files import refusal

# One for each change in how XGBoost writes a model. The newest needs a newer Python.
RELEASES = {
    **dict.fromkeys(("xgboost==0.90", "xgboost==1.2.1", "xgboost==1.7.6", "xgboost-cpu==2.1.4"), BASE),
    **dict.fromkeys(("lightgbm==2.3.1", "lightgbm==3.3.5"), BASE),
    "xgboost-cpu==3.4.1": ("python=3.12", "pip"),
}


@pytest.mark.parametrize("release", RELEASES)
def test_each_model_answers_as_that_release_does_or_is_refused(serving, tmp_path, release):  # noqa: F811
    models = [
        path
        for path in sorted(boosters.train(tmp_path, [release], RELEASES[release]).iterdir())
        if path.is_dir()
    ]
    assert len(models) > 10
    for model in models:
        if model.name in boosters.REFUSED:
            assert boosters.REFUSED[model.name] in refusal(model).message
        else:
            boosters.assert_answers_as_its_library(serving, model)
