"""One revision's files on the pod's volume: fetching them, inspecting them, and what became of them."""

import asyncio
import errno
import logging
import os
import shutil
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from modelpact.agent.actions import RunnerBlockedError
from modelpact.agent.claims import with_evaluation_claim
from modelpact.agent.volume import RevisionProgress, load_state, save_state
from modelpact.agentapi.record import Record, SourceDigest, SourceVersion, State
from modelpact.api.deployment import Model
from modelpact.api.evaluation import EvaluationData
from modelpact.api.status import Violation
from modelpact.artifacts.evaluation_file import EvaluationFile
from modelpact.artifacts.evaluation_source import fetch_evaluation_file, find_beside, local_evaluation_file
from modelpact.artifacts.hub_selection import hub_selector
from modelpact.artifacts.inspection import Inspection, inspect_model
from modelpact.artifacts.pinning import check_pin
from modelpact.artifacts.samples import sample_files
from modelpact.backoff import Backoff
from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import ViolationError
from modelpact.packages.installer import folder_of
from modelpact.packages.staging import with_packages
from modelpact.probes.verification import VerificationOutcome, verification_result
from modelpact.storage.downloading import FetchResult
from modelpact.storage.fetching import SettingsRefusedError, StorageUnavailableError, fetch, listing_hash
from modelpact.storage.partial import PartialFiles

logger = logging.getLogger(__name__)

# Between downloads of the wrong files, where the storage shows no change or cannot show one.
WRONG_FILES_BACKOFF = Backoff(first=1, limit=24 * 3600)
# By default, the kubelet evicts pods once less than this share of the node's disk is free.
EVICTION_THRESHOLD = 0.1


@dataclass(frozen=True)
class _WrongFiles:
    """A download that gave other files than the record asks for, or damaged ones."""

    violation: Violation
    # What the storage listed just before it, if that is known.
    listing: str | None
    downloads: int
    retry_at: float


class ModelFiles:
    """A revision's own folder, with its files and its saved progress."""

    def __init__(
        self,
        folder: Path,
        environ: Callable[[Model], Mapping[str, str]] = lambda _: os.environ,
        downloads: asyncio.Semaphore | None = None,
    ) -> None:
        """`environ` gives the storage's settings and credentials. `downloads` limits fetches at a time."""
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.package_store = folder, folder / "packages"
        self.progress = load_state(folder / "progress.json", RevisionProgress)
        self.inspection: Inspection | None = None
        self._environ, self._downloads = environ, downloads or asyncio.Semaphore()
        self._partial = PartialFiles(folder / "partial")
        # On the volume only while a verification needs it.
        self.evaluation_file: EvaluationFile | None = None
        self._evaluation_attempt: str | None = None
        shutil.rmtree(folder / "evaluation", ignore_errors=True)
        # Each holds one entry, for the latest attempt.
        self._samples: dict[str, dict[str, bytes]] = {}
        self._wrong_files: dict[tuple[str, str | None], _WrongFiles] = {}

    def update(self, **changes: object) -> None:
        """Change the progress, and save it."""
        self.progress = self.progress.replace(**changes)
        save_state(self.folder / "progress.json", self.progress)

    async def fetch(self, record: Record) -> None:
        """Fetch the files that the record asks for. The same wrong files are not downloaded at every try."""
        wanted = record.attempt, record.digest
        last, listing = self._wrong_files.get(wanted), None
        if last:
            model = record.spec.model
            listing = await listing_hash(model.uri, self._environ(model), record.required_source)
            if listing in (None, last.listing) and time.monotonic() < last.retry_at:
                raise RunnerBlockedError(last.violation)
        try:
            async with self._downloads:
                await self._fetch(record)
        except ViolationError as error:
            violation = error.violation
            if violation.code in (codes.ARTIFACT_DRIFT.name, codes.ARTIFACT_CORRUPT.name):
                downloads = last.downloads + 1 if last else 1
                delay = WRONG_FILES_BACKOFF.limit if listing else WRONG_FILES_BACKOFF.delay(downloads)
                self._wrong_files = {
                    wanted: _WrongFiles(violation, listing, downloads, time.monotonic() + delay)
                }
            if violation.code == codes.ARTIFACT_DRIFT.name:
                await self._discard("source")
                raise RunnerBlockedError(violation) from None
            raise
        self._wrong_files = {}

    async def check_source(self, record: Record) -> str:
        """Return the digest of what the address holds now, and keep no files.

        Raises as a fetch does, but takes a denial for an outage: neither shows what the address holds.
        """
        try:
            fetched = await self._download(record, "reading", None)
        except SettingsRefusedError as error:
            raise StorageUnavailableError(error.violation) from None
        finally:
            await self._discard("reading")
        if fetched.digest == record.digest:  # The storage may drop its earlier version of the same files.
            self.update(source=fetched.version)
        return fetched.digest

    async def inspect(self, record: Record) -> Inspection:
        if self.inspection is None:
            inspection = await asyncio.to_thread(_inspect, record, Path(self.progress.root or ""))
            if lock := self.progress.packages:
                inspection = with_packages(inspection, lock, folder_of(lock, self.package_store))
            self.inspection = inspection
        return self.inspection

    async def samples(self, record: Record, *, lenient: bool) -> dict[str, bytes]:
        """Return the samples' files by path. With `lenient`, return none if they cannot be had."""
        spec, folder = record.spec, (await self.inspect(record)).folder
        if record.attempt not in self._samples:
            try:
                scratch, environ = self.folder / "samples", self._environ(spec.model)
                files = await sample_files(spec.verification, folder, spec.model.uri, scratch, environ)
                self._samples = {record.attempt: files}
            except (ViolationError, StorageUnavailableError):
                if not lenient:
                    raise
        return self._samples.get(record.attempt, {})

    def has_evaluation_file(self, record: Record) -> bool:
        """Whether `evaluation_file` is what the record's attempt asks for, which may be none."""
        return self._evaluation_attempt == (record.attempt if record.spec.verification.evaluation else None)

    async def fetch_evaluation_file(self, record: Record) -> None:
        """Replace `evaluation_file` by what the record asks for. Raises as a fetch does."""
        await self.discard_evaluation_file()
        if evaluation := record.spec.verification.evaluation:
            try:
                self.evaluation_file = await self._evaluation_file(record, evaluation.data)
            except BaseException:
                await self._discard("evaluation")
                raise
            self._evaluation_attempt = record.attempt
            logger.info("the evaluation data is %s", self.evaluation_file.digest)

    async def discard_evaluation_file(self) -> None:
        if self.evaluation_file:
            self.evaluation_file = self._evaluation_attempt = None
            await self._discard("evaluation")

    def save_result(self, record: Record, conclusion: VerificationOutcome) -> None:
        """Keep a verification's result for the report, and log it."""
        digest = self.progress.digest
        result = verification_result(record.attempt, conclusion, digest, self.inspection)
        self.update(result=result.replace(compared_with=record.compared_with, lock=self.progress.packages))
        logger.info("revision %s: %s", record.revision, conclusion.report.verdict)
        for violation in conclusion.report.violations:
            logger.warning("%s: %s", violation.code, violation.message)

    def save_source_digest(self, record: Record, digest: str | None) -> None:
        self.update(source_digest=SourceDigest(verify_at=record.verify_at, digest=digest))

    async def _fetch(self, record: Record) -> None:
        self.inspection = None
        self.update(
            root=None,
            digest=None,
            size=None,
            source=None,
            packages=None,
            loaded_in=None,
            gate_passed_in=None,
            guessed_in=None,
        )
        fetched = await self._download(record, "source", record.required_source)
        logger.info("fetched %d bytes, %s", fetched.size, fetched.digest)
        # Getting the recorded version shows nothing of what the address holds now.
        if record.source is None or fetched.digest != record.digest:
            self.save_source_digest(record, fetched.digest)
        if record.digest not in (None, fetched.digest):
            raise ViolationError(drift_violation(record, fetched.digest))
        check_pin(record.spec.model, fetched.digest)
        self.update(
            root=str(fetched.root),
            digest=fetched.digest,
            size=fetched.size,
            source=fetched.version,
            fetched_for=record.attempt,
        )

    async def _download(self, record: Record, name: str, version: SourceVersion | None) -> FetchResult:
        model = record.spec.model
        return await fetch(
            model.uri,
            self.folder / name,
            self._environ(model),
            disk_guard(self.folder),
            version,
            self._partial,
            hub_selector(model, record.resource.model_name),
        )

    async def _evaluation_file(self, record: Record, data: EvaluationData) -> EvaluationFile:
        if data.file and (path := find_beside(data, [(await self.inspect(record)).folder])):
            return await local_evaluation_file(data, path)
        model, scratch = record.spec.model, self.folder / "evaluation"
        environ = with_evaluation_claim(record, self._environ(model.replace(uri=data.uri or model.uri)))
        async with self._downloads:
            return await fetch_evaluation_file(data, model.uri, scratch, environ, disk_guard(self.folder))

    async def _discard(self, name: str) -> None:
        await asyncio.to_thread(shutil.rmtree, self.folder / name, ignore_errors=True)


def drift_violation(record: Record, found: str) -> Violation:
    """Describe an address that holds other files than the record's."""
    admitted = (
        f"that revision {record.revision} was admitted with"
        if record.state is State.ADMITTED
        else "that were admitted, which a revision keeps while spec.model and spec.contract stay as they are"
    )
    message = f"the files at spec.model.uri are no longer those {admitted}"
    return codes.ARTIFACT_DRIFT.at(message, expected=record.digest, observed=found)


def disk_guard(folder: Path) -> Callable[[int, int | None], None] | None:
    """Return a progress callback that stops a download before it makes the kubelet evict pods."""
    disk = shutil.disk_usage(folder)
    reserve = int(disk.total * EVICTION_THRESHOLD)

    def check(done: int, total: int | None) -> None:
        if (left := shutil.disk_usage(folder).free - (total - done if total else 0)) < reserve:
            cause = (
                f"it would leave {max(left, 0):,} bytes free, and the kubelet evicts pods below {reserve:,}"
            )
            raise OSError(errno.ENOSPC, cause)

    # Where pods run on a disk that is fuller already, the node has a lower threshold, which is not known.
    return check if disk.free > reserve else None


def _inspect(record: Record, root: Path) -> Inspection:
    """Inspect a revision's files. One that was admitted without its batching keeps the shapes of then."""
    inspection = inspect_model(record.resource, root, record.version_rule)
    was_unbatched = record.state is State.ADMITTED and codes.BATCH_AXIS_FIXED.name in record.tolerated
    if was_unbatched and inspection.artifact and inspection.artifact.has_freed_rows:
        unbatched = record.replace(spec=record.spec.replace(batching=None))
        return inspect_model(unbatched.resource, root, record.version_rule)
    return inspection
