"""The outcome of verifying one model, the same from an agent and from the CLI."""

from enum import StrEnum

from pydantic import Field

from modelpact.api.schema import Schema
from modelpact.api.status import MAX_CHECKS, MAX_VIOLATIONS, Check, Severity, Violation


class Verdict(StrEnum):
    """The outcome of all checks. Inconclusive means that something could not be checked or proved."""

    PASS = "Pass"
    FAIL = "Fail"
    INCONCLUSIVE = "Inconclusive"


class Report(Schema):
    """The verdict on one resource, with each check and violation."""

    verdict: Verdict
    checks: list[Check] = Field([], max_length=MAX_CHECKS)
    violations: list[Violation] = Field([], max_length=MAX_VIOLATIONS)

    @property
    def errors(self) -> list[Violation]:
        """The violations that are not warnings."""
        return [violation for violation in self.violations if violation.severity is Severity.ERROR]
