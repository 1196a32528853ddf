"""What an agent does next, and what it may conclude. No I/O."""

from enum import Enum, auto

from modelpact.agent.volume import Progress
from modelpact.agentapi.record import Record, State
from modelpact.api.report import Report
from modelpact.api.status import Result, Violation
from modelpact.api.verification import Policy
from modelpact.contract import catalogue as codes
from modelpact.contract.findings import is_fatal
from modelpact.probes.suite import Suite


class Duty(Enum):
    FETCH = auto()
    EXAMINE = auto()
    CLEAR = auto()  # Load, and pass the gate.
    READ_SOURCE = auto()
    WATCH = auto()
    NONE = auto()


def next_duty(record: Record, progress: Progress, pod: str, key: str | None) -> Duty:
    examined = progress.result is not None and progress.result.attempt == record.attempt
    if record.state is State.REFUSED or (record.state is State.UNDECIDED and examined):
        return Duty.NONE
    if record.state is State.UNDECIDED:
        # A pod that serves keeps its files, even if its record was lost and is being made again.
        current = progress.digest and (progress.fetched_for == record.attempt or progress.cleared_in)
        return Duty.EXAMINE if current and record.digest in (None, progress.digest) else Duty.FETCH
    if progress.digest != record.digest:
        return Duty.FETCH
    if key is None or progress.cleared_in != key:
        return Duty.CLEAR
    if record.verifier_pod == pod:
        if record.needs_source_check and (
            not progress.source_digest or progress.source_digest.verify_at != record.verify_at
        ):
            return Duty.READ_SOURCE
        if record.needs_verification and not examined:
            return Duty.EXAMINE
    return Duty.WATCH


def may_serve(record: Record, progress: Progress, key: str | None) -> bool:
    """Only a pod that passed the gate of an admitted revision, and only in the Triton process it checked."""
    return key is not None and progress.cleared_in == key and record.state is not State.REFUSED


def gate_faults(record: Record, report: Report) -> list[Violation]:
    """What the revision was let in with, or is known to have, must not keep a new pod from recovering it."""
    latest = record.result.report.violations if record.result else ()
    known = {*record.tolerated, *(each.code for each in latest)}
    lenient = record.spec.verification.policy is Policy.WARN
    return [each for each in report.errors if is_fatal(each) or not (lenient or each.code in known)]


def safe_part(suite: Suite, record: Record) -> Suite:
    """A check that is known to fail has been reported, and may be what crashes or hangs Triton."""
    checks = record.result.report.checks if record.result else ()
    failed = {check.name for check in checks if check.result is Result.FAILED}
    return {name: probe for name, probe in suite.items() if name not in failed}


def crash_during(check: str) -> Violation:
    return codes.INFERENCE_FAILED.at(
        f"Triton stopped during the {check} check, which is not run again until the verification changes",
        fix="see `kubectl logs --previous`, and mend the model or the sample",
    )


def drift(record: Record, found: str) -> Violation:
    admitted = (
        f"that revision {record.revision} was admitted with"
        if record.state is State.ADMITTED
        else "that were admitted, which a revision keeps while spec.model and spec.contract stay as they are"
    )
    return codes.ARTIFACT_DRIFT.at(
        f"the files at spec.model.uri are no longer those {admitted}",
        expected=record.digest,
        observed=found,
    )
