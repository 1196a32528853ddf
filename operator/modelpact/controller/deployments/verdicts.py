"""From what a revision's pods report to what its record says. No I/O."""

from collections.abc import Sequence
from dataclasses import replace

from modelpact.agentapi.record import Record, SourceDigest, State, VerificationResult
from modelpact.agentapi.source import SourceVersion
from modelpact.api.status import Severity, Stage, Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.compatibility import COMPATIBILITY, addressing_changes, changes_in_rollout
from modelpact.contract.diagnosis import diagnose_load, gist
from modelpact.contract.findings import LOAD, Finding, admits, amended, judge, with_violations
from modelpact.contract.terms import Terms
from modelpact.controller.pods import Crashes, Pod
from modelpact.render.pod import TRITON
from modelpact.render.record import StoredRecord

CRASHES_ALLOWED = 1
SERVED_NAME = "ServedName"
_SERVED_NAME_FIX = (
    "it passed under a private name, so look for what depends on the model's name or differs from one load "
    "to the next, then change the modelpact.dev/verify-at annotation"
)
_STAGES_BEFORE_ANSWERS = (Stage.SPEC, Stage.ARTIFACT, Stage.LOAD)


def judged(stored: StoredRecord, pods: Sequence[Pod], serving: Record | None) -> StoredRecord:
    record = stored.record
    if record.state is State.UNDECIDED:
        return _decided(stored, pods, serving)
    if record.state is State.REFUSED:
        return stored
    if record.result and (faults := _faults_under_served_name(record, pods, serving)):
        report = amended(record.result.report, SERVED_NAME, Finding.of(SERVED_NAME, faults, ""))
        examination = record.result.replace(attempt=record.attempt, report=report)
        return stored.changed(state=State.REFUSED, result=examination)
    return _reviewed(stored, pods)


def served_terms(record: Record) -> Terms | None:
    examination = record.result
    if examination is None or examination.contract is None:
        return None
    labels = {each.name: each.labels for each in record.spec.contract.outputs} if record.spec.contract else {}
    outputs = [each.replace(labels=labels.get(each.name)) for each in examination.contract.outputs]
    return Terms(examination.contract.replace(outputs=outputs), examination.batching)


def without_comparison(examination: VerificationResult) -> VerificationResult:
    """Going back to a revision that was admitted before is never a breaking change."""
    report = amended(examination.report, COMPATIBILITY, None)
    kept = [each for each in report.violations if each.code != codes.BREAKING_CHANGE.name]
    return examination.replace(report=with_violations(report, kept))


def _decided(stored: StoredRecord, pods: Sequence[Pod], serving: Record | None) -> StoredRecord:
    """The first verdict decides, for every pod there is and will be."""
    record = stored.record
    sizes = (pod.report.size for pod in pods if pod.report and pod.report.config_hash == record.config_hash)
    if record.pool and (size := next(filter(None, sizes), None)):
        stored = stored.changed(size=size)
    examination = _reported(record, pods) or _crashed(record, pods)
    if examination is None:
        return stored
    stored = concluded(stored, examination, serving)
    source = _source_from([pod for pod in pods if pod.report and pod.report.result is examination])
    return stored.changed(source=source) if source and stored.record.state is State.ADMITTED else stored


def concluded(stored: StoredRecord, examination: VerificationResult, serving: Record | None) -> StoredRecord:
    record = stored.record
    # Going back to files that were admitted before is never a breaking change.
    returning = record.admitted_with is not None and record.admitted_with == examination.digest
    if serving and serving.revision != record.revision and not returning:
        examination = _compared(record.replace(result=examination), examination, serving)
    # ModelMesh may read the files itself, and tells no digest.
    loaded = examination.contract and (examination.digest or record.mesh)
    if not (loaded and admits(examination.report, record.spec.verification)):
        return stored.changed(state=State.REFUSED, result=examination)
    reading = SourceDigest(verify_at=record.verify_at, digest=examination.digest)
    return stored.changed(
        state=State.ADMITTED,
        result=examination,
        digest=examination.digest,
        source_digest=reading,
        tolerated=sorted({each.code for each in examination.report.violations}),
    )


def _reviewed(stored: StoredRecord, pods: Sequence[Pod]) -> StoredRecord:
    """What is found later is reported. It never takes an admitted revision down."""
    record = stored.record
    if record.needs_source_check:
        readings = (pod.report.source_digest for pod in pods if pod.report and pod.report.source_digest)
        if reading := next((each for each in readings if each.verify_at == record.verify_at), None):
            examiners = [pod for pod in pods if pod.name == record.verifier_pod]
            source = _source_from(examiners) if reading.digest == record.digest else None
            record = record.replace(source_digest=reading, source=source or record.source)
    # An agent of format 1 told no source. A ready pod has the admitted files, so it can.
    source = record.source or _source_from([pod for pod in pods if pod.ready])
    if record.needs_verification and record.result and (again := _reported(record, pods)):
        sequential = record.result.sequential or again.sequential
        record = record.replace(
            result=record.result.replace(attempt=again.attempt, report=again.report, sequential=sequential)
        )
    wanted = record.needs_source_check or record.needs_verification
    # One that has crashed keeps the task, or the same probe would go on to take down the next pod.
    able = [pod.name for pod in pods if pod.name == record.verifier_pod] or [
        pod.name for pod in pods if pod.ready
    ]
    examiner = able[0] if wanted and able else None
    return stored.changed(
        source_digest=record.source_digest, result=record.result, verifier_pod=examiner, source=source
    )


def _source_from(pods: Sequence[Pod]) -> SourceVersion | None:
    return next((pod.report.source for pod in pods if pod.report and pod.report.source), None)


def _faults_under_served_name(
    record: Record, copies: Sequence[Pod], serving: Record | None
) -> list[Violation]:
    """What a pool member got wrong on taking its served name, after passing under a private one.

    That is a verdict only on a revision that is not serving. Another try would put it before clients again.
    """
    is_serving = serving is not None and serving.revision == record.revision and record.served > 0
    if not record.pool or is_serving or any(copy.ready for copy in copies):
        return []
    reports = (
        copy.report for copy in copies if copy.report and copy.report.config_hash == record.config_hash
    )
    return [
        violation.reworded(f"under its served name, {violation.message}").replace(fix=_SERVED_NAME_FIX)
        for report in reports
        for violation in report.blockers
        if violation.severity is Severity.ERROR and violation.stage not in _STAGES_BEFORE_ANSWERS
    ]


def _reported(record: Record, pods: Sequence[Pod]) -> VerificationResult | None:
    examinations = (pod.report.result for pod in pods if pod.report and pod.report.result)
    return next((each for each in examinations if each.attempt == record.attempt), None)


def _crashed(record: Record, pods: Sequence[Pod]) -> VerificationResult | None:
    for pod in pods:
        # A ready pod's crashes are from an earlier life, before its record was lost.
        if pod.crashes and pod.crashes.count > CRASHES_ALLOWED and not pod.ready:
            check = (pod.report and pod.report.interrupted) or LOAD
            # Triton's last words may quote the request, and so a sample that is not for status to show.
            hidden = check != LOAD and record.spec.verification.has_stored_samples
            crash = replace(pod.crashes, log="") if hidden else pod.crashes
            report = judge([Finding.failed(check, _crash_violation(crash, check))], conclusive=False)
            return VerificationResult(attempt=record.attempt, report=report)
    return None


def _crash_violation(crash: Crashes, check: str) -> Violation:
    probing = crash.container == TRITON and check != LOAD
    who = "Triton" if crash.container == TRITON else f"the container {crash.container}"
    when = f"during the {check} check" if probing else "before the model was verified"
    message = f"{who} stopped twice {when} ({crash.how})"
    if "OOMKilled" in crash.how and crash.container == TRITON:
        fix = "raise spec.triton.resources.limits.memory, or lower the contract's bounds"
    else:
        fix = "`modelpact verify` reproduces the run on your machine, with Triton's log"
        message += f": {gist(crash.log.strip().splitlines()[-1])}" if crash.log.strip() else ""
    if probing:
        return codes.INFERENCE_FAILED.at(message, fix=fix)
    known = diagnose_load(crash.log)
    return codes.LOAD_FAILED.at(message, fix=fix) if known.code == codes.LOAD_FAILED.name else known


def _compared(record: Record, examination: VerificationResult, serving: Record) -> VerificationResult:
    old, new = served_terms(serving), served_terms(record)
    if old is None or new is None:
        return examination
    declared = record.spec.contract is not None
    changes = [
        *changes_in_rollout(old, new, declared=declared, answer_shapes=examination.answer_shapes),
        *(
            each.replace(severity=Severity.WARNING)
            for each in addressing_changes(
                serving.resource, record.resource, serving.served_version, record.served_version
            )
        ),
    ]
    if changes:
        finding = Finding(Finding.failed(COMPATIBILITY, changes[0]).check, tuple(changes))
    else:
        finding = Finding.of(COMPATIBILITY, (), f"a client of revision {serving.revision} keeps working")
    report = amended(examination.report, COMPATIBILITY, finding, record.spec.verification.waive)
    return examination.replace(report=report)
