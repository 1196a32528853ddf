"""The agent in a Job: fetch a model, inspect it, and stage it for ModelMesh. The operator ends it."""

import asyncio
import logging
import os
from pathlib import Path

from aiohttp import web

from modelpact import __version__
from modelpact.agent.duties import drift
from modelpact.agent.mount import Mounts
from modelpact.agent.worker import FIRST_RETRY, IDLE_POLL, LAST_RETRY
from modelpact.agentapi.record import Record, SourceDigest, StagedModel, State
from modelpact.agentapi.report import PROTOCOL_LEVEL, AgentReport, Phase
from modelpact.api.deployment import Format
from modelpact.artifacts import staging
from modelpact.artifacts.fetching import Outage, fetch
from modelpact.artifacts.inspection import Inspection, amend, inspect_model
from modelpact.artifacts.pinning import check_pin
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.findings import admits, judge
from modelpact.daemon.http import serve_http
from modelpact.formats.table import format_by_backend
from modelpact.probes.results import verification_result
from modelpact.probes.verification import Conclusion, VerificationInput, cut_short, refused, static_checks
from modelpact.render.pbtxt import backend_of

logger = logging.getLogger(__name__)


async def run(record_folder: Path, volume: Path, listen: str, into: str, errand: str) -> None:
    current = AgentReport()

    async def live(_: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def report(_: web.Request) -> web.Response:
        return web.json_response(
            text=current.replace(release=__version__, level=PROTOCOL_LEVEL).model_dump_json(exclude_none=True)
        )

    async with serve_http(listen, [web.get("/live", live), web.get("/report", report)]):
        mounts, delay = Mounts(record_folder, Path(os.devnull)), FIRST_RETRY
        # The kubelet may still show the record as it was for an earlier Job.
        while (mounted := mounts.record()) is None or mounted.record.staging_hash != errand:
            await asyncio.sleep(IDLE_POLL)
        current = AgentReport(phase=Phase.FETCHING)
        while current.phase is not Phase.WAITING:
            try:
                current = (await outcome_of(mounted.record, volume, into)).replace(phase=Phase.WAITING)
            except Outage as outage:
                logger.warning("%s; trying again in %.0f s", outage, delay)
                current = current.replace(blockers=[outage.violation])
                await asyncio.sleep(delay)
                delay = min(2 * delay, LAST_RETRY)
        await asyncio.Event().wait()


async def outcome_of(record: Record, volume: Path, into: str) -> AgentReport:
    """A stage, a refusal, or for an admitted revision only what its source now holds. Raises Outage."""
    resource, reading = record.resource, SourceDigest(verify_at=record.verify_at)
    try:
        version = None if record.state is State.ADMITTED else record.required_source
        fetched = await fetch(record.spec.model.uri, volume / "source", os.environ, version=version)
        reading = reading.replace(digest=fetched.digest)
        if record.state is State.ADMITTED:
            return AgentReport(source_digest=reading)
        if record.digest not in (None, fetched.digest):
            raise Outage(drift(record, fetched.digest))
        check_pin(record.spec.model, fetched.digest)
        inspection = await asyncio.to_thread(inspect_model, resource, fetched.root, record.version_rule)
        for error in record.mesh_state.load_errors:
            inspection = amend(inspection, error) or inspection
        findings = static_checks(VerificationInput(resource), inspection)
        report = judge(findings, record.spec.verification.waive)
        if admits(report, record.spec.verification):
            folder = await asyncio.to_thread(staging.lay_out, inspection, volume / "repository")
            uri = await staging.put(folder, into, os.environ)
            logger.info("staged %s at %s", fetched.digest, uri)
            found = verification_result(
                record.attempt, Conclusion(report, inspection.served), fetched.digest, inspection
            )
            staged = StagedModel(uri=uri, format=_format(inspection), result=found)
            return AgentReport(staged=staged, source=fetched.version)
        report = cut_short(findings, record.spec.verification)
    except ViolationError as refusal:
        report = refused(resource, refusal.violation)
    examination = verification_result(record.attempt, Conclusion(report), reading.digest)
    return AgentReport(source_digest=reading, result=examination)


def _format(inspection: Inspection) -> Format:
    """ModelMesh picks a runtime by it, so a stored config goes by its backend."""
    return format_by_backend(backend_of(next(iter(inspection.configs.values())))) or inspection.format
