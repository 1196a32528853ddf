"""From what a revision's replicas report, or from their crashes, to the verdict in its record."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from modelpact.agentapi.packages import with_lock
from modelpact.agentapi.record import Record, SourceDigest, SourceVersion, State, VerificationResult
from modelpact.agentapi.report import AgentReport
from modelpact.api.status import Severity, Stage, Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.compatibility import COMPATIBILITY, addressing_changes, rollout_finding
from modelpact.contract.diagnosis import diagnose_load, summarize_error
from modelpact.contract.findings import LOAD, Finding, admits, build_report, replace_check, with_violations
from modelpact.contract.interface import ModelInterface
from modelpact.render.pod import TRITON
from modelpact.render.record import StoredRecord
from modelpact.revisions.comparison import with_rollback_fix
from modelpact.revisions.healing import fault_of
from modelpact.revisions.location import Location
from modelpact.revisions.replica import Crashes, Replica

SERVED_NAME = "ServedName"
_SERVED_NAME_FIX = (
    "it passed under a private name, so look for what depends on the model's name or differs from one load "
    "to the next, then change the modelpact.dev/verify-at annotation"
)
_STAGES_BEFORE_ANSWERS = (Stage.SPEC, Stage.ARTIFACT, Stage.LOAD)

CRASHES_ALLOWED = 1


def apply_reports(stored: StoredRecord, replicas: Sequence[Replica], stable: Record | None) -> StoredRecord:
    """Admit or refuse an undecided revision, or note what has since been found of an admitted one."""
    record = stored.record
    if record.state is State.UNDECIDED:
        return _apply_first_verdict(stored, replicas, stable)
    if record.state is State.REFUSED:
        return stored
    if record.result and (faults := _faults_under_served_name(record, replicas, stable)):
        report = replace_check(record.result.report, SERVED_NAME, Finding.of(SERVED_NAME, faults, ""))
        result = record.result.replace(attempt=record.attempt, report=report)
        return stored.changed(state=State.REFUSED, result=result)
    return apply_later_findings(stored, replicas)


def verified_interface(record: Record) -> ModelInterface | None:
    """Return the tensors and batching that the revision was found to have, with its declared labels."""
    result, declared = record.result, record.spec.contract
    if result is None or result.contract is None:
        return None
    labels = {output.name: output.labels for output in declared.outputs} if declared else {}
    outputs = [output.replace(labels=labels.get(output.name)) for output in result.contract.outputs]
    return ModelInterface(result.contract.replace(outputs=outputs), result.batching)


def without_comparison(result: VerificationResult) -> VerificationResult:
    """Drop the Compatibility check, since going back to an admitted revision is never a breaking change."""
    report = replace_check(result.report, COMPATIBILITY, None)
    kept = [violation for violation in report.violations if violation.code != codes.BREAKING_CHANGE.name]
    return result.replace(report=with_violations(report, kept))


def _apply_first_verdict(
    stored: StoredRecord, replicas: Sequence[Replica], stable: Record | None
) -> StoredRecord:
    """Let the first verdict decide, for every replica there is and will be."""
    record = stored.record
    if (result := first_result(record, replicas, stable)) is None:
        return stored
    loaded = result.contract and (result.digest or not Location.of(record.spec).capabilities.reports_digest)
    if not (loaded and admits(result.report, record.spec.verification)):
        return stored.changed(state=State.REFUSED, result=with_rollback_fix(record, result))
    report = _report_with_result(record, replicas)
    return admitted(stored.changed(source=(report and report.source) or record.source), result)


def first_result(
    record: Record, replicas: Sequence[Replica], stable: Record | None
) -> VerificationResult | None:
    """Return what a replica has found of an undecided revision, with the check against the stable one."""
    report = _report_with_result(record, replicas)
    result = report.result if report else crash_result(record, replicas)
    # Going back to files that were admitted before is never a breaking change.
    if (
        result
        and stable
        and stable.revision != record.revision
        and record.admitted_with != (result.digest or "")
    ):
        return _compared(record, result, stable)
    return result


def admitted(stored: StoredRecord, result: VerificationResult) -> StoredRecord:
    """Admit a revision on the files of this result, and with its violations."""
    return stored.changed(
        state=State.ADMITTED,
        result=result.replace(lock=None),
        packages=with_lock(stored.record.packages, result.lock),
        digest=result.digest,
        source_digest=SourceDigest(verify_at=stored.record.verify_at, digest=result.digest),
        tolerated=sorted({violation.code for violation in result.report.violations}),
    )


def apply_later_findings(stored: StoredRecord, replicas: Sequence[Replica]) -> StoredRecord:
    """Note the answers to verify-at and to a new `verification`. They never take the revision down."""
    record = stored.record
    verifiers = [replica for replica in replicas if replica.name == record.verifier_pod]
    ready = [replica for replica in replicas if replica.ready]
    # An unhealthy replica would have its own fault taken for the revision's.
    ready.sort(key=lambda replica: fault_of(record, replica) is not None)
    if record.needs_source_check:
        digests = (report.source_digest for report in _reports(record, replicas) if report.source_digest)
        if found := next((digest for digest in digests if digest.verify_at == record.verify_at), None):
            source = _source_from(record, verifiers) if found.digest == record.digest else None
            record = record.replace(source_digest=found, source=source or record.source)
    report = _report_with_result(record, replicas) if record.needs_verification else None
    if record.result and report and (again := report.result):
        sequential = record.result.sequential or again.sequential
        record = record.replace(
            result=record.result.replace(attempt=again.attempt, report=again.report, sequential=sequential)
        )
    # One that has crashed keeps the task, or the same probe would go on to take down the next pod.
    able = sorted([*verifiers, *ready], key=lambda replica: replica.too_old_for(record) is not None)
    return stored.changed(
        source_digest=record.source_digest,
        result=record.result,
        verifier_pod=able[0].name
        if able and (record.needs_source_check or record.needs_verification)
        else None,
        # An agent of format 1 told no source. A ready replica has the admitted files, so it can.
        source=record.source or _source_from(record, ready),
    )


def _reports(record: Record, replicas: Iterable[Replica]) -> list[AgentReport]:
    return [report for replica in replicas if (report := replica.report_on(record))]


def _source_from(record: Record, replicas: Iterable[Replica]) -> SourceVersion | None:
    return next((report.source for report in _reports(record, replicas) if report.source), None)


def _report_with_result(record: Record, replicas: Iterable[Replica]) -> AgentReport | None:
    """Find a verdict on the record's present attempt, by an agent that knows all that the record asks for."""
    reports = _reports(record, (replica for replica in replicas if not replica.too_old_for(record)))
    return next(
        (report for report in reports if report.result and report.result.attempt == record.attempt), None
    )


def _faults_under_served_name(
    record: Record, replicas: Sequence[Replica], stable: Record | None
) -> list[Violation]:
    """Return what a revision got wrong on taking its served name, after passing under a private one.

    That is a verdict only on a revision that is not serving. Another try would put it before clients again.
    """
    has_served = stable is not None and stable.revision == record.revision and record.served > 0
    is_serving = has_served or any(replica.ready for replica in replicas)
    if is_serving or Location.of(record.spec).capabilities.verifies_served_name:
        return []
    return [
        violation.with_message(f"under its served name, {violation.message}").replace(fix=_SERVED_NAME_FIX)
        for replica in replicas
        if (report := replica.current_report(record))
        for violation in report.blockers
        if violation.severity is Severity.ERROR and violation.stage not in _STAGES_BEFORE_ANSWERS
    ]


def _compared(record: Record, result: VerificationResult, stable: Record) -> VerificationResult:
    """Add the Compatibility check: whether a client of the stable revision keeps working."""
    record = record.replace(result=result)
    old, new = verified_interface(stable), verified_interface(record)
    if old is None or new is None:
        return result
    declared = record.spec.contract is not None
    renames = addressing_changes(
        stable.resource, record.resource, stable.served_version, record.served_version
    )
    finding = rollout_finding(
        f"revision {stable.revision}",
        old,
        new,
        renames,
        declared=declared,
        answer_shapes=result.answer_shapes,
    )
    return result.replace(
        report=replace_check(result.report, COMPATIBILITY, finding, record.spec.verification.waive)
    )


def crash_result(record: Record, replicas: Iterable[Replica]) -> VerificationResult | None:
    """Return a failed verification if one of the replicas has crashed too often to give a verdict."""
    for replica in replicas:
        # A ready pod's crashes are from an earlier life, before its record was lost.
        if replica.crashes and replica.crashes.count > CRASHES_ALLOWED and not replica.ready:
            report = replica.report_on(record)
            check = (report and report.interrupted) or LOAD
            # Triton's log may quote the request, and so a sample or a row that is not for status to show.
            verification = record.spec.verification
            hidden = check != LOAD and bool(verification.has_stored_samples or verification.evaluation)
            violation = _crash_violation(
                replace(replica.crashes, log="") if hidden else replica.crashes, check
            )
            failure = build_report([Finding.failed(check, violation)], conclusive=False)
            return VerificationResult(attempt=record.attempt, report=failure)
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
        message += f": {summarize_error(crash.log.strip().splitlines()[-1])}" if crash.log.strip() else ""
    if probing:
        return codes.INFERENCE_FAILED.at(message, fix=fix)
    known = diagnose_load(crash.log)
    return codes.LOAD_FAILED.at(message, fix=fix) if known.code == codes.LOAD_FAILED.name else known
