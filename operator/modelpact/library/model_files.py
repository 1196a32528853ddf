"""Getting a resource's model and sample files onto this machine, from a path or from storage."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from modelpact.agent.pool.naming import require_shareable
from modelpact.api.deployment import ModelDeployment, Spec
from modelpact.artifacts.evaluation_file import EvaluationFile
from modelpact.artifacts.evaluation_source import (
    fetch_evaluation_file,
    find_beside,
    local_evaluation_file,
    unavailable_data,
)
from modelpact.artifacts.hub_selection import hub_selector
from modelpact.artifacts.inspection import Inspection, inspect_model
from modelpact.artifacts.pinning import check_pin
from modelpact.artifacts.samples import sample_files
from modelpact.contract.catalogue import ViolationError
from modelpact.library.errors import CannotCheckError, ModelpactError
from modelpact.library.event_loop import run_blocking
from modelpact.library.manifests import Manifest
from modelpact.library.progress import SILENT, ProgressListener
from modelpact.storage import fetching
from modelpact.storage.downloading import FetchResult
from modelpact.storage.partial import PartialFiles
from modelpact.storage.redaction import redact_uri
from modelpact.storage.selecting import Selector
from modelpact.storage.transfer import ProgressCallback

# The hub counts requests over five minutes.
MAX_WAIT_SECONDS, MAX_WAITS = 310, 2


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield a temporary folder, and remove it afterwards."""
    with TemporaryDirectory(prefix="modelpact-") as folder:
        yield Path(folder)


def fetch_and_inspect(
    resource: ModelDeployment, path: Path | None, scratch: Path, progress: ProgressListener = SILENT
) -> Inspection:
    """Inspect the model at `path`, or else fetch it first. Raises as `fetching.fetch` does."""
    model = resource.spec.model
    fetched = fetch_model(resource, path or model.uri, scratch, progress)
    check_pin(model, fetched.digest)
    inspection = inspect_model(resource, fetched.root)
    if resource.spec.pool:
        require_shareable(inspection)
    return inspection


def fetch_model(
    resource: ModelDeployment, source: Path | str, scratch: Path, progress: ProgressListener
) -> FetchResult:
    """Read a model's files at a path, or fetch them from an address. Raises as `fetching.fetch` does."""
    if isinstance(source, Path):
        return fetching.read_local(source, scratch)
    selector = hub_selector(resource.spec.model.replace(uri=source), resource.model_name)
    return run_blocking(_fetch(source, selector, scratch, progress))


async def _fetch(
    uri: str, selector: Selector | None, scratch: Path, progress: ProgressListener
) -> FetchResult:
    """Fetch a model. If the storage limits requests, wait as it asks, and go on from there."""
    transferred = _show_transfer(progress, f"Fetching {redact_uri(uri)}")
    partial, waits = PartialFiles(scratch / "partial"), 0
    while True:
        try:
            return await fetching.fetch(
                uri, scratch, os.environ, transferred, partial=partial, selector=selector
            )
        except fetching.StorageUnavailableError as error:
            seconds, waits = error.retry_after or 0, waits + 1
            if not 0 < seconds <= MAX_WAIT_SECONDS or waits > MAX_WAITS:
                raise
        progress.message(f"The storage limits requests: waiting {seconds} s")
        await asyncio.sleep(seconds)


def _show_transfer(progress: ProgressListener, step: str) -> ProgressCallback:
    """Begin a step, and return the callback that shows how much of it has arrived."""

    def transferred(done: int, total: int | None) -> None:
        progress.step(step, f"{done / 2**20:.0f}{f' of {total / 2**20:.0f}' if total else ''} MiB")

    progress.step(step)
    return transferred


def get_evaluation_file(
    spec: Spec,
    given: Path | None,
    model: Path | None,
    inspection: Inspection | None,
    scratch: Path,
    progress: ProgressListener,
) -> EvaluationFile | None:
    """Take the evaluation data that is given or lies beside the model, or else fetch it.

    `model` is the path that stands for the model's address. Raises as `fetching.fetch` does.
    """
    if spec.verification.evaluation is None:
        return None
    data, folders = spec.verification.evaluation.data, [inspection.folder] if inspection else []
    if model:
        folders.append(model if model.is_dir() else model.parent)
    if path := given or find_beside(data, folders):
        return run_blocking(local_evaluation_file(data, path))
    if data.file and model:
        fix = "put it there, or give its path with --data"
        raise ViolationError(unavailable_data(f"{data.file} is not beside the model", fix, "file"))
    transferred = _show_transfer(progress, "Fetching the evaluation data")
    return run_blocking(
        fetch_evaluation_file(data, spec.model.uri, scratch / "evaluation", os.environ, transferred)
    )


def read_sample_files(
    manifest: Manifest, inspection: Inspection | None, scratch: Path, *, fetch: bool
) -> dict[str, bytes]:
    """Read the sample files that lie beside the model. With `fetch`, they may come from its storage."""
    spec, folder = manifest.deployment().spec, inspection.folder if inspection else None
    uri = spec.model.uri if fetch else None
    return run_blocking(sample_files(spec.verification, folder, uri, scratch, os.environ))


def require_inspection(
    resource: ModelDeployment, path: Path | None, progress: ProgressListener = SILENT
) -> Inspection:
    """Return what the model's files state, for a caller with no report. A fault raises ModelpactError."""
    try:
        with scratch_folder() as scratch:
            return fetch_and_inspect(resource, path, scratch, progress)
    except ViolationError as error:
        raise ModelpactError.of(error.violation) from None
    except fetching.StorageUnavailableError as error:
        raise CannotCheckError.of(error.violation) from None
