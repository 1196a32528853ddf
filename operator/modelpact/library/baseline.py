"""The model that `verify --baseline` compares with, in place of a cluster's serving revision."""

import os
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Self

from modelpact.api.addresses import SCHEMES
from modelpact.api.deployment import ModelDeployment
from modelpact.api.status import Report
from modelpact.artifacts.inspection import Inspection, inspect_model
from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.compatibility import COMPATIBILITY, addressing_changes, rollout_finding
from modelpact.contract.findings import replace_check
from modelpact.contract.interface import ModelInterface
from modelpact.library.devices import LocalDevice
from modelpact.library.errors import CannotCheckError, ModelpactError
from modelpact.library.event_loop import run_blocking
from modelpact.library.local_server import LocalServer, formats_of
from modelpact.library.manifests import Manifest
from modelpact.library.model_files import fetch_model
from modelpact.library.progress import ProgressListener
from modelpact.probes.serving_revision import ServingRevision, ServingUnreachableError
from modelpact.probes.verification import (
    LoadedModel,
    VerificationInput,
    VerificationOutcome,
    interface_from_server,
)
from modelpact.protocols.server import Server, UnreachableError
from modelpact.sandbox.host import SandboxError
from modelpact.storage.fetching import StorageUnavailableError
from modelpact.storage.redaction import redact_uri

NAME = "the baseline"


def path_or_address(given: str) -> Path | str:
    """Tell whether a baseline is on this machine or in storage. Raises ModelpactError if it is neither."""
    if scheme := re.match(r"([A-Za-z][-+.\w]*)://", given):
        if scheme[1] not in SCHEMES:
            known = ", ".join(f"{name}://" for name in SCHEMES)
            raise ModelpactError(f"{NAME} must be a model's path, or an address that starts with {known}")
        return given
    if not os.path.exists(given):  # noqa: PTH110 (Path takes "" for the working folder)
        raise ModelpactError(f"{NAME} cannot be read: there is no file or folder {given!r}")
    return Path(given)


@dataclass(frozen=True)
class Baseline:
    """A model that is known to load.

    It gets a Triton of its own, and only while a probe compares with it. So it takes none of the CPU, memory
    or GPU that the candidate's other checks measure.
    """

    revision: ServingRevision
    inspection: Inspection

    @classmethod
    def prepare(
        cls, manifest: Manifest, source: Path | str, scratch: Path, progress: ProgressListener
    ) -> Self:
        """Fetch the model, and load it once to learn its tensors. Raises ModelpactError if either fails."""
        folder, device = scratch / "baseline", LocalDevice.choose(manifest)
        folder.mkdir()
        with _explaining("fetched", source):
            root = fetch_model(manifest.deployment(), source, folder / "files", progress).root

        def load_as(resource: ModelDeployment) -> tuple[ServingRevision, Inspection]:
            inspection = inspect_model(resource, root)
            repository = Path(mkdtemp(dir=folder))
            server = LocalServer(
                manifest, device.for_formats(formats_of(inspection)), repository, progress, NAME
            )
            inspection, interface = run_blocking(_trial_load(server, inspection))
            connect = partial(_connect, server, inspection, source)
            revision = ServingRevision(name=NAME, interface=interface, connect=connect, has_clients=False)
            return revision, inspection

        *closer, loosest = _possible_resources(device.configured(manifest.deployment()))
        with _explaining("loaded", source):
            for resource in closer:
                with suppress(ViolationError):
                    return cls(*load_as(resource))
            return cls(*load_as(loosest))

    def with_compatibility(self, case: VerificationInput, outcome: VerificationOutcome) -> Report:
        """Add the check that the operator makes of an update: whether the old clients keep working."""
        if outcome.interface is None:
            return outcome.report
        resource = case.resource
        version = case.inspection.version if case.inspection else self.inspection.version
        finding = rollout_finding(
            NAME,
            self.revision.interface,
            outcome.interface,
            addressing_changes(resource, resource, self.inspection.version, version),
            declared=resource.spec.contract is not None,
            answer_shapes=outcome.answer_shapes,
        )
        return replace_check(outcome.report, COMPATIBILITY, finding, resource.spec.verification.waive)


def _possible_resources(resource: ModelDeployment) -> list[ModelDeployment]:
    """List the resources that the baseline may have been served by, the nearest to the candidate's first.

    Wherever the contract and the model's own tensors conflict, inspection takes the model's.
    """
    spec = resource.spec
    any_files = spec.replace(model=spec.model.replace(format=None, version=None))
    no_config = any_files.replace(model=any_files.model.replace(config=""))
    specs = [spec, any_files, no_config, no_config.replace(batching=None)]
    return [resource.replace(spec=spec) for at, spec in enumerate(specs) if spec not in specs[:at]]


async def _trial_load(server: LocalServer, inspection: Inspection) -> tuple[Inspection, ModelInterface]:
    """Load the model, and return its inspection and its tensors as they were loaded."""
    async with AsyncExitStack() as stack:
        loaded = await _load(server, inspection, stack)
        inspection = loaded.inspection or inspection
        return inspection, inspection.served or await interface_from_server(
            loaded.server, inspection.resource
        )


@asynccontextmanager
async def _connect(server: LocalServer, inspection: Inspection, source: Path | str) -> AsyncIterator[Server]:
    async with AsyncExitStack() as stack:
        with _explaining("loaded beside the model", source, CannotCheckError):
            loaded = await _load(server, inspection, stack)
        try:
            yield loaded.server
        except UnreachableError:
            await _require_running(server, loaded)
            raise


async def _require_running(server: LocalServer, loaded: LoadedModel) -> None:
    """Raise ServingUnreachableError if the Triton that went away is the baseline's."""
    try:
        await loaded.server.config()
    except UnreachableError:
        raise ServingUnreachableError(f"the Triton of {NAME} stopped: {server.crash_reason()}") from None


async def _load(server: LocalServer, inspection: Inspection, stack: AsyncExitStack) -> LoadedModel:
    try:
        return await server.load(inspection, stack)
    except UnreachableError:
        raise codes.LOAD_FAILED.error(f"Triton stopped: {server.crash_reason()}") from None


@contextmanager
def _explaining(
    step: str, source: Path | str, for_faults: type[ModelpactError] = ModelpactError
) -> Iterator[None]:
    """Turn a failure into an error about the baseline. It has no violation, as those are the candidate's."""
    failure = f"{NAME} {redact_uri(source) if isinstance(source, str) else source} cannot be {step}"
    try:
        yield
    except ViolationError as error:
        fix = "name the model that serves now. To see all its faults, verify it with --model"
        raise for_faults(f"{failure}: {error.violation.message}\nfix: {fix}") from None
    except (StorageUnavailableError, CannotCheckError, SandboxError) as error:
        raise CannotCheckError(f"{failure}: {error}") from None
