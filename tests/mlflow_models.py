"""Models as MLflow saves them, and what serving them must answer."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np

from modelpact.contract.arrays import numpy_type
from modelpact.protocols.endpoints import connect
from tests import estimators

PINS = (
    *estimators.PINS,
    *("mlflow-skinny==3.19.0", "annotated-doc==0.0.7", "annotated-types==0.9.0", "anyio==4.17.0"),
    *("cachetools==8.0.5", "certifi==2026.10.19.post1", "cffi==2.1.1", "charset-normalizer==3.5.3"),
    *("click==8.5.1", "cryptography==51.0.1", "databricks-sdk==0.180.0", "fastapi==0.170.8"),
    *("gitdb==4.0.12", "gitpython==3.2.1", "google-auth==2.63.7", "h11==0.16.0", "idna==3.22"),
    *("opentelemetry-api==1.46.2", "opentelemetry-proto==1.46.2", "opentelemetry-sdk==1.46.2"),
    *("opentelemetry-semantic-conventions==0.67b2", "protobuf==7.37.1", "pyasn1==0.6.5"),
    *("pyasn1-modules==0.4.2", "pycparser==3.12", "pydantic==2.14.4", "pydantic-core==2.50.5"),
    *("python-dotenv==1.2.5", "python-multipart==0.0.37", "pyyaml==6.0.5", "requests==2.34.2"),
    *("smmap==5.0.3", "sqlparse==0.6.1", "starlette==1.11.2", "typing-extensions==4.16.0"),
    *("typing-inspection==0.4.5", "urllib3==2.8.1", "uvicorn==0.58.0"),
)
PROGRAM = Path(__file__).parent / "servers/programs/mlflow_models.py"
QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_ALLOW_FILE_STORE": "true", "OMP_NUM_THREADS": "1"}
BATCHING = {"maxBatchSize": 8, "dynamic": {"maxQueueDelay": "5ms"}}


def save_models(python, folder, names, **variables):
    """Save each model in a folder of its name, with NAME.json beside that."""
    variables = {"PATH": os.environ["PATH"], "HOME": str(folder), **QUIET, **variables}
    subprocess.run([python, "-W", "ignore", PROGRAM, folder, *names], env=variables, check=True)
    return folder


def known_requests(folder, signature):
    """Split the rows that were saved with a model into requests of two. Also return MLflow's answers."""
    known = json.loads(folder.with_suffix(".json").read_text())
    inputs, outputs = _arrays(known["inputs"], signature.inputs), _arrays(known["outputs"], signature.outputs)
    starts = range(0, len(next(iter(inputs.values()))), 2)
    return [{name: rows[at : at + 2] for name, rows in inputs.items()} for at in starts], outputs


def _arrays(known, tensors):
    by_name = {tensor.name: tensor for tensor in tensors}
    return {name: _array(values, by_name[name]) for name, values in known.items()}


def _array(values, tensor):
    array = np.array(values, numpy_type(tensor.dtype))
    array = array[:, None] if array.ndim < len(tensor.shape) else array
    return np.vectorize(_encode, [object])(array) if tensor.dtype == "BYTES" else array


def _encode(text):
    return text.encode(errors="surrogateescape")


def assert_same(answers, expected):
    assert expected
    for name, rows in expected.items():
        served = np.concatenate([answer[name] for answer in answers])
        if rows.dtype == object:
            assert served.tolist() == rows.tolist()
        else:
            np.testing.assert_allclose(served, rows, rtol=1e-5, atol=1e-6)


class MLflowModels(estimators.Estimators):
    """Verifies models on one Triton, and compares their answers with MLflow's."""

    async def known_requests(self, folder):
        async with connect(f"grpc://{self.triton.grpc}", model=self.name) as server:
            return known_requests(folder, await server.metadata())

    async def assert_answers_as_mlflow(self, folder, **spec):
        """Verify what `init` prints with batching added, then send rows that Triton merges as they come."""
        outcome = await self.verify(folder, **estimators.printed_spec(folder) | {"batching": BATCHING} | spec)
        assert outcome.verdict == "Pass", outcome
        requests, expected = await self.known_requests(folder)
        sent = [self.submit(self.name, **request) for request in requests]
        assert_same([request.result(60) for request in sent], expected)
        home = self.triton.log.parent
        assert not [*home.rglob("mlruns"), *home.rglob("mlflow.db")]
        return outcome
