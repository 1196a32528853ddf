"""The outcome of verifying one model, the same from an agent and from the CLI."""

from enum import StrEnum

from pydantic import Field

from modelpact.api.schema import Schema
from modelpact.api.status import MAX_CHECKS, MAX_VIOLATIONS, Check, Severity, Violation


class Verdict(StrEnum):
    PASS = "Pass"
    FAIL = "Fail"
    INCONCLUSIVE = "Inconclusive"


class Report(Schema):
    verdict: Verdict
    checks: list[Check] = Field([], max_length=MAX_CHECKS)
    violations: list[Violation] = Field([], max_length=MAX_VIOLATIONS)

    @property
    def errors(self) -> list[Violation]:
        return [violation for violation in self.violations if violation.severity is Severity.ERROR]
