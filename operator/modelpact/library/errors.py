"""The errors of the commands and the Python API."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:  # The command line imports this module before it knows whether it needs pydantic.
    from modelpact.api.status import Violation


class ModelpactError(Exception):
    """The input cannot be used, so there is no report. The message says why, and what to do.

    `violations` has the faults of an invalid resource or model. It is empty for a bad argument or file.
    """

    def __init__(self, message: str, violations: Sequence["Violation"] = ()) -> None:
        super().__init__(message)
        self.violations = list(violations)

    @classmethod
    def of(cls, violation: "Violation") -> Self:
        """Make the error for a violation that has no report to go in."""
        return cls(f"{violation.code}: {violation.message}\nfix: {violation.fix}", [violation])


class CannotCheckError(ModelpactError):
    """Something other than the model prevents the check, such as an outage."""
