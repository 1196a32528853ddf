"""Each task's answers against the libraries' own. tests/scenarios/test_huggingface.py has timm in a pool."""

import base64

import numpy as np
import pytest
from PIL import Image
from tritonclient.utils import InferenceServerException

from tests.huggingface import IMAGES, NEWEST, TEXTS, column, encoded, save_models
from tests.integration.formats.hub_serving import hub_serving


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return save_models(tmp_path_factory.mktemp("saved"), ["embedder", "classifier", "reranker", "vit"])


@pytest.fixture(scope="module")
def serving(tmp_path_factory):
    with hub_serving(tmp_path_factory.mktemp("serving"), NEWEST) as serving:
        yield serving


def assert_each_fails_alone(serving, name, good, errors):
    """Send bad requests at once with good ones, which Triton merges with them as they come."""
    (expected,) = serving.infer(serving.name, **{name: column(good[:1])}).values()
    elements = [element for pair in zip(errors, good * len(errors), strict=False) for element in pair]
    sent = [(element, serving.submit(serving.name, **{name: column([element])})) for element in elements]
    for element, request in sent:
        if element in errors:
            with pytest.raises(InferenceServerException, match=errors[element]):
                request.result(120)
        else:
            np.testing.assert_allclose(*request.result(120).values(), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["embedder", "reranker"])
async def test_sentence_transformers_are_served_as_the_library_runs_them(serving, saved, name):
    await serving.assert_serves_as_the_library(saved / name)


async def test_texts_are_classified_as_the_pipeline_does_and_a_bad_one_fails_alone(serving, saved):
    await serving.assert_serves_as_the_library(saved / "classifier")
    errors = {b"caf\xe9": "must be UTF-8", b"a" * 100_001: "the limit is 100,000"}
    assert_each_fails_alone(serving, "text", TEXTS[:1], errors)


async def test_images_are_classified_as_the_pipeline_does_and_a_bad_one_fails_alone(serving, saved):
    await serving.assert_serves_as_the_library(saved / "vit")
    photograph = IMAGES[0]
    in_base64 = base64.b64encode(photograph)
    errors = {
        b"": "must be a file in JPEG",
        b"http://127.0.0.1/photograph.jpg": "must be a file in JPEG",
        b"%!PS-Adobe-3.0 EPSF-3.0\n\xff": "must be a file in JPEG",
        photograph[: len(photograph) // 2]: "damaged",
        encoded(Image.new("1", (9000, 9000)), "PNG"): "more than 64,000,000 pixels",
        encoded(Image.new("1", (15000, 15000)), "PNG"): "more than 64,000,000 pixels",
        encoded(Image.new("1", (60000, 1)), "PNG"): "100 times the other",
    }
    assert_each_fails_alone(
        serving, "image", [photograph, in_base64, b"data:image/jpeg;base64," + in_base64], errors
    )
