"""The status of a resource on ModelMesh. No I/O."""

from collections.abc import Iterator
from datetime import datetime

from modelpact.agentapi.record import Record, State
from modelpact.api.schema import Json
from modelpact.api.status import Endpoints, Status, Violation
from modelpact.contract import catalogue as codes
from modelpact.controller.deployments.account import SUSPENDED, Account, current_report
from modelpact.controller.modelmesh.observation import Observed
from modelpact.controller.modelmesh.rollout import Rollout, is_confirmed
from modelpact.controller.modelmesh.states import hindrance, job_ending
from modelpact.controller.modelmesh.verdicts import needs_job
from modelpact.controller.pods import agent_blocker
from modelpact.controller.remote.inference_services import Published
from modelpact.kube import conditions
from modelpact.kube.blockers import Blocker
from modelpact.kube.conditions import AVAILABLE, SATISFIED, ConditionValue, Summary, held_up
from modelpact.render.mesh.jobs import stage_job_name
from modelpact.render.mesh.objects import candidate_name


def status_of(observed: Observed, rollout: Rollout, now: datetime, obstacle: Blocker | None = None) -> Status:
    owner, request, attempted = observed.owner, observed.request, rollout.attempted
    served = observed.services.get(owner.name)
    published = Published.of(served) if served else Published()
    # While ModelMesh loads another copy, it holds requests rather than refusing them.
    serving = rollout.serving if published.answers or published.active == "Loading" else None
    account = Account(request, attempted, serving, current_report(request, attempted, _findings(attempted)))
    summary = account.refusal or _summary(
        observed, account, obstacle or observed.blocker or request.blocker, now
    )
    stated = conditions.claims(summary) | {
        AVAILABLE: _availability(serving, published),
        SATISFIED: _satisfaction(account),
    }
    address, copies = (published.grpc or "").removeprefix("grpc://"), max(published.copies, 0)
    return account.status(owner, observed.previous, stated, now).replace(
        endpoints=Endpoints(grpc=address, http=published.http or "") if serving else None,
        replicas=copies,
        ready_replicas=copies if serving else 0,
    )


def _findings(record: Record | None) -> Iterator[Violation]:
    """From the latest routine check, and the latest reading of the source."""
    if record is None:
        return
    yield from record.mesh_state.findings
    if record.source_digest and record.source_digest.digest != record.digest:
        message = "spec.model.uri no longer gives the admitted files; ModelMesh goes on reading the stage"
        yield codes.ARTIFACT_DRIFT.at(message, expected=record.digest, observed=record.source_digest.digest)


def _availability(serving: Record | None, published: Published) -> ConditionValue:
    if serving is None:
        return ConditionValue(False, "NotServing", "no verified revision is serving")
    return ConditionValue(
        True, "Standby" if published.is_standby else "Serving", f"revision {serving.revision} is serving"
    )


def _satisfaction(account: Account) -> ConditionValue:
    record, claim = account.attempted, account.satisfied
    if record and record.mesh_state.unreachable and is_confirmed(record) and claim.holds is not False:
        return ConditionValue(None, "Unreachable", record.mesh_state.unreachable)
    return claim


def _summary(observed: Observed, account: Account, obstacle: Blocker | None, now: datetime) -> Summary:
    if obstacle:
        return held_up(obstacle, now)
    record, serving = account.attempted, account.serving
    if record and serving and record.revision == serving.revision and is_confirmed(record):
        return account.ready(f"revision {record.revision} is serving on ModelMesh{_litter(observed)}")
    if observed.request.suspended:
        return held_up(SUSPENDED, now)
    assert record, "a request with no resource has faults or an obstacle"
    return held_up(_staging(observed, record) if needs_job(record) else _loading(observed, record, now), now)


def _staging(observed: Observed, record: Record) -> Blocker:
    name = stage_job_name(record)
    job, pods = observed.jobs.get(name), observed.pods.get(name, [])
    if job and (failure := job_ending(job, "Failed")):
        message = f"the Job {name} failed ({failure.get('reason')}); delete it to try again"
        return Blocker("StagingFailed", message, stalls=True)
    for pod in pods:
        if obstacle := pod.blocker or agent_blocker(pod):
            return obstacle
    if any(pod.report for pod in pods):
        return Blocker("Staging", f"revision {record.revision} is being fetched and staged")
    message = f"the Job {name} has not reported yet; `kubectl describe job {name}` says what it waits for"
    return Blocker("Starting", message, _created(job) if job else None)


def _loading(observed: Observed, record: Record, now: datetime) -> Blocker:
    trying = record.state is State.UNDECIDED
    service = observed.services.get(candidate_name(record) if trying else record.name)
    moments = [_created(service)] if service else []
    moments += [datetime.fromisoformat(record.mesh_state.since)] if record.mesh_state.since else []
    since = max(moments, default=now)
    if obstacle := hindrance(service, since, now, observed.runtime_trouble):
        return obstacle
    if why := record.mesh_state.unreachable:
        return Blocker("Unreachable" if trying else "Switching", why, since)
    if trying:
        return Blocker("Probing", f"revision {record.revision} is being probed as {candidate_name(record)}")
    return Blocker(
        "Switching", f"revision {record.revision} is admitted, and the served name is moving to it", since
    )


def _litter(observed: Observed) -> str:
    failed = (name for name, job in observed.jobs.items() if job_ending(job, "Failed"))
    return "".join(f"; the Job {name} failed, so unused stages may remain" for name in failed)


def _created(manifest: Json) -> datetime:
    return datetime.fromisoformat(manifest["metadata"]["creationTimestamp"])
