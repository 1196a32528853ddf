"""The two servers that have no metadata call."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from modelpact.sandbox.packages import environment
from tests.scenarios.cluster import fetch
from tests.servers.processes import free_port, listens, running

PROGRAMS = Path(__file__).with_name("programs")
# One of Paddle Serving's pinned requirements was withdrawn, so they are named here in its place.
PADDLE_NEEDS = [
    "protobuf<3.21",
    "numpy<1.24",
    "grpcio",
    "flask",
    "pyyaml",
    "six",
    "requests",
    "pillow",
    "pytest",
]
PADDLE_WHEELS = [f"paddle-serving-{part}==0.9.0" for part in ("server", "client", "app")]
PADDLE_PORT = 18080
ENCLOSURE = [sys.executable, PROGRAMS / "enclosure.py"]


@contextmanager
def onnxruntime_server(model, name):
    """A stand-in, on the last ONNX Runtime whose source held the server. Gives its address."""
    wheels = ["onnxruntime==1.11.1", "onnx==1.12.0", "numpy<2"]
    python, port = environment("onnxruntime-1.11", ["python=3.9", "pip"], wheels) / "bin/python", free_port()
    command = [python, PROGRAMS / "onnxruntime_server.py", model, name, str(port)]
    with running(command, model.parent / f"server-{port}", {}, lambda: listens(port)):
        yield f"http://127.0.0.1:{port}"


def why_not_enclosed():
    why = subprocess.run(ENCLOSURE, capture_output=True, text=True).stderr.strip()
    return why and f"Paddle Serving listens on every interface, and {why}"


@contextmanager
def paddle_serving(folder, *service):
    """The real one, running a script that serves on PADDLE_PORT. It listens everywhere, so it is enclosed."""
    wheels = ["--no-deps", "--no-binary=func_timeout", "func_timeout==4.3.5", *PADDLE_WHEELS]
    python = environment("paddle-serving", ["python=3.8", "pip", *PADDLE_NEEDS], wheels) / "bin/python"
    url = f"http://127.0.0.1:{(port := free_port())}"

    def ready():
        try:
            return "err_no" in json.loads(fetch(f"{url}/any/prediction", {}))
        except OSError:
            return False

    with running([*ENCLOSURE, str(port), str(PADDLE_PORT), python, *service], folder, {}, ready):
        yield url
