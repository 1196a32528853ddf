"""A resource's model on this machine: from --model, or else fetched."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from modelpact.agent.pool.naming import require_shareable
from modelpact.api.deployment import ModelDeployment
from modelpact.artifacts import fetching
from modelpact.artifacts.inspection import Inspection, inspect_model
from modelpact.artifacts.pinning import check_pin
from modelpact.artifacts.samples import sample_files
from modelpact.cli.exits import Exit, fail_with
from modelpact.cli.progress import Progress, progress
from modelpact.cli.resources import Entry
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.samples import SampleFiles


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with TemporaryDirectory(prefix="modelpact-") as folder:
        yield Path(folder)


def inspected(resource: ModelDeployment, path: Path | None, scratch: Path, shown: Progress) -> Inspection:
    """Raises ViolationError or Outage."""
    model = resource.spec.model
    if path:
        fetched = fetching.local(path, scratch)
    else:
        shown.step(f"Fetching {fetching.redacted(model.uri)}")
        fetched = asyncio.run(fetching.fetch(model.uri, scratch, os.environ, shown.transferred))
    check_pin(model, fetched.digest)
    inspection = inspect_model(resource, fetched.root)
    if resource.spec.pool:
        require_shareable(inspection)
    return inspection


def files_of(entry: Entry, inspection: Inspection | None, scratch: Path, *, fetch: bool) -> SampleFiles:
    spec, folder = entry.valid().spec, inspection.folder if inspection else None
    if entry.endpoint:  # It has no model for files to lie beside.
        return SampleFiles({}, entry.samples())
    beside = sample_files(spec.verification, folder, spec.model.uri if fetch else None, scratch, os.environ)
    return SampleFiles(asyncio.run(beside), entry.samples())


def required_inspection(resource: ModelDeployment, path: Path | None) -> Inspection:
    """For a command that needs only what the files state, and has no report in which to show a fault."""
    try:
        with scratch_folder() as scratch, progress() as shown:
            return inspected(resource, path, scratch, shown)
    except ViolationError as refusal:
        fail_with(refusal.violation)
    except fetching.Outage as outage:
        fail_with(outage.violation, Exit.UNCHECKED)
