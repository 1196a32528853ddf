"""The ContractSatisfied condition of a report, for every kind that is verified."""

from modelpact.api.status import Report, Result, Verdict, Violation
from modelpact.kube.conditions import ConditionValue


def satisfaction(report: Report) -> ConditionValue:
    """Say whether the report shows that the contract is kept, broken, or neither."""
    if report.errors:
        return ConditionValue(False, report.errors[0].code, advice(report.errors))
    if report.verdict is Verdict.INCONCLUSIVE:
        return ConditionValue(None, "Inconclusive", _unproved(report))
    passed = sum(check.result is Result.PASSED for check in report.checks)
    codes = dict.fromkeys(violation.code for violation in report.violations)
    warnings = f", with warnings: {', '.join(codes)}" if codes else ""
    return ConditionValue(True, "Verified", f"{passed} checks passed{warnings}")


def _unproved(report: Report) -> str:
    """Say why a report with no error is not a pass."""
    inference = next((check for check in report.checks if check.name == "Inference"), None)
    unproved = [check for check in report.checks if check.result is Result.INCONCLUSIVE]
    if inference and inference.result is Result.PASSED and unproved:
        return "; ".join(f"{check.name} proved nothing: {check.message}" for check in unproved)
    return f"no inference could be checked: {inference.message if inference else ''}"


def advice(errors: list[Violation]) -> str:
    """Give the first error with its fix, and say how many follow."""
    more = f" ({len(errors) - 1} more in status.violations)" if errors[1:] else ""
    return f"{errors[0].message}. Fix: {errors[0].fix}{more}"
