"""From what a revision's replicas report to the verdict in its record."""

from collections.abc import Iterable, Sequence

from modelpact.agentapi.record import Record, SourceDigest, SourceVersion, State, VerificationResult
from modelpact.agentapi.report import AgentReport
from modelpact.api.status import Severity, Stage, Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.compatibility import COMPATIBILITY, addressing_changes, changes_in_rollout
from modelpact.contract.findings import Finding, admits, replace_check, with_violations
from modelpact.contract.interface import ModelInterface
from modelpact.render.record import StoredRecord
from modelpact.revisions.crashes import crash_result
from modelpact.revisions.location import Location
from modelpact.revisions.replica import Replica

SERVED_NAME = "ServedName"
_SERVED_NAME_FIX = (
    "it passed under a private name, so look for what depends on the model's name or differs from one load "
    "to the next, then change the modelpact.dev/verify-at annotation"
)
_STAGES_BEFORE_ANSWERS = (Stage.SPEC, Stage.ARTIFACT, Stage.LOAD)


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
    report = _report_with_result(record, replicas)
    result = report.result if report else crash_result(record, replicas)
    if result is None:
        return stored
    # Going back to files that were admitted before is never a breaking change.
    if stable and stable.revision != record.revision and record.admitted_with != (result.digest or ""):
        result = _compared(record, result, stable)
    loaded = result.contract and (result.digest or not Location.of(record.spec).capabilities.reports_digest)
    if not (loaded and admits(result.report, record.spec.verification)):
        return stored.changed(state=State.REFUSED, result=result)
    return stored.changed(
        state=State.ADMITTED,
        result=result,
        digest=result.digest,
        source=(report and report.source) or record.source,
        source_digest=SourceDigest(verify_at=record.verify_at, digest=result.digest),
        tolerated=sorted({violation.code for violation in result.report.violations}),
    )


def apply_later_findings(stored: StoredRecord, replicas: Sequence[Replica]) -> StoredRecord:
    """Note the answers to verify-at and to a new `verification`. They never take the revision down."""
    record = stored.record
    verifiers = [replica for replica in replicas if replica.name == record.verifier_pod]
    ready = [replica for replica in replicas if replica.ready]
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
    changes = [
        *changes_in_rollout(old, new, declared=declared, answer_shapes=result.answer_shapes),
        *(change.replace(severity=Severity.WARNING) for change in renames),
    ]
    if changes:
        finding = Finding(Finding.failed(COMPATIBILITY, changes[0]).check, tuple(changes))
    else:
        finding = Finding.of(COMPATIBILITY, (), f"a client of revision {stable.revision} keeps working")
    return result.replace(
        report=replace_check(result.report, COMPATIBILITY, finding, record.spec.verification.waive)
    )
