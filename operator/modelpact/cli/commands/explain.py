"""`modelpact explain`."""

import sys
import textwrap
from typing import Annotated

import typer

from modelpact.api.scalars import closest_match
from modelpact.cli.exits import Exit, fail
from modelpact.cli.output import violation_lines
from modelpact.contract.catalogue import CODES, Code

MAX_TEXT = 2**20


def explain(
    text: Annotated[
        list[str] | None,
        typer.Argument(help="A violation code, or a server's error; - reads it from standard input."),
    ] = None,
) -> None:
    """Explain a violation code, or an error from a server. With no argument, list the codes."""
    from modelpact.contract.diagnosis import diagnose

    if not text:
        width = max(map(len, CODES))
        for code in CODES.values():
            typer.echo(f"{code.name:{width}}  {textwrap.shorten(code.meaning, 84, placeholder=' …')}")
        return
    question = sys.stdin.buffer.read(MAX_TEXT).decode(errors="replace") if text == ["-"] else " ".join(text)
    question = question.strip()
    if named := {name.lower(): code for name, code in CODES.items()}.get(question.lower()):
        typer.echo(f"{_description(named)}\n\n{_paragraph(f'Fix: {named.fix}.')}")
    elif violation := diagnose(question):
        typer.echo("\n".join([_description(CODES[violation.code]), "", *violation_lines(violation)]))
    elif len(question.split()) <= 1:
        meant = closest_match(question[:64], list(CODES))
        hint = f"did you mean {meant}?" if meant else "`modelpact explain` lists them"
        fail(f"{question[:64] or 'an empty text'} is not a violation code: {hint}")
    else:
        why = "this error is not one that modelpact knows; `modelpact verify` may find its cause"
        fail(why, Exit.UNCHECKED)


def _description(code: Code) -> str:
    severity = f"{code.severity}{', cannot be waived' if code.fatal else ''}"
    return f"{typer.style(code.name, bold=True)} ({severity})\n\n{_paragraph(code.meaning)}"


def _paragraph(text: str) -> str:
    return textwrap.fill(text, 100, initial_indent="  ", subsequent_indent="  ")
