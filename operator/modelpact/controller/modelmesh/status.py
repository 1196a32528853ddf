"""The status of a resource on ModelMesh. No I/O."""

from datetime import datetime

from modelpact.api.record import Record, State
from modelpact.api.report import Report
from modelpact.api.schema import Json
from modelpact.api.status import Endpoints, Severity, Status
from modelpact.contract import catalogue as codes
from modelpact.contract.findings import Finding, judge, with_violations
from modelpact.controller import conditions
from modelpact.controller.conditions import AVAILABLE, SATISFIED, Claim, Progress, Summary, satisfaction
from modelpact.controller.deployments.verdicts import served_terms
from modelpact.controller.modelmesh.observation import Observed
from modelpact.controller.modelmesh.rollout import Rollout, is_confirmed
from modelpact.controller.modelmesh.states import hindrance
from modelpact.controller.modelmesh.verdicts import needs_job
from modelpact.controller.obstacles import Obstacle
from modelpact.controller.remote.inference_services import Published
from modelpact.render.mesh.jobs import stage_job_name
from modelpact.render.mesh.objects import candidate_name
from modelpact.render.review import SPEC


def status_of(
    observed: Observed, rollout: Rollout, now: datetime, obstacle: Obstacle | None = None
) -> Status:
    owner, attempted = observed.owner, rollout.attempted
    served = observed.services.get(owner.name)
    published = Published.of(served) if served else Published()
    # While ModelMesh loads another copy, it holds requests rather than refusing them.
    serving = rollout.serving if published.answers or published.active == "Loading" else None
    report, terms = _report(observed, attempted), served_terms(serving) if serving else None
    obstacle = obstacle or observed.obstacle or observed.request.obstacle
    summary = _summary(observed, rollout, serving, report, obstacle, now)
    stated = conditions.claims(summary) | {
        AVAILABLE: Claim(
            True, "Standby" if published.is_standby else "Serving", f"revision {serving.revision} is serving"
        )
        if serving
        else Claim(False, "NotServing", "no verified revision is serving"),
        SATISFIED: _satisfaction(attempted, report),
    }
    address = (published.grpc or "").removeprefix("grpc://")
    return Status(
        observed_generation=owner.generation,
        conditions=conditions.conditions(stated, observed.previous, owner.generation, now),
        serving_revision=serving.revision if serving else None,
        attempted_revision=attempted.revision if attempted else None,
        artifact_digest=serving.digest if serving else None,
        endpoints=Endpoints(grpc=address, http=published.http or "") if serving else None,
        signature=terms.wire_signature() if terms else None,
        checks=report.checks if report else None,
        violations=(report.violations or None) if report else None,
        last_handled_verify_at=(attempted.verify_at or None) if attempted and report else None,
        replicas=max(published.copies, 0),
        ready_replicas=max(published.copies, 0) if serving else 0,
    )


def _report(observed: Observed, record: Record | None) -> Report | None:
    if observed.request.faults:
        return judge([Finding.of(SPEC, observed.request.faults, "")])
    if record is None or record.examination is None or record.awaits_verdict:
        return None
    report, later = record.examination.report, list(record.on_mesh.findings)
    if record.reading and record.reading.digest != record.digest:
        message = "spec.model.uri no longer gives the admitted files; ModelMesh goes on reading the stage"
        later.append(codes.ARTIFACT_DRIFT.at(message, expected=record.digest, observed=record.reading.digest))
    failed = [each for each in later if each.severity is Severity.ERROR]
    checks = [*report.checks, *([Finding.of("Periodic", failed, "").check] if failed else [])]
    return with_violations(report.replace(checks=checks), [*report.violations, *later])


def _satisfaction(record: Record | None, report: Report | None) -> Claim:
    if record and record.on_mesh.unreachable and is_confirmed(record) and not (report and report.errors):
        return Claim(None, "Unreachable", record.on_mesh.unreachable)
    return satisfaction(report) if report else Claim(None, "NotProbed", "the current spec awaits its checks")


def _summary(
    observed: Observed,
    rollout: Rollout,
    serving: Record | None,
    report: Report | None,
    obstacle: Obstacle | None,
    now: datetime,
) -> Summary:
    record = rollout.attempted
    if report and (observed.request.faults or (record and record.state is State.REFUSED)):
        what = f"revision {record.revision} is refused" if record else "the spec is invalid"
        still, claim = f", and {serving.revision} keeps serving" if serving else "", satisfaction(report)
        return Summary(Progress.STALLED, claim.reason, f"{what}{still}: {claim.message}")
    if (
        obstacle is None
        and record
        and serving
        and record.revision == serving.revision
        and is_confirmed(record)
    ):
        message = f"revision {record.revision} is serving on ModelMesh{_litter(observed)}"
        return Summary(
            Progress.READY, "ServingWithViolations" if report and report.errors else "Serving", message
        )
    if obstacle is None and observed.request.suspended:
        obstacle = Obstacle("Suspended", "spec.suspend is true, so the current spec is not being rolled out")
    if obstacle is None:
        assert record, "a request with no resource has faults or an obstacle"
        obstacle = _staging(observed, record) if needs_job(record) else _loading(observed, record, now)
    progress = Progress.STALLED if obstacle.is_stalling(now) else Progress.RECONCILING
    return Summary(progress, obstacle.reason, obstacle.message)


def _staging(observed: Observed, record: Record) -> Obstacle:
    name = stage_job_name(record)
    job, pods = observed.jobs.get(name), observed.pods.get(name, [])
    if job and (failure := job_ending(job, "Failed")):
        message = f"the Job {name} failed ({failure.get('reason')}); delete it to try again"
        return Obstacle("StagingFailed", message, stalls=True)
    for pod in pods:
        if pod.obstacle:
            return pod.obstacle
        if pod.report and pod.report.obstacles:
            first = pod.report.obstacles[0]
            return Obstacle(first.code, f"in the pod {pod.name}, {conditions.advice([first])}", pod.created)
    if any(pod.report for pod in pods):
        return Obstacle("Staging", f"revision {record.revision} is being fetched and staged")
    message = f"the Job {name} has not reported yet; `kubectl describe job {name}` says what it waits for"
    return Obstacle("Starting", message, _created(job) if job else None)


def _loading(observed: Observed, record: Record, now: datetime) -> Obstacle:
    trying = record.state is State.UNDECIDED
    service = observed.services.get(candidate_name(record) if trying else record.name)
    moments = [_created(service)] if service else []
    moments += [datetime.fromisoformat(record.on_mesh.since)] if record.on_mesh.since else []
    since = max(moments, default=now)
    if obstacle := hindrance(service, since, now, observed.runtime_trouble):
        return obstacle
    if why := record.on_mesh.unreachable:
        return Obstacle("Unreachable" if trying else "Switching", why, since)
    if trying:
        return Obstacle("Probing", f"revision {record.revision} is being probed as {candidate_name(record)}")
    return Obstacle(
        "Switching", f"revision {record.revision} is admitted, and the served name is moving to it", since
    )


def _litter(observed: Observed) -> str:
    failed = (name for name, job in observed.jobs.items() if job_ending(job, "Failed"))
    return "".join(f"; the Job {name} failed, so unused stages may remain" for name in failed)


def job_ending(job: Json, type: str) -> Json | None:
    found = (job.get("status") or {}).get("conditions") or ()
    return next((each for each in found if (each["type"], each["status"]) == (type, "True")), None)


def _created(manifest: Json) -> datetime:
    return datetime.fromisoformat(manifest["metadata"]["creationTimestamp"])
