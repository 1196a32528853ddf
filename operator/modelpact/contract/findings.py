"""Combine the checks' findings into a report with one verdict."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from modelpact.api.status import MAX_VIOLATIONS, Check, Report, Result, Severity, Stage, Verdict, Violation
from modelpact.api.verification import Policy, Verification, Waiver
from modelpact.contract import catalogue as codes

# Checks that several layers name. The operator reads LOAD in the reports of earlier agents too.
ARTIFACT, LOAD, QUALITY, SAMPLES = "Artifact", "Load", "Quality", "Samples"
PACKAGES, REFERENCES = "Packages", "References"
# The last steps of the suite, which may send input that the contract never promised. The first has no result.
GUESSING = "RowSearch", "Divergence", "OrdinaryInputs", "FreeAxes"
ROW_SEARCH, DIVERGENCE, ORDINARY_INPUTS, FREE_AXES = GUESSING
# A queue policy in the config rejects requests on purpose.
QUEUE_REJECTION = re.compile(r"Exceeds maximum queue size|Request timeout expired")
# The codes for two answers that differ, which noise can cause as well.
COMPARED = frozenset(
    code.name
    for code in (
        codes.NONDETERMINISTIC,
        codes.SAMPLE_MISMATCH,
        codes.ENCODING_MISMATCH,
        codes.OUTPUT_SELECTION_MISMATCH,
        codes.PADDING_LEAK,
        codes.BATCH_CROSSTALK,
    )
)
_ABOUT_METRICS = frozenset(
    code.name for code in (codes.QUALITY_BELOW_FLOOR, codes.QUALITY_REGRESSED, codes.ANSWERS_DIVERGED)
)


@dataclass(frozen=True)
class Finding:
    """The outcome of one check."""

    check: Check
    violations: tuple[Violation, ...] = ()

    @classmethod
    def of(cls, name: str, violations: Iterable[Violation], message: str) -> Self:
        """Build a finding that passes with this message, unless one of the violations is an Error."""
        found = tuple(violations)
        error = next((violation for violation in found if violation.severity is Severity.ERROR), None)
        if error:
            return cls(Check(name=name, result=Result.FAILED, message=error.message), found)
        return cls(Check(name=name, result=Result.PASSED, message=message), found)

    @classmethod
    def failed(cls, name: str, violation: Violation) -> Self:
        return cls(Check(name=name, result=Result.FAILED, message=violation.message), (violation,))

    @classmethod
    def skipped(cls, name: str, why: str) -> Self:
        return cls(Check(name=name, result=Result.SKIPPED, message=why))

    @classmethod
    def inconclusive(cls, name: str, why: str) -> Self:
        return cls(Check(name=name, result=Result.INCONCLUSIVE, message=why))


def build_report(
    findings: Sequence[Finding], waivers: Sequence[Waiver] = (), *, conclusive: bool = True
) -> Report:
    """Build a report, with waivers applied. `conclusive` is false if no inference could be checked."""
    report = Report(
        verdict=Verdict.PASS if conclusive else Verdict.INCONCLUSIVE,
        checks=[finding.check for finding in findings],
    )
    violations = (violation for finding in findings for violation in finding.violations)
    return with_violations(report, (apply_waivers(violation, waivers) for violation in violations))


def replace_check(
    report: Report, name: str, finding: Finding | None, waivers: Sequence[Waiver] = ()
) -> Report:
    """Return the report with one check added, replaced or, given no finding, removed."""
    checks = [check for check in report.checks if check.name != name] + ([finding.check] if finding else [])
    added = [apply_waivers(violation, waivers) for violation in finding.violations] if finding else []
    return with_violations(report.replace(checks=checks), [*report.violations, *added])


def with_violations(report: Report, violations: Iterable[Violation]) -> Report:
    """Return the report with these violations in place of its own, and the verdict that follows."""
    report = report.replace(violations=sort_violations(violations))
    if report.errors:
        unproven = all(map(is_inconclusive, report.errors))
        return report.replace(verdict=Verdict.INCONCLUSIVE if unproven else Verdict.FAIL)
    return report.replace(verdict=Verdict.PASS) if report.verdict is Verdict.FAIL else report


def apply_waivers(violation: Violation, waivers: Sequence[Waiver]) -> Violation:
    """Turn an Error into a warning if a waiver covers it. Fatal codes and mix-ups cannot be waived."""
    if violation.severity is Severity.WARNING or is_fatal(violation) or is_mixup(violation):
        return violation
    for waiver in waivers:
        if waiver.code == violation.code and waiver.tensor in (None, violation.tensor):
            message = f"{violation.message} (waived: {waiver.reason})"
            return violation.with_message(message).replace(severity=Severity.WARNING)
    return violation


def sort_violations(violations: Iterable[Violation]) -> list[Violation]:
    """Sort violations and keep one for each cause, and no more than a status holds.

    Errors come before warnings, and causes before effects.
    """
    stages = list(Stage)

    def order(violation: Violation) -> tuple[bool, bool, bool, int, bool]:
        # A change that breaks clients follows from whatever else is wrong with the model.
        effect = violation.code == codes.BREAKING_CHANGE.name
        warning, stage = violation.severity is Severity.WARNING, stages.index(violation.stage)
        # Only the first of a cause is kept, and drift that can be waived must not hide a mix-up.
        return warning, is_inconclusive(violation), effect, stage, not is_mixup(violation)

    distinct: dict[tuple[str | None, ...], Violation] = {}
    for violation in sorted(violations, key=order):
        distinct.setdefault(cause_key(violation), violation)
    return list(distinct.values())[:MAX_VIOLATIONS]


def cause_key(violation: Violation) -> tuple[str | None, ...]:
    """Return a key that violations of one cause share. A field, client, metric or prompt has its own."""
    own = violation.stage in (Stage.SPEC, Stage.CLIENT) or violation.code in _ABOUT_METRICS
    own |= (violation.field or "").startswith("spec.generation.")
    return violation.code, violation.tensor, violation.field if own else None


def is_fatal(violation: Violation) -> bool:
    """Whether it leaves no model to serve, so that no waiver or policy applies."""
    return violation.code in codes.CODES and codes.CODES[violation.code].fatal


def is_inconclusive(violation: Violation) -> bool:
    """Whether it says that a proof is missing, and not that the model is at fault."""
    return violation.code in codes.CODES and codes.CODES[violation.code].inconclusive


def is_mixup(violation: Violation) -> bool:
    """Whether it says that a request got another request's answer."""
    return violation.expected == codes.OWN_ANSWER


def is_unanswered(violation: Violation) -> bool:
    """Whether a request timed out or was turned away, as by a model that is only busy."""
    return violation.code == codes.INFERENCE_TIMEOUT.name or bool(QUEUE_REJECTION.search(violation.message))


def poison_in(violations: Iterable[Violation]) -> Violation | None:
    """Return the violation that says that the process is poisoned, if there is one."""
    return next(
        (violation for violation in violations if violation.code == codes.PROCESS_POISONED.name), None
    )


def admits(report: Report, verification: Verification) -> bool:
    """Whether a model that loaded, with this report, may be served."""
    if verification.policy is Policy.WARN:
        return not any(map(is_fatal, report.errors))
    return report.verdict is Verdict.PASS
