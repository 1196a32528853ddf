"""A real MLServer, from PyPI. Its model `doubler` gives scores, twice its features, both FP32 [-1, 4]."""

import json
from contextlib import contextmanager
from types import SimpleNamespace

from modelpact.sandbox.packages import environment
from tests.scenarios.cluster import fetch
from tests.servers.processes import free_port, listens, running

RUNTIME = """
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceResponse

class Doubler(MLModel):
    async def predict(self, payload):
        scores = NumpyCodec.encode_output("scores", 2 * NumpyCodec.decode_input(payload.inputs[0]))
        return InferenceResponse(model_name=self.name, outputs=[scores])
"""


@contextmanager
def mlserver(folder):
    program = environment("mlserver", ["python=3.11", "pip"], ["mlserver==1.7.1"]) / "bin/mlserver"
    http, grpc = free_port(), free_port()
    settings = {"host": "127.0.0.1", "http_port": http, "grpc_port": grpc}
    tensors = {
        side: [{"name": name, "datatype": "FP32", "shape": [-1, 4]}]
        for side, name in (("inputs", "features"), ("outputs", "scores"))
    }
    (folder / "runtime.py").write_text(RUNTIME)
    (folder / "settings.json").write_text(
        json.dumps(settings | {"metrics_endpoint": None, "parallel_workers": 0})
    )
    (folder / "model-settings.json").write_text(
        json.dumps({"name": "doubler", "implementation": "runtime.Doubler", **tensors})
    )

    def ready():
        try:
            return listens(grpc) and fetch(f"http://127.0.0.1:{http}/v2/models/doubler/ready")
        except OSError:
            return False

    with running([program, "start", "."], folder, {}, ready):
        yield SimpleNamespace(http=f"http://127.0.0.1:{http}", grpc=f"grpc://127.0.0.1:{grpc}")
