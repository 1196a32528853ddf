"""Tiny Hugging Face models that the real libraries save, real text and images, and the libraries' answers."""

import io
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import yaml
from PIL import Image
from sklearn import datasets
from uv import find_uv_bin

from modelpact.sandbox import packages
from modelpact.sandbox.layout import FRAMEWORKS
from tests.command import modelpact
from tests.servers.index import pinned_wheels

SHARED = (
    *(
        "filelock==4.7.0",
        "fsspec==2026.9.0",
        "hf-xet==1.8.2",
        "idna==3.22",
        "packaging==26.4",
        "pyyaml==6.0.5",
    ),
    *("regex==2026.12.32", "safetensors==0.8.0", "tqdm==4.70.2", "typing-extensions==4.16.0"),
    *("scikit-learn==1.9.1", "scipy==1.17.1", "joblib==1.6.0", "cloudpickle==3.1.3", "narwhals==2.31.0"),
    *("threadpoolctl==3.8.0", "sentencepiece==0.2.3", "protobuf==7.37.1"),
)
# The newest releases that the runners allow, with all that they need but PyTorch, torchvision and NumPy.
NEWEST = (
    *SHARED,
    *("transformers==5.27.1", "sentence-transformers==6.3.0", "timm==1.0.32", "pillow==13.0.0"),
    *("huggingface-hub==2.9.0", "tokenizers==0.23.3", "kernels==0.19.3", "tomlkit==0.15.3"),
    *("httpx2==2.18.4", "httpcore2==2.18.4", "h11==0.16.0", "anyio==4.17.0", "truststore==0.10.5"),
    *("typer==0.34.0", "click==8.5.1", "shellingham==1.5.4", "annotated-doc==0.0.7", "rich==15.0.0"),
    *("markdown-it-py==4.4.0", "mdurl==0.1.2", "pygments==2.21.1"),
    *("pydantic==2.14.4", "pydantic-core==2.50.5", "annotated-types==0.9.0", "typing-inspection==0.4.5"),
)
_PROGRAM = Path(__file__).parent / "servers/programs/huggingface_models.py"

_DESCRIPTIONS = datasets.load_iris().DESCR, datasets.load_wine().DESCR
# Paragraphs of up to many times a model's tokens, and the odd ones that clients send. Reversed, they are
# a reranker's queries, so the first and the last make a pair of long texts.
TEXTS = [
    _DESCRIPTIONS[0],
    *(" ".join(part.split()) for text in _DESCRIPTIONS for part in text.split("\n\n")[-12:-4]),
    "Fisher's Iris",
    "Grüße aus Köln 🙂",
    " ",
    "",
    _DESCRIPTIONS[1],
]


def encoded(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def _images():
    """scikit-learn's two photographs, and one of them in each way that needs converting."""
    temple, flower = (
        Image.fromarray(datasets.load_sample_image(f"{name}.jpg")) for name in ("china", "flower")
    )
    small, sideways = temple.resize((96, 64)), Image.Exif()
    sideways[0x0112] = 6
    translucent = small.copy()
    translucent.putalpha(flower.convert("L").resize(small.size))
    return [
        encoded(temple, "JPEG"),
        encoded(flower, "JPEG"),
        encoded(small, "JPEG", exif=sideways),
        encoded(small.convert("CMYK"), "JPEG"),
        encoded(small.convert("L"), "PNG"),
        encoded(small.convert("P"), "GIF"),
        encoded(translucent, "PNG"),
        encoded(small, "WEBP"),
        encoded(Image.new("RGB", (3, 3)), "BMP"),
    ]


IMAGES = _images()


def column(elements):
    files = [element.encode() if isinstance(element, str) else element for element in elements]
    return np.array(files, object).reshape(-1, 1)


INPUTS = {
    "text": column(TEXTS),
    "query": column(reversed(TEXTS)),
    "document": column(TEXTS),
    "image": column(IMAGES),
}


def write_inputs(folder):
    """Write TEXTS and IMAGES for a program in another environment to read."""
    (folder / "texts.json").write_text(json.dumps(TEXTS))
    (folder / "images").mkdir()
    for number, image in enumerate(IMAGES):
        (folder / "images" / str(number)).write_bytes(image)


def save_models(folder, names, pins=NEWEST):
    """Save each model in a folder of its name, with the library's answers to INPUTS in NAME.npy."""

    def install(target, _lock):
        options = ["--quiet", "--no-config", "--no-cache", "--no-deps", "--offline", f"--python={python}"]
        wheels = pinned_wheels(*pins).glob("*.whl")
        subprocess.run([find_uv_bin(), "pip", "install", *options, f"--target={target}", *wheels], check=True)

    (torch := FRAMEWORKS["huggingface"]).install()
    python = torch.prefix / "bin/python"
    libraries = packages.build_once(packages.cache_path("huggingface", pins), install)
    write_inputs(folder)
    variables = {"PYTHONPATH": str(libraries), "HF_HOME": str(folder / "home"), "HF_HUB_OFFLINE": "1"}
    subprocess.run([python, "-W", "ignore", _PROGRAM, folder, *names], env=variables, check=True)
    return folder


def publish(hub, folder, *options):
    """Push a model to the hub, and return the spec that `init` prints for it."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    hub.push({path.relative_to(folder).as_posix(): path.read_bytes() for path in files})
    printed = modelpact("init", f"hf://{hub.name}", *options, env=os.environ | hub.environ)
    assert printed.returncode == 0, printed.stderr
    return yaml.safe_load(printed.stdout)["spec"]


def assert_as_the_library(served, folder):
    expected = np.load(folder.with_suffix(".npy"))
    assert np.ptp(expected, axis=0).max() > 0.01, "the model gives every input much the same answer"
    np.testing.assert_allclose(served, expected.reshape(len(expected), -1), rtol=1e-3, atol=1e-4)
