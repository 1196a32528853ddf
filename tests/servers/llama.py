"""A real llama.cpp, from conda-forge, which serves Hugging Face's SmolLM2-135M-Instruct as `smollm`."""

import asyncio
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from modelpact.contract.catalogue import ViolationError
from modelpact.sandbox.packages import build_once, cache_path, environment
from modelpact.storage.fetching import StorageUnavailableError, fetch_file
from tests.scenarios.cluster import fetch
from tests.servers.processes import free_port, running

MODEL = "smollm"
SOURCE = "hf://HuggingFaceTB/SmolLM2-135M-Instruct@12fd25f77366fa6b3b4b768ec3050bf629380bac"
FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
CONVERTER = Path(__file__).with_name("programs") / "to_gguf.py"


def programs():
    specs = ["llama.cpp ==9222 cpu*", "python=3.11", "pip"]
    return environment("llama", specs, ["gguf==0.19.0", "numpy==2.4.6"]) / "bin"


def published_files():
    """Return a folder with the model's files, or skip the test if the hub does not give them."""

    def download(folder, _):
        for name in FILES:
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                shutil.move(asyncio.run(fetch_file(f"{SOURCE}/{name}", Path(scratch), os.environ)), folder)

    try:
        return build_once(cache_path("smollm", [SOURCE, FILES]), download)
    except (StorageUnavailableError, ViolationError) as error:
        pytest.skip(f"the model cannot be had: {error.violation.message}")


def gguf_file(*damage):
    def convert(folder, _):
        subprocess.run([programs() / "python", CONVERTER, source, folder / "model.gguf", *damage], check=True)

    source = published_files()
    return build_once(cache_path("gguf", [SOURCE, CONVERTER.read_text(), damage]), convert) / "model.gguf"


@contextmanager
def llama_server(folder, *flags, context=1024, slots=2, damage=None):
    """Gives `.url`, `.models` and the `.context` of one slot. `damage` is one of the converter's."""
    weights, port = gguf_file(damage) if damage else gguf_file(), free_port()
    url = f"http://127.0.0.1:{port}"
    command = [programs() / "llama-server", "--model", weights, "--alias", MODEL, "--offline", "--no-webui"]
    command += ["--host", "127.0.0.1", "--port", port, "--threads", 1]
    command += ["--ctx-size", context, "--parallel", slots, *flags]

    def ready():
        try:
            return fetch(f"{url}/health")
        except OSError:
            return False

    with running([*map(str, command)], folder, {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}, ready):
        yield SimpleNamespace(url=url, models=(MODEL,), context=context // slots)
