"""Serving one model on a local Triton, set up as its pod would be."""

import asyncio
import os
from collections.abc import Iterable
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from modelpact.artifacts.inspection import Inspection
from modelpact.artifacts.repository import with_copies_for_python
from modelpact.contract.diagnosis import summarize_error
from modelpact.formats.base import ModelConfig
from modelpact.formats.table import SPECS
from modelpact.library.devices import LocalDevice, pod_settings
from modelpact.library.errors import CannotCheckError
from modelpact.library.local_packages import with_local_packages
from modelpact.library.manifests import Manifest
from modelpact.library.progress import ProgressListener
from modelpact.probes.loading import ModelLoader
from modelpact.probes.verification import LoadedModel
from modelpact.protocols.endpoints import connect
from modelpact.protocols.v2_grpc import ModelControl
from modelpact.render.pbtxt import ENSEMBLE, backend_of, clear_newer_fields
from modelpact.render.pod import triton_flags
from modelpact.sandbox.environment import PodVariables, resolve_pod_variables
from modelpact.sandbox.layout import RELEASE as LOCAL_RELEASE
from modelpact.sandbox.memory import session_memory
from modelpact.sandbox.triton import installation, local_triton

LOCAL_BACKENDS = (*(spec.backend for spec in SPECS if spec.runs_locally), ENSEMBLE)


@dataclass
class LocalServer:
    """Starts a Triton for each load of a resource's model."""

    manifest: Manifest
    device: LocalDevice
    repository: Path
    progress: ProgressListener
    # What the progress calls the model.
    subject: str = "the model"
    # The log of the Triton that started last. None until one has.
    log: Path | None = None
    # What it says its version is. None until one has answered.
    version: str | None = None
    # The model as it was last given to a load, with its packages.
    prepared: Inspection | None = None

    @cached_property
    def variables(self) -> PodVariables:
        """The pod's variables, as far as this machine can give them."""
        settings = pod_settings(self.manifest)
        return resolve_pod_variables(settings.pod.env if settings else (), os.environ)

    async def load(self, inspection: Inspection, stack: AsyncExitStack) -> LoadedModel:
        """Start a Triton that lasts as long as `stack`, and load the model on it."""
        resource, gpus = self.manifest.deployment(), self.device.gpus
        require_local_backends(inspection.configs.values())
        await asyncio.to_thread(installation, formats_of(inspection), self.progress.message, gpu=bool(gpus))
        self.progress.step(f"Loading {self.subject} on a local Triton")
        self.repository.mkdir(exist_ok=True)
        triton = stack.enter_context(
            local_triton(self.repository, triton_flags(resource.spec), (), self.variables.values, gpus)
        )
        self.log = triton.log
        urls, control = (f"grpc://{triton.grpc}", triton.http), ModelControl(triton.grpc)
        stack.push_async_callback(control.close)
        server = await stack.enter_async_context(connect(*urls, model=resource.model_name))
        self.version = await control.version()
        loader = ModelLoader(control, self.repository, urls, self._adapted, read_log=triton.end_of_log)
        inspection = await with_local_packages(inspection, control, self.repository, self.progress)
        self.prepared = inspection
        with self.device.explaining_load():
            loaded = loader.with_unbatched_copy(server, await loader.load(inspection))
        return replace(loaded, read_memory=partial(session_memory, triton.process.pid))

    def crash_reason(self) -> str:
        """Read why Triton stopped. Its log lasts only as long as the load's stack."""
        assert self.log
        lines = self.log.read_text(errors="replace").splitlines()
        errors = [line for line in lines if line.startswith(("E", "F", "Signal", "terminate"))]
        return summarize_error(errors[-1]) if errors else "it left no reason in its log"

    def _adapted(self, inspection: Inspection) -> Inspection:
        """Fit a model to this machine's devices, and to a Triton that is older than a pod's."""
        placed = self.device.place(inspection)
        for config in placed.configs.values():
            clear_newer_fields(config, LOCAL_RELEASE)
        # In a pod the model's files are read-only. Here they may be the user's own.
        return with_copies_for_python(placed)


def formats_of(inspection: Inspection) -> list[str]:
    """List the formats whose frameworks the model needs."""
    backends = set(map(backend_of, inspection.configs.values()))
    served = (spec.format for spec in SPECS if spec.backend in backends - {""} and not spec.needs_runner)
    return [inspection.format, *served]


def require_local_backends(configs: Iterable[ModelConfig]) -> None:
    """Raise CannotCheckError if the model needs a backend that the local Triton lacks."""
    backends = set(map(backend_of, configs))
    if absent := sorted(backends - {*LOCAL_BACKENDS, ""}):
        raise CannotCheckError(
            f"the local Triton has no {' or '.join(absent)} backend; serve the model from NVIDIA's image, "
            "and give its address as --endpoint"
        )
