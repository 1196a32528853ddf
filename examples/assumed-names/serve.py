"""Runs a command with --endpoint added, while a stand-in for ONNX Runtime Server serves the model."""

import subprocess
import sys
from pathlib import Path

import modelpact

sys.path.insert(0, str(Path(modelpact.__file__).parents[2]))
from tests.servers.legacy import onnxruntime_server

with onnxruntime_server(Path("model/model.onnx").absolute(), "bert") as url:
    sys.exit(subprocess.call([*sys.argv[1:], "--endpoint", url]))
