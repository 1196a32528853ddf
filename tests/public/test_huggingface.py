"""Published Hugging Face models go from `init hf://` to `verify`, and answer as in their own library."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.request import urlretrieve

import numpy as np
import pytest
import yaml

from modelpact.api.deployment import Task
from tests.generated import ROOT
from tests.huggingface import INPUTS, write_inputs
from tests.public.test_public_models import init, passes
from tests.servers.hub_model import served_model

HUB = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MODELS = {
    MINILM: Task.EMBEDDING,
    "intfloat/e5-small-v2": Task.EMBEDDING,
    # A SentencePiece vocabulary, and vectors that are not normalised.
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": Task.EMBEDDING,
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": Task.TEXT_CLASSIFICATION,
    "cross-encoder/ms-marco-MiniLM-L6-v2": Task.RERANKING,
    "google/vit-base-patch16-224": Task.IMAGE_CLASSIFICATION,
    "microsoft/resnet-50": Task.IMAGE_CLASSIFICATION,
    "timm/resnet18.a1_in1k": Task.IMAGE_CLASSIFICATION,
}


@pytest.fixture
def scratch(tmp_path):
    """A folder for the weights. pytest would keep them all."""
    yield tmp_path
    shutil.rmtree(tmp_path)


def library_answers(model, task, repository, folder):
    """The library fetches the model by itself, so a file that modelpact leaves out would show."""
    write_inputs(folder)
    script = Path(__file__).with_name("hub_answers.py")
    subprocess.run([model.python, script, task, repository, folder], env=model.environ, check=True)
    answers = np.load(folder / "answers.npy")
    return answers.reshape(len(answers), -1)


def test_every_task_has_a_model():
    assert set(MODELS.values()) == set(Task)


@pytest.mark.parametrize("repository", MODELS)
async def test_a_published_model_passes_and_answers_as_its_library_does(repository, scratch):
    resource = init(f"hf://{repository}")

    assert re.fullmatch(rf"hf://{repository}@[0-9a-f]{{40}}", resource["spec"]["model"]["uri"])
    assert passes(resource) >= {"Packages", "RowIndependence", "DynamicBatching"}
    async with served_model(resource, scratch) as model:
        names = [tensor["name"] for tensor in resource["spec"]["contract"]["inputs"]]
        served = await model.answer({name: INPUTS[name] for name in names})
        expected = library_answers(model, MODELS[repository], repository, scratch)
    np.testing.assert_allclose(served, expected, rtol=1e-3, atol=2e-5)


async def test_published_weights_are_pooled_by_their_first_token_where_the_files_say_so(scratch):
    folder = scratch / "files"
    (folder / "1_Pooling").mkdir(parents=True)
    for name in (
        "config.json",
        "modules.json",
        "model.safetensors",
        "tokenizer.json",
        "tokenizer_config.json",
    ):
        urlretrieve(f"{HUB}/{MINILM}/resolve/main/{name}", folder / name)
    pooling = {
        "word_embedding_dimension": 384,
        "pooling_mode_cls_token": True,
        "pooling_mode_mean_tokens": False,
    }
    (folder / "1_Pooling/config.json").write_text(json.dumps(pooling))

    async with served_model(init(folder), scratch) as model:
        served = await model.answer({"text": INPUTS["text"]})
        expected = library_answers(model, Task.EMBEDDING, folder, scratch)
    np.testing.assert_allclose(served, expected, rtol=1e-3, atol=2e-5)


async def test_the_example_of_an_ensemble_answers_as_the_model_that_it_takes_apart(scratch):
    example = shutil.copytree(ROOT / "examples/ensemble", scratch / "example")
    subprocess.run([sys.executable, "download.py"], cwd=example, check=True)
    ensemble, texts = yaml.safe_load((example / "resource.yaml").read_text()), {"text": INPUTS["text"][:8]}
    (scratch / "whole").mkdir()

    async with (
        served_model(ensemble, scratch, example / "models") as parts,
        served_model(init(f"hf://{MINILM}"), scratch / "whole") as whole,
    ):
        np.testing.assert_allclose(await parts.answer(texts), await whole.answer(texts), atol=2e-5)
