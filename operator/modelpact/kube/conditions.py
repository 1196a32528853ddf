"""Conditions by the kstatus conventions. No I/O."""

from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto
from typing import Literal

from modelpact.api.report import Report, Verdict
from modelpact.api.status import Condition, Result, Status, Violation
from modelpact.kube.blockers import Blocker

READY, AVAILABLE, SATISFIED = "Ready", "Available", "ContractSatisfied"
RECONCILING, STALLED = "Reconciling", "Stalled"


class Progress(Enum):
    READY = auto()
    RECONCILING = auto()
    STALLED = auto()


@dataclass(frozen=True)
class ConditionValue:
    holds: bool | None
    reason: str
    message: str


@dataclass(frozen=True)
class Summary:
    progress: Progress
    reason: str
    message: str


def held_up(obstacle: Blocker, now: datetime) -> Summary:
    progress = Progress.STALLED if obstacle.is_stalling(now) else Progress.RECONCILING
    return Summary(progress, obstacle.reason, obstacle.message)


def claims(summary: Summary) -> dict[str, ConditionValue]:
    """Whatever is not Ready is either Reconciling or Stalled. kstatus waits for ever on anything else."""
    ready = summary.progress is Progress.READY
    result = {READY: ConditionValue(ready, summary.reason, summary.message)}
    if not ready:
        kind = STALLED if summary.progress is Progress.STALLED else RECONCILING
        result[kind] = ConditionValue(True, summary.reason, summary.message)
    return result


def satisfaction(report: Report) -> ConditionValue:
    if report.errors:
        return ConditionValue(False, report.errors[0].code, advice(report.errors))
    if report.verdict is Verdict.INCONCLUSIVE:
        why = next((check.message for check in report.checks if check.name == "Inference"), "")
        return ConditionValue(None, "Inconclusive", f"no inference could be checked: {why}")
    passed = sum(check.result is Result.PASSED for check in report.checks)
    warnings = f", with warnings: {', '.join(dict.fromkeys(each.code for each in report.violations))}"
    return ConditionValue(True, "Verified", f"{passed} checks passed{warnings if report.violations else ''}")


def advice(errors: list[Violation]) -> str:
    more = f" ({len(errors) - 1} more in status.violations)" if errors[1:] else ""
    return f"{errors[0].message}. Fix: {errors[0].fix}{more}"


def conditions(
    stated: dict[str, ConditionValue], previous: Status, generation: int, now: datetime
) -> list[Condition]:
    def condition(type: str, claim: ConditionValue) -> Condition:
        status: Literal["True", "False", "Unknown"]
        status = "Unknown" if claim.holds is None else "True" if claim.holds else "False"
        before = previous.condition(type)
        unchanged = before and before.status == status
        return Condition(
            type=type,
            status=status,
            reason=claim.reason,
            message=claim.message,
            observed_generation=generation,
            last_transition_time=before.last_transition_time if before and unchanged else timestamp(now),
        )

    return [condition(type, claim) for type, claim in stated.items()]


def timestamp(now: datetime) -> str:
    return now.strftime("%Y-%m-%dT%H:%M:%SZ")
