"""scikit-learn models as users save them, on NumPy 2, and what serving them must answer."""

import json
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path

import numpy as np
import yaml
from uv import find_uv_bin

from modelpact.artifacts.inspection import inspect_model
from modelpact.library.local_packages import with_local_packages
from modelpact.library.progress import SILENT
from modelpact.probes.loading import ModelLoader
from modelpact.probes.verification import VerificationInput, verify_model
from modelpact.protocols.endpoints import connect
from modelpact.protocols.v2_grpc import ModelControl
from modelpact.sandbox import layout, packages
from tests import models
from tests.integration.probes.lab import Outcome
from tests.integration.sandbox.server import Server
from tests.servers.index import pinned_wheels
from tests.unit.cli.running import run

# What a model of scikit-learn needs. The pandas is one that the local Triton's NumPy 1 suits.
PINS = (
    *("scikit-learn==1.9.1", "scipy==1.17.1", "joblib==1.6.0", "cloudpickle==3.1.3", "narwhals==2.31.0"),
    *("threadpoolctl==3.8.0", "pandas==3.0.6", "python-dateutil==4.0.0", "tzdata==2026.6"),
    *("skops==0.16.0", "prettytable==3.19.0", "wcwidth==0.9.7", "packaging==26.4"),
)
_PROGRAM = Path(__file__).parent / "servers/programs/sklearn_models.py"


def environment(pins, numpy="numpy==2.4.6"):
    """The local Triton's Python, and the variables with which it has these packages."""

    def install(target, _lock):
        wheels = [*pinned_wheels(*pins).glob("*.whl"), *pinned_wheels(numpy).glob("*.whl")]
        options = ["--quiet", "--no-config", "--no-cache", "--no-deps", "--offline", f"--python={python}"]
        subprocess.run([find_uv_bin(), "pip", "install", *options, f"--target={target}", *wheels], check=True)

    python = layout.environment() / "bin/python"
    libraries = packages.build_once(packages.cache_path("estimators", [*pins, numpy]), install)
    return python, {"PYTHONPATH": str(libraries), "OMP_NUM_THREADS": "1"}


def save_models(folder, names, pins=PINS, numpy="numpy==2.4.6"):
    """Save each model in a folder of its name, with NAME.json beside that."""
    python, variables = environment(pins, numpy)
    subprocess.run([python, "-W", "ignore", _PROGRAM, folder, *names], env=variables, check=True)
    return folder


def printed_spec(folder):
    result = run("init", folder, input=None)
    assert result.exit_code == 0, result.output
    return yaml.safe_load(result.stdout)["spec"]


def known_rows(folder, contract):
    """The rows that were saved with a model as the contract's inputs, and the library's answers to them."""
    known = json.loads(folder.with_suffix(".json").read_text())
    inputs = {}
    for tensor in contract["inputs"]:
        columns = [known["columns"][name]] if (name := tensor["name"]) in known["columns"] else None
        dtype = {"BYTES": object, "BOOL": bool, "INT64": np.int64, "FP32": np.float32}.get(
            tensor["dtype"], float
        )
        inputs[name] = np.array(columns or list(known["columns"].values()), dtype).T
    return inputs, {name: np.array(answer) for name, answer in known["answers"].items()}


def assert_same(served, expected):
    expected = expected.reshape(len(expected), -1)
    if served.dtype == object:
        assert np.char.decode(served.astype(bytes)).tolist() == expected.tolist()
    else:
        np.testing.assert_allclose(served, expected, rtol=1e-6, atol=1e-9, strict=False)


class Estimators(Server):
    """Verifies models on one Triton as `modelpact verify` does, and leaves the last one loaded."""

    def __init__(self, repository, triton):
        super().__init__(repository, triton)
        self.triton, self.name = triton, None

    @asynccontextmanager
    async def _prepared(self, folder, spec):
        if self.name:
            self.client.unload_model(self.name)
        self.name = next(self._names)
        urls, control = (f"grpc://{self.triton.grpc}", self.triton.http), ModelControl(self.triton.grpc)
        try:
            inspection = inspect_model(models.resource(self.name, **spec), folder)
            inspection = await with_local_packages(inspection, control, self.repository, SILENT)
            yield inspection, ModelLoader(control, self.repository, urls)
        finally:
            await control.close()

    async def serve(self, folder, **spec):
        async with self._prepared(folder, spec) as (inspection, loader):
            await loader.load(inspection)

    async def verify(self, folder, **spec):
        async with (
            self._prepared(folder, spec) as (inspection, loader),
            connect(*loader.urls, model=self.name) as server,
        ):

            async def load():
                return loader.with_unbatched_copy(server, await loader.load(inspection))

            return Outcome(
                (await verify_model(VerificationInput(inspection.resource, inspection), load)).report
            )

    def assert_answers_as_the_library(self, folder, contract):
        """Send the rows as concurrent requests of two, which Triton merges as they come."""
        inputs, answers = known_rows(folder, contract)
        starts = range(0, len(next(iter(inputs.values()))), 2)
        sent = [
            self.submit(self.name, **{name: rows[at : at + 2] for name, rows in inputs.items()})
            for at in starts
        ]
        served = [request.result(60) for request in sent]
        for name in (tensor["name"] for tensor in contract["outputs"]):
            assert_same(np.concatenate([answer[name] for answer in served]), answers[name])

    async def assert_passes_as_init_prints_it(self, folder):
        spec = printed_spec(folder)
        outcome = await self.verify(folder, **spec)
        assert outcome.passed("RowIndependence", "RowsKept", "Repeatability", "Encodings"), outcome
        assert not outcome.report.violations, outcome
        self.assert_answers_as_the_library(folder, spec["contract"])
