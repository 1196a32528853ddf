"""From what the Jobs, ModelMesh and the probes say to what the records do. No I/O."""

from dataclasses import dataclass
from enum import Enum, auto

from modelpact.agentapi.record import Record, SourceDigest, State, VerificationResult
from modelpact.api.mesh import Staging
from modelpact.api.report import Report
from modelpact.api.status import Result
from modelpact.contract.diagnosis import shape_at_load
from modelpact.contract.findings import ARTIFACT, LOAD, Finding, cause, judge, with_violations
from modelpact.controller.deployments.verdicts import concluded, judged
from modelpact.controller.modelmesh.observation import Observed
from modelpact.controller.modelmesh.rollout import Rollout, can_amend, is_confirmed
from modelpact.controller.modelmesh.states import is_settled, load_error, violation_of
from modelpact.controller.remote.inference_services import Published
from modelpact.kube.ownership import is_owned
from modelpact.probes.results import verification_result as examination_of
from modelpact.probes.results import with_config
from modelpact.probes.verification import Conclusion, refused
from modelpact.render.mesh.jobs import folder_of, stage_job_name
from modelpact.render.mesh.objects import candidate_name, mesh_of, predictor
from modelpact.render.mesh.storage import model_in


class Purpose(Enum):
    TRY = auto()  # The full suite, under the candidate's name.
    CONFIRM = auto()  # The light one, to see that the served name has moved.
    REVIEW = auto()  # The full one under the served name, since `verification` or verify-at has changed.
    WATCH = auto()

    @property
    def is_full(self) -> bool:
        return self in (Purpose.TRY, Purpose.REVIEW)


@dataclass(frozen=True)
class Inquiry:
    purpose: Purpose
    revision: str
    # The InferenceService to ask.
    name: str
    # Whatever makes an earlier answer stale.
    attempt: str
    served: int


def needs_job(record: Record) -> bool:
    unstaged = record.state is State.UNDECIDED and record.mesh_state.staged is None
    return bool(mesh_of(record).staging) and (unstaged or record.needs_source_check)


def with_news(rollout: Rollout, observed: Observed) -> Rollout:
    """Takes in what ModelMesh and the Job have said since the last look."""
    rollout = _with_standby(rollout, observed)
    if (record := rollout.attempted) is None:
        return rollout
    if (staging := mesh_of(record).staging) and needs_job(record):
        return _with_job_report(rollout, observed, record, staging)
    if record.needs_source_check:  # Without a stage there is no digest to compare.
        reading = SourceDigest(verify_at=record.verify_at)
        return rollout.holding(rollout.records[record.revision].changed(source_digest=reading))
    service = observed.services.get(candidate_name(record)) if rollout.candidate else None
    error = load_error(service) if service else None
    return _with_load_error(rollout, record, error) if error else rollout


def _with_standby(rollout: Rollout, observed: Observed) -> Rollout:
    """A model is not asked again while it sleeps, so nothing else would clear a missed check."""
    deployed, served = rollout.deployed, observed.services.get(observed.owner.name)
    asleep = served and Published.of(served).is_standby
    if asleep and deployed and is_confirmed(deployed) and not deployed.needs_verification:
        return rollout.noting(deployed, unreachable=None)
    return rollout


def _with_job_report(rollout: Rollout, observed: Observed, record: Record, staging: Staging) -> Rollout:
    stored, pods = rollout.records[record.revision], observed.pods.get(stage_job_name(record), [])
    reports = [pod.report for pod in pods if pod.report]
    if record.state is State.ADMITTED:
        reading = next((each.source_digest for each in reports if each.source_digest), record.source_digest)
        return rollout.holding(stored.changed(source_digest=reading))
    folder = f"{folder_of(observed.owner, staging)}/"
    for report in reports:
        if report.staged and report.staged.uri.startswith(folder):
            return rollout.holding(stored.changed(source=report.source)).noting(record, staged=report.staged)
    refusal = judged(stored, pods, None)
    return rollout.holding(refusal) if refusal.record.state is State.REFUSED else rollout


def _with_load_error(rollout: Rollout, record: Record, error: str) -> Rollout:
    stored = rollout.records[record.revision]
    # ONNX Runtime reveals the sizes that a file leaves open only by refusing a config.
    if shape_at_load(error) and can_amend(record, error := error[-4096:]):
        return rollout.noting(record, staged=None, load_errors=[*record.mesh_state.load_errors, error])
    examination = _examination(record, Conclusion(refused(record.resource, violation_of(error))))
    return rollout.holding(stored.changed(state=State.REFUSED, result=examination))


def next_inquiry(rollout: Rollout, observed: Observed, *, due: bool) -> Inquiry | None:
    def ask(purpose: Purpose, record: Record, name: str) -> Inquiry | None:
        service = observed.services.get(name)
        if not (service and is_owned(service, observed.owner.uid) and is_settled(service)):
            return None
        wanted, live = predictor(record) or {}, model_in(service)
        if any(live.get(key) != wanted.get(key) for key in ("storageUri", "runtime")):
            return None
        if purpose is Purpose.WATCH and Published.of(service).is_standby:
            return None
        return Inquiry(purpose, record.revision, name, record.attempt, record.served)

    candidate, deployed = rollout.candidate, rollout.deployed
    if candidate and (trial := ask(Purpose.TRY, candidate, candidate_name(candidate))):
        return trial
    if deployed is None:
        return None
    if not is_confirmed(deployed):
        return ask(Purpose.CONFIRM, deployed, deployed.name)
    if deployed.needs_verification:
        return ask(Purpose.REVIEW, deployed, deployed.name)
    return ask(Purpose.WATCH, deployed, deployed.name) if due or deployed.mesh_state.unreachable else None


def with_answer(rollout: Rollout, inquiry: Inquiry, answer: Conclusion | str, now: str) -> Rollout:
    """A string says why the model could not be reached, which is no verdict."""
    record = rollout.records[inquiry.revision].record
    if isinstance(answer, str):
        return rollout.noting(record, unreachable=answer[:1024])
    if inquiry.purpose is Purpose.CONFIRM and not _bore_the_hash(answer.report):
        return rollout.noting(record, unreachable="the served name gave no metadata to tell its revision by")
    rollout = rollout.noting(record, unreachable=None)
    stored = rollout.records[inquiry.revision]
    if inquiry.purpose is Purpose.TRY:
        examination = _examination(record, answer)
        # Going back to a revision that was admitted before is never a breaking change.
        returning = record.mesh_state.admitted_with == (examination.digest or "")
        stored = concluded(stored, examination, None if returning else rollout.deployed)
        rollout = rollout.holding(stored)
        return rollout.deploying(record, now) if stored.record.state is State.ADMITTED else rollout
    if inquiry.purpose is Purpose.REVIEW and record.result:
        again = record.result.replace(attempt=record.attempt, report=_examination(record, answer).report)
        return rollout.holding(stored.changed(result=again)).noting(record, findings=[])
    found = answer.report.violations
    # Messages hold values that vary, which are no reason to write.
    if set(map(cause, found)) != set(map(cause, record.mesh_state.findings)):
        rollout = rollout.noting(record, findings=found)
    return rollout.noting(record, confirmed=record.served)


def _bore_the_hash(report: Report) -> bool:
    return any(each.name == "Metadata" and each.result is not Result.SKIPPED for each in report.checks)


def _examination(record: Record, conclusion: Conclusion) -> VerificationResult:
    """What the Job found in the files, and then what the probes did."""
    staged, report = record.mesh_state.staged, conclusion.report
    unread = "without spec.modelMesh.staging, only ModelMesh reads the files"
    files = staged.result.report if staged else judge([Finding.skipped(ARTIFACT, unread)])
    loaded = [Finding.of(LOAD, (), "ModelMesh loaded the model").check] if conclusion.terms else []
    checks = {each.name: each for each in (*files.checks, *loaded)}
    for check in report.checks:
        if check.name not in checks or check.result is Result.FAILED:
            checks[check.name] = check
    report = with_violations(
        report.replace(checks=list(checks.values())), [*files.violations, *report.violations]
    )
    # A fix speaks of spec.triton, whose fields are here the runtime's.
    fixes = (
        (each, each.fix.replace("spec.triton.", "spec.modelMesh.runtime.")[:1024])
        for each in report.violations
    )
    report = report.replace(violations=[each.replace(fix=fix) for each, fix in fixes])
    probed = Conclusion(report, conclusion.terms, conclusion.answer_shapes)
    if staged is None:
        return examination_of(record.attempt, probed, None)
    found = examination_of(record.attempt, probed, staged.result.digest)
    return with_config(found.replace(version=staged.result.version), staged.result.config)
