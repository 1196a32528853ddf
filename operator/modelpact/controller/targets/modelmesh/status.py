"""What ModelMesh adds to a resource's status. No I/O."""

from datetime import datetime

from modelpact.agentapi.record import Record, State
from modelpact.api.schema import Json
from modelpact.api.status import Endpoints, Violation
from modelpact.contract import catalogue as codes
from modelpact.controller.remote.inference_services import InferenceServiceStatus
from modelpact.controller.targets.modelmesh.objects import MeshObjects
from modelpact.controller.targets.modelmesh.stages import is_confirmed, needs_job
from modelpact.controller.targets.modelmesh.states import job_condition, service_blocker
from modelpact.kube.blockers import Blocker
from modelpact.kube.conditions import AVAILABLE, ConditionValue
from modelpact.render.mesh.jobs import stage_job_name
from modelpact.render.mesh.objects import candidate_name
from modelpact.revisions.details import StatusDetails
from modelpact.revisions.state import Observed, Plan


def mesh_details(observed: Observed, plan: Plan, live: MeshObjects, now: datetime) -> StatusDetails:
    served, record = live.services.get(observed.owner.name), plan.attempted
    published = InferenceServiceStatus.of(served) if served else InferenceServiceStatus()
    serving = next((replica.revision for replica in observed.replicas if replica.ready), None)
    available = ConditionValue(False, "NotServing", "no verified revision is serving")
    if serving:
        reason = "Standby" if published.is_standby else "Serving"
        available = ConditionValue(True, reason, f"revision {serving} is serving")
    failed = (name for name, job in live.jobs.items() if job_condition(job, "Failed"))
    confirmed = record if record and is_confirmed(record) else None
    is_waiting = record and not (confirmed and confirmed.revision == serving)
    return StatusDetails(
        blocker=_blocker(observed, record, live, now) if record and is_waiting else None,
        conditions={AVAILABLE: available},
        endpoints=Endpoints(grpc=(published.grpc or "").removeprefix("grpc://"), http=published.http or ""),
        copies=max(published.copies, 0),
        serving_on="ModelMesh"
        + "".join(f"; the Job {job} failed, so unused stages may remain" for job in failed),
        findings=_findings(record) if record else (),
        unreachable=confirmed.mesh_state.unreachable if confirmed else None,
    )


def _findings(record: Record) -> tuple[Violation, ...]:
    """Return what the latest periodic check found, and the latest reading of the source."""
    if record.source_digest is None or record.source_digest.digest == record.digest:
        return tuple(record.mesh_state.findings)
    message = "spec.model.uri no longer gives the admitted files; ModelMesh goes on reading the stage"
    drift = codes.ARTIFACT_DRIFT.at(message, expected=record.digest, observed=record.source_digest.digest)
    return (*record.mesh_state.findings, drift)


def _blocker(observed: Observed, record: Record, live: MeshObjects, now: datetime) -> Blocker:
    """Say what a revision that does not serve yet is waiting for."""
    if needs_job(record):
        return next(observed.blockers_of(record), None) or _staging(record, live)
    is_candidate, state = record.state is State.UNDECIDED, record.mesh_state
    service = live.services.get(candidate_name(record) if is_candidate else record.name)
    moments = [_created(service)] if service else []
    moments += [datetime.fromisoformat(state.since)] if state.since else []
    since, revision = max(moments, default=now), f"revision {record.revision}"
    if blocker := service_blocker(service, since, now, live.runtime_problem):
        return blocker
    if state.unreachable:
        return Blocker("Unreachable" if is_candidate else "Switching", state.unreachable, since)
    if is_candidate:
        return Blocker("Probing", f"{revision} is being probed as {candidate_name(record)}")
    return Blocker("Switching", f"{revision} is admitted, and the served name is moving to it", since)


def _staging(record: Record, live: MeshObjects) -> Blocker:
    name = stage_job_name(record)
    job = live.jobs.get(name)
    if job and (failure := job_condition(job, "Failed")):
        message = f"the Job {name} failed ({failure.get('reason')}); delete it to try again"
        return Blocker("StagingFailed", message, stalls=True)
    if any(pod.report for pod in live.job_pods.get(name, ())):
        return Blocker("Staging", f"revision {record.revision} is being fetched and staged")
    message = f"the Job {name} has not reported yet; `kubectl describe job {name}` says what it waits for"
    return Blocker("Starting", message, _created(job) if job else None)


def _created(manifest: Json) -> datetime:
    return datetime.fromisoformat(manifest["metadata"]["creationTimestamp"])
