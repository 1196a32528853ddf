"""Puts MiniLM (90 MB, Apache-2.0) and its vocabulary into the folder `models`."""

import os
import sys
from pathlib import Path
from urllib.request import urlretrieve

HUB = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
FILES = {
    "onnx/model.onnx": "models/minilm/1/model.onnx",
    "tokenizer.json": "models/tokenizer/1/tokenizer.json",
}

for name, target in FILES.items():
    Path(target).parent.mkdir(exist_ok=True)
    try:
        urlretrieve(f"{HUB}/Xenova/all-MiniLM-L6-v2/resolve/main/{name}", target)
    except OSError as error:
        sys.exit(f"cannot run here: {HUB} did not send {name}: {error}")
