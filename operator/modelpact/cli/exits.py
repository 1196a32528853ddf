"""How a command ends."""

from enum import IntEnum
from typing import NoReturn

import typer


class Exit(IntEnum):
    OK = 0
    VIOLATION = 1
    USAGE = 2
    UNCHECKED = 3


def fail(message: str, code: int = Exit.USAGE) -> NoReturn:
    typer.echo(f"error: {message}", err=True)
    raise typer.Exit(code)
