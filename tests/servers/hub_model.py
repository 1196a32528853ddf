"""A Hugging Face model on a local Triton, and a Python with the very libraries that serve it."""

import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from modelpact.api.contract import Encoding
from modelpact.api.deployment import ModelDeployment
from modelpact.api.schema import Json
from modelpact.library.devices import LocalDevice
from modelpact.library.local_server import LocalServer
from modelpact.library.manifests import manifest_of
from modelpact.library.model_files import fetch_and_inspect
from modelpact.library.progress import SILENT
from modelpact.protocols.server import InferRequest, Server
from modelpact.sandbox.triton import installation


@dataclass(frozen=True)
class ServedModel:
    server: Server
    # The environment in which `python` imports the packages that were installed for the model.
    environ: dict[str, str]
    python: Path

    async def answer(self, inputs):
        """Return the model's one output."""
        (outputs,) = await self.server.infer(InferRequest(inputs, Encoding.GRPC_RAW, 600))
        (output,) = outputs.values()
        return output


@asynccontextmanager
async def served_model(resource: Json, scratch: Path, path: Path | None = None) -> AsyncIterator[ServedModel]:
    """Load a model as `verify` does. `path` takes the place of its address."""
    manifest = manifest_of(ModelDeployment.model_validate(resource))
    inspection = fetch_and_inspect(manifest.deployment(), path, scratch)
    async with AsyncExitStack() as stack:
        local = LocalServer(manifest, LocalDevice(), scratch / "repository", SILENT)
        loaded = await local.load(inspection, stack)
        files = loaded.inspection.files
        packages = next(content for name, content in files.items() if name.endswith("/__init__.packages"))
        environ = {
            "PYTHONPATH": os.fsdecode(packages),
            "HF_HUB_CACHE": str(scratch / "hub"),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_DISABLE_PROGRESS_BARS": "1",
        }
        yield ServedModel(loaded.server, os.environ | environ, installation().python)
