"""How a command ends."""

import re
from collections.abc import Collection
from enum import IntEnum
from typing import NoReturn

import typer

from modelpact.api.report import Verdict
from modelpact.api.status import Violation


class Exit(IntEnum):
    OK = 0
    VIOLATION = 1
    USAGE = 2
    UNCHECKED = 3

    @classmethod
    def of(cls, verdicts: Collection[Verdict]) -> "Exit":
        if Verdict.FAIL in verdicts:
            return cls.VIOLATION
        return cls.UNCHECKED if Verdict.INCONCLUSIVE in verdicts else cls.OK


def fail(message: str, code: int = Exit.USAGE) -> NoReturn:
    # The message may quote a file, whose text must not get to control the terminal.
    shown = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", " ", message)
    typer.echo(f"error: {shown}", err=True)
    raise typer.Exit(code)


def fail_with(violation: Violation, code: int = Exit.VIOLATION) -> NoReturn:
    """For a command that has no report in which to show it."""
    fail(f"{violation.code}: {violation.message}\nfix: {violation.fix}", code)
