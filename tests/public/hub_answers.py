"""Saves what a published model answers in its own library: hub_answers.py TASK REPOSITORY FOLDER.

FOLDER has texts.json and images/, and gets answers.npy. Each input is run alone.
"""

import json
import sys
from pathlib import Path

import numpy as np

task, repository, folder = sys.argv[1], sys.argv[2], Path(sys.argv[3])
texts = json.loads((folder / "texts.json").read_text())
images = sorted(map(str, (folder / "images").iterdir()))


def embeddings():
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(repository).encode(texts, batch_size=1)


def relevance():
    from sentence_transformers import CrossEncoder

    return CrossEncoder(repository).predict(list(zip(reversed(texts), texts, strict=True)), batch_size=1)


def scores(inputs, **options):
    """A pipeline's scores, in the order of the classes."""
    from transformers import pipeline

    classify = pipeline(task, repository)
    count = classify.model.config.num_labels
    # ImageNet has two classes called "crane".
    classify.model.config.id2label = {index: index for index in range(count)}
    answers = classify(inputs, top_k=count, **options)
    return [
        [entry["score"] for entry in sorted(answer, key=lambda entry: entry["label"])] for answer in answers
    ]


def timm_scores():
    import timm
    import torch
    from PIL import Image, ImageOps

    model = timm.create_model(f"hf_hub:{repository}", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    upright = (ImageOps.exif_transpose(Image.open(image)).convert("RGB") for image in images)
    with torch.no_grad():
        return [model(prepare(image)[None]).softmax(-1).numpy() for image in upright]


ANSWERS = {
    "feature-extraction": embeddings,
    "text-ranking": relevance,
    "text-classification": lambda: scores(texts, truncation=True),
    "image-classification": lambda: timm_scores() if repository.startswith("timm/") else scores(images),
}
np.save(folder / "answers.npy", ANSWERS[task]())
