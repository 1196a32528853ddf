"""From a folder, through the hub and `init`, to a verified Hugging Face model on a real Triton."""

import os
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np

from modelpact.artifacts.hub_selection import hub_selector
from modelpact.artifacts.inspection import inspect_model
from modelpact.library.local_packages import with_local_packages
from modelpact.library.progress import SILENT
from modelpact.probes.loading import ModelLoader
from modelpact.probes.suite import FULL
from modelpact.probes.verification import VerificationInput, verify_model
from modelpact.protocols.endpoints import connect
from modelpact.protocols.v2_grpc import ModelControl
from modelpact.sandbox.triton import local_triton
from modelpact.storage.fetching import fetch
from tests.huggingface import INPUTS, assert_as_the_library, publish
from tests.integration.probes.lab import Outcome
from tests.integration.sandbox.server import Server
from tests.models import resource
from tests.servers.hub import hub_server
from tests.servers.index import pinned_index

# Memory sends requests for seconds on end. The scenario and the published models have it.
_SUITE = {name: probe for name, probe in FULL.items() if name != "Memory"}


class HubServing(Server):
    """Verifies models as `modelpact verify` does. The last one stays loaded, as `name`."""

    def __init__(self, repository, triton, hub):
        super().__init__(repository, triton)
        self.triton, self.hub, self.name = triton, hub, None

    async def verify(self, spec):
        if self.name:
            self.client.unload_model(self.name)
        self.name = next(self._names)
        asked, into = resource(self.name, **spec), self.repository.with_name(self.name)
        selector = hub_selector(asked.spec.model, self.name)
        fetched = await fetch(asked.spec.model.uri, into, self.hub.environ, selector=selector)
        urls, control = (f"grpc://{self.triton.grpc}", self.triton.http), ModelControl(self.triton.grpc)
        loader = ModelLoader(control, self.repository, urls)
        try:
            inspection = inspect_model(asked, fetched.root)
            inspection = await with_local_packages(inspection, control, self.repository, SILENT)
            async with connect(*urls, model=self.name) as server:

                async def load():
                    return loader.with_unbatched_copy(server, await loader.load(inspection))

                return Outcome(
                    (await verify_model(VerificationInput(asked, inspection), load, suite=_SUITE)).report
                )
        finally:
            await control.close()

    async def assert_serves_as_the_library(self, folder, *options):
        """The resource that `init` prints passes, and concurrent requests get the library's answers."""
        spec = publish(self.hub, folder, *options)
        outcome = await self.verify(spec)
        assert outcome.passed("Encodings", "RowsKept", "RowIndependence", "OrdinaryInputs"), outcome
        inputs = {tensor["name"]: INPUTS[tensor["name"]] for tensor in spec["contract"]["inputs"]}
        sent = [
            self.submit(self.name, **{name: rows[start : start + 4] for name, rows in inputs.items()})
            for start in range(0, len(next(iter(inputs.values()))), 4)
        ]
        (output,) = spec["contract"]["outputs"]
        served = np.concatenate([request.result(120)[output["name"]] for request in sent])
        assert_as_the_library(served, folder)


@contextmanager
def hub_serving(folder, pins):
    """Its Triton installs these releases of the libraries."""
    (repository := folder / "repository").mkdir()
    with (
        pinned_index(*pins) as index,
        patch.dict(os.environ, index.variables),
        hub_server() as hub,
        local_triton(repository) as triton,
    ):
        serving = HubServing(repository, triton, hub)
        yield serving
        serving.client.close()
