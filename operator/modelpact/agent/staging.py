"""The agent in a Job: it stages one revision for ModelMesh, and reports until the operator ends it."""

import asyncio
import logging
import os
from dataclasses import dataclass
from pathlib import Path

from modelpact.agent.actions import Action, next_action
from modelpact.agent.files import ModelFiles
from modelpact.agent.main import report_routes
from modelpact.agent.records import AssignedRevision, RecordMount, RecordSource
from modelpact.agent.runner import Activity, ModelRunner
from modelpact.agent.secrets import PodSecrets
from modelpact.agentapi.record import Record, StagedModel, State
from modelpact.api.deployment import Format
from modelpact.artifacts import staging
from modelpact.artifacts.inspection import amend_from_load_error
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.findings import admits, build_report
from modelpact.contract.symptoms.load import refuses_label_file
from modelpact.daemon.http import serve_http
from modelpact.formats.table import format_by_backend
from modelpact.probes import verification
from modelpact.probes.verification import VerificationInput, VerificationOutcome
from modelpact.render.pbtxt import backend_of

logger = logging.getLogger(__name__)


@dataclass
class StageRepository:
    """The storage that ModelMesh reads. There is no Triton here, so only the files are checked."""

    files: ModelFiles
    # The resource's folder of stages.
    uri: str
    secrets: PodSecrets

    async def next_action(self, assigned: AssignedRevision) -> Action:
        record, progress = assigned.record, self.files.progress
        if record.state is State.ADMITTED:  # It has its stage, so only what its source holds now is wanted.
            return Action.WAIT if progress.has_checked_source(record.verify_at) else Action.CHECK_SOURCE
        return Action.WAIT if progress.staged else next_action(record, progress, None, None)

    async def perform(self, action: Action, assigned: AssignedRevision) -> None:
        if action is Action.VERIFY:
            await self._stage(assigned.record)
        elif action is Action.CHECK_SOURCE:
            await self._check_source(assigned.record)

    async def _check_source(self, record: Record) -> None:
        try:
            digest = await self.files.check_source(record)
        except ViolationError as error:
            logger.warning("%s", error.violation.message)
            digest = None
        self.files.save_source_digest(record, digest)

    async def _stage(self, record: Record) -> None:
        """Write the stage, unless the files alone are enough to refuse the revision."""
        settings, digest = record.spec.verification, self.files.progress.digest
        inspection = await self.files.inspect(record)
        for error in record.mesh_state.load_errors:
            inspection = amend_from_load_error(inspection, error) or inspection
        if any(map(refuses_label_file, record.mesh_state.load_errors)):
            inspection = staging.without_label_files(inspection)
        findings = verification.static_checks(VerificationInput(record.resource), inspection)
        if not admits(report := build_report(findings, settings.waive), settings):
            report = verification.partial_report(findings, settings)
            self.files.save_result(record, VerificationOutcome(report))
            return
        folder = await asyncio.to_thread(
            staging.write_model_folder, inspection, self.files.folder / "repository"
        )
        uri = await staging.upload_stage(folder, self.uri, self.secrets.environ())
        logger.info("staged %s at %s", digest, uri)
        # ModelMesh picks a runtime by the format, so a stored config goes by its backend.
        format = format_by_backend(backend_of(next(iter(inspection.configs.values())))) or Format.TRITON
        result = verification.verification_result(
            record.attempt, VerificationOutcome(report, inspection.served), digest, inspection
        )
        self.files.update(staged=StagedModel(uri=uri, format=format, result=result))


def staging_runner(source: RecordSource, volume: Path, uri: str) -> ModelRunner:
    """Return a runner that works in `volume`, and stages into the folder at `uri`."""
    secrets = PodSecrets()
    files = ModelFiles(volume, lambda _: secrets.environ())
    pod, repository = os.environ.get("POD_NAME"), StageRepository(files, uri, secrets)
    return ModelRunner(
        pod, source, repository, files, Activity(), secret_versions=lambda _: secrets.versions()
    )


async def run(record_folder: Path, volume: Path, listen: str, uri: str, staging_hash: str) -> None:
    """Stage the revision whose record has `staging_hash`, and report until cancelled."""
    runner = staging_runner(RecordMount(record_folder, staging_hash), volume, uri)
    async with serve_http(listen, report_routes(runner.report)):
        await runner.run()
