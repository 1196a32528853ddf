"""Tiny Hugging Face models in rarer forms, and on the oldest libraries that the runners allow."""

import pytest

from tests.huggingface import NEWEST, SHARED, publish, save_models
from tests.integration.formats.hub_serving import hub_serving

OLDEST = (
    *SHARED,
    *("transformers==4.57.1", "sentence-transformers==5.1.0", "timm==1.0.20", "pillow==11.3.0"),
    *("huggingface-hub==0.36.2", "tokenizers==0.22.2", "requests==2.34.2", "urllib3==2.5.0"),
    *("certifi==2026.10.19.post1", "charset-normalizer==3.5.3"),
)
TRUST = ["--trust-remote-code"]
# Each with the options that `init` needs for it.
RARER = {
    "bare_encoder": [],
    "saved_reranker": [],
    "multi_label": [],
    "decoder_classifier": [],
    "regressor": [],
    "static_embedder": [],
    "pickled": TRUST,
    "own_code": TRUST,
}
USUAL = ["embedder", "classifier", "saved_reranker", "vit", "timm_resnet"]


@pytest.fixture(scope="module")
def saved_by_newest(tmp_path_factory):
    return save_models(tmp_path_factory.mktemp("newest"), [*RARER, "lacking_a_layer"])


@pytest.fixture(scope="module")
def saved_by_oldest(tmp_path_factory):
    return save_models(tmp_path_factory.mktemp("oldest"), USUAL, OLDEST)


@pytest.fixture(scope="class")
def serving(request, tmp_path_factory):
    with hub_serving(tmp_path_factory.mktemp("serving"), request.cls.pins) as serving:
        yield serving


class TestOnTheNewest:
    pins = NEWEST

    @pytest.mark.parametrize("name", RARER)
    async def test_a_rarer_form_is_served_as_the_library_runs_it(self, serving, saved_by_newest, name):
        await serving.assert_serves_as_the_library(saved_by_newest / name, *RARER[name])

    @pytest.mark.parametrize("name", ["embedder", "saved_reranker"])
    async def test_what_the_oldest_saved_gets_its_answers(self, serving, saved_by_oldest, name):
        await serving.assert_serves_as_the_library(saved_by_oldest / name)

    async def test_weights_that_only_the_load_finds_missing_are_never_served(self, serving, saved_by_newest):
        outcome = await serving.verify(publish(serving.hub, saved_by_newest / "lacking_a_layer"))
        assert outcome.errors == ["LoadFailed"], outcome
        assert "random ones are never served" in outcome.report.errors[0].message


class TestOnTheOldest:
    pins = OLDEST

    @pytest.mark.parametrize("name", USUAL)
    async def test_each_task_is_served_as_the_library_runs_it(self, serving, saved_by_oldest, name):
        await serving.assert_serves_as_the_library(saved_by_oldest / name)
