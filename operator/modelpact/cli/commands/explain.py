"""`modelpact explain`."""

import sys
import textwrap
from typing import TYPE_CHECKING, Annotated

import typer

from modelpact.api.scalars import closest_match
from modelpact.cli.exits import Exit, fail
from modelpact.cli.output import labelled_line, wrapped
from modelpact.contract.catalogue import CODES, Code

if TYPE_CHECKING:
    from modelpact.contract.explanation import Explanation

MAX_TEXT = 2**20


def explain(
    text: Annotated[
        list[str] | None,
        typer.Argument(help="A violation code, or a server's error; - reads it from standard input."),
    ] = None,
) -> None:
    """Explain a violation code, or an error from a server. With no argument, list the codes."""
    from modelpact.contract.explanation import explain_error

    if not text:
        width = max(map(len, CODES))
        for code in CODES.values():
            typer.echo(f"{code.name:{width}}  {textwrap.shorten(code.meaning, 84, placeholder=' …')}")
        return
    question = sys.stdin.buffer.read(MAX_TEXT).decode(errors="replace") if text == ["-"] else " ".join(text)
    question = question.strip()
    if named := {name.lower(): code for name, code in CODES.items()}.get(question.lower()):
        typer.echo(f"{_description(named)}\n\n{_paragraph(f'Fix: {named.fix}.')}")
    elif found := explain_error(question):
        typer.echo(_explanation(found))
    elif len(question.split()) <= 1:
        meant = closest_match(question[:64], list(CODES))
        hint = f"did you mean {meant}?" if meant else "`modelpact explain` lists them"
        fail(f"{question[:64] or 'an empty text'} is not a violation code: {hint}")
    else:
        why = "this error is not one that modelpact knows; `modelpact verify` may find its cause"
        fail(why, Exit.UNCHECKED)


def _explanation(found: "Explanation") -> str:
    doubt = "" if found.exact else "These words do not show the exact cause. "
    rows = {
        "where": found.place,
        "at fault": found.party,
        "cause": f"{doubt}{found.cause or ''}",
        "fix": found.fix,
    }
    head = typer.style(f"error {found.code.name}" if found.code else "error", fg="red", bold=True)
    lines = (labelled_line(label, text) for label, text in rows.items() if text)
    return "\n".join([f"  {head}", f"    {wrapped(found.message, 4)}", *lines])


def _description(code: Code) -> str:
    severity = f"{code.severity}{', cannot be waived' if code.fatal else ''}"
    return f"{typer.style(code.name, bold=True)} ({severity})\n\n{_paragraph(code.meaning)}"


def _paragraph(text: str) -> str:
    return textwrap.fill(text, 100, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False)
