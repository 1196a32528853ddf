"""From what the checks found to one verdict."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from modelpact.api.report import Report, Verdict
from modelpact.api.status import MAX_VIOLATIONS, Check, Result, Severity, Stage, Violation
from modelpact.api.verification import Policy, Verification, Waiver
from modelpact.contract.catalogue import BREAKING_CHANGE, CODES, OWN_ANSWER

# Checks that several layers name. The operator reads LOAD in the reports of earlier agents too.
ARTIFACT, LOAD = "Artifact", "Load"
# The last step of the suite, which may send values that the contract never promised. It has no result.
ROW_SEARCH = "RowSearch"


@dataclass(frozen=True)
class Finding:
    """The outcome of one check."""

    check: Check
    violations: tuple[Violation, ...] = ()

    @classmethod
    def of(cls, name: str, violations: Iterable[Violation], evidence: str) -> Self:
        """Passed, on this evidence, unless one of the violations is an Error."""
        found = tuple(violations)
        error = next((each for each in found if each.severity is Severity.ERROR), None)
        if error:
            return cls(Check(name=name, result=Result.FAILED, message=error.message), found)
        return cls(Check(name=name, result=Result.PASSED, message=evidence), found)

    @classmethod
    def failed(cls, name: str, violation: Violation) -> Self:
        return cls(Check(name=name, result=Result.FAILED, message=violation.message), (violation,))

    @classmethod
    def skipped(cls, name: str, why: str) -> Self:
        return cls(Check(name=name, result=Result.SKIPPED, message=why))

    @classmethod
    def inconclusive(cls, name: str, why: str) -> Self:
        return cls(Check(name=name, result=Result.INCONCLUSIVE, message=why))


def judge(findings: Sequence[Finding], waivers: Sequence[Waiver] = (), *, conclusive: bool = True) -> Report:
    """`conclusive` is false where an inference should have been checked and none was."""
    report = Report(
        verdict=Verdict.PASS if conclusive else Verdict.INCONCLUSIVE,
        checks=[finding.check for finding in findings],
    )
    return with_violations(report, (waive(each, waivers) for found in findings for each in found.violations))


def amended(report: Report, name: str, finding: Finding | None, waivers: Sequence[Waiver] = ()) -> Report:
    """The report with one check added, replaced or, given no finding, removed."""
    checks = [check for check in report.checks if check.name != name] + ([finding.check] if finding else [])
    added = [waive(each, waivers) for each in finding.violations] if finding else []
    return with_violations(report.replace(checks=checks), [*report.violations, *added])


def with_violations(report: Report, violations: Iterable[Violation]) -> Report:
    report = report.replace(violations=arrange(violations))
    if report.errors:
        unproven = all(map(is_inconclusive, report.errors))
        return report.replace(verdict=Verdict.INCONCLUSIVE if unproven else Verdict.FAIL)
    return report.replace(verdict=Verdict.PASS) if report.verdict is Verdict.FAIL else report


def waive(violation: Violation, waivers: Sequence[Waiver]) -> Violation:
    if violation.severity is Severity.WARNING or is_fatal(violation) or is_mixup(violation):
        return violation
    for waiver in waivers:
        if waiver.code == violation.code and waiver.tensor in (None, violation.tensor):
            message = f"{violation.message} (waived: {waiver.reason})"
            return violation.reworded(message).replace(severity=Severity.WARNING)
    return violation


def arrange(violations: Iterable[Violation]) -> list[Violation]:
    """Errors before warnings and causes before effects, each cause once, and no more than a status holds."""
    stages = list(Stage)

    def order(violation: Violation) -> tuple[bool, bool, bool, int, bool]:
        # A change that breaks clients follows from whatever else is wrong with the model.
        effect = violation.code == BREAKING_CHANGE.name
        warning, stage = violation.severity is Severity.WARNING, stages.index(violation.stage)
        # Only the first of a cause is kept, and drift that can be waived must not hide a mix-up.
        return warning, is_inconclusive(violation), effect, stage, not is_mixup(violation)

    distinct: dict[tuple[str | None, ...], Violation] = {}
    for violation in sorted(violations, key=order):
        distinct.setdefault(cause(violation), violation)
    return list(distinct.values())[:MAX_VIOLATIONS]


def cause(violation: Violation) -> tuple[str | None, ...]:
    """Each faulty field of a spec, and each client, is a cause of its own."""
    own = violation.stage in (Stage.SPEC, Stage.CLIENT)
    return violation.code, violation.tensor, violation.field if own else None


def is_fatal(violation: Violation) -> bool:
    return violation.code in CODES and CODES[violation.code].fatal


def is_inconclusive(violation: Violation) -> bool:
    """Whether it says that a proof is missing, and not that the model is at fault."""
    return violation.code in CODES and CODES[violation.code].inconclusive


def is_mixup(violation: Violation) -> bool:
    """Whether it says that a request got another request's answer."""
    return violation.expected == OWN_ANSWER


def admits(report: Report, verification: Verification) -> bool:
    """Whether a model that loaded, with this report, may be served."""
    if verification.policy is Policy.WARN:
        return not any(map(is_fatal, report.errors))
    return report.verdict is Verdict.PASS
