"""The verdict on a revision that crashes its pod before an agent can give one."""

from collections.abc import Iterable
from dataclasses import replace

from modelpact.agentapi.record import Record, VerificationResult
from modelpact.api.status import Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.diagnosis import diagnose_load, summarize_error
from modelpact.contract.findings import LOAD, Finding, build_report
from modelpact.render.pod import TRITON
from modelpact.revisions.replica import Crashes, Replica

CRASHES_ALLOWED = 1


def crash_result(record: Record, replicas: Iterable[Replica]) -> VerificationResult | None:
    """Return a failed verification if one of the replicas has crashed too often."""
    for replica in replicas:
        # A ready pod's crashes are from an earlier life, before its record was lost.
        if replica.crashes and replica.crashes.count > CRASHES_ALLOWED and not replica.ready:
            report = replica.report_on(record)
            check = (report and report.interrupted) or LOAD
            # Triton's log may quote the request, and so a sample that is not for status to show.
            hidden = check != LOAD and record.spec.verification.has_stored_samples
            violation = _violation(replace(replica.crashes, log="") if hidden else replica.crashes, check)
            failure = build_report([Finding.failed(check, violation)], conclusive=False)
            return VerificationResult(attempt=record.attempt, report=failure)
    return None


def _violation(crash: Crashes, check: str) -> Violation:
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
