"""Reports, for people and for programs."""

import json
import re
import shutil
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from modelpact.api.report import Report, Verdict
from modelpact.api.status import Check, Result, Severity, Violation
from modelpact.cli.exits import Exit, fail


class Style(StrEnum):
    TEXT = "text"
    JSON = "json"
    JUNIT = "junit"


def _replaceable(path: Path | None) -> Path | None:
    """Refuse to overwrite anything but an earlier report, as `lint --junit *.yaml` would."""
    try:
        if path and path.is_file() and path.stat().st_size:
            with path.open("rb") as file:
                if b"<testsuite" not in file.read(4096):
                    fail(f"--junit would overwrite {path}, which is not a JUnit report: name another file")
    except OSError as error:
        fail(f"cannot write {path}: {error.strerror}")
    return path


StyleOption = Annotated[Style, typer.Option("--output", "-o", case_sensitive=False, help="What to print.")]
JunitOption = Annotated[
    Path | None,
    typer.Option(
        "--junit",
        dir_okay=False,
        metavar="FILE",
        callback=_replaceable,
        help="Also write a JUnit report there.",
    ),
]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Say why each skipped check was skipped.")]

_VERDICTS = {Verdict.PASS: "green", Verdict.FAIL: "red", Verdict.INCONCLUSIVE: "yellow"}
_MARKS = {
    Result.PASSED: ("✓", "green"),
    Result.FAILED: ("✗", "red"),
    Result.INCONCLUSIVE: ("?", "yellow"),
    Result.SKIPPED: ("-", None),
}


@dataclass(frozen=True)
class Named:
    name: str
    report: Report
    locate: Callable[[Violation], str | None] = lambda _: None


def publish(
    results: Iterable[Named], style: Style, junit: Path | None = None, verbose: bool = False
) -> NoReturn:
    """Prints each result as it comes, and exits with the status that they add up to."""
    seen: list[Named] = []
    for result in results:
        if style is Style.JSON:
            typer.echo(as_json(result))
        elif style is Style.TEXT:
            typer.echo(("\n" if seen else "") + as_text(result, verbose))
        seen.append(result)
    if junit or style is Style.JUNIT:
        _write_junit(seen, junit, style)
    raise typer.Exit(Exit.of({result.report.verdict for result in seen}))


def as_json(result: Named) -> str:
    violations = [
        each.dump() | ({"location": location} if (location := result.locate(each)) else {})
        for each in result.report.violations
    ]
    return json.dumps({"name": result.name, **result.report.dump(), "violations": violations})


def as_text(result: Named, verbose: bool = False) -> str:
    report = result.report
    verdict = typer.style(report.verdict, fg=_VERDICTS[report.verdict], bold=True)
    lines = [
        f"{typer.style(printable(result.name), bold=True)}: {verdict}",
        *check_lines(report.checks, verbose),
    ]
    for violation in report.violations:
        lines += ["", *violation_lines(violation, result.locate(violation))]
    return "\n".join(lines)


def check_lines(checks: Sequence[Check], verbose: bool = False) -> list[str]:
    verbose = verbose or len(checks) < 6  # So few leave room for the reasons.
    shown = [check for check in checks if verbose or check.result is not Result.SKIPPED]
    width = max((len(check.name) for check in shown), default=0)
    lines = []
    for check in shown:
        mark, colour = _MARKS[check.result]
        message = check.message
        if check.result is Result.FAILED:  # It repeats its violation, which is printed whole below.
            message = textwrap.shorten(message, 72, placeholder=" …")
        head = f"  {typer.style(mark, fg=colour)} {printable(check.name):{width}}  "
        lines.append(head + _wrapped(message, width + 6))
    if skipped := [check.name for check in checks if check not in shown]:
        lines.append(typer.style(f"  - skipped: {_wrapped(', '.join(skipped), 13)}", dim=True))
    return lines


def violation_lines(violation: Violation, location: str | None = None) -> list[str]:
    colour = "red" if violation.severity is Severity.ERROR else "yellow"
    head = typer.style(f"{violation.severity.lower()} {printable(violation.code)}", fg=colour, bold=True)
    return [
        f"  {head}" + (f"  {printable(location)}" if location else ""),
        f"    {_wrapped(violation.message, 4)}",
        f"    {typer.style('fix:', bold=True)} {_wrapped(violation.fix, 9)}",
    ]


def printable(text: str) -> str:
    """A model's error must not get to move the cursor, or to break an XML file."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", " ", text)


def _wrapped(text: str, indent: int) -> str:
    width = max(shutil.get_terminal_size((110, 24)).columns - indent, 40)
    lines = textwrap.wrap(printable(text), width, break_long_words=False, break_on_hyphens=False)
    return ("\n" + " " * indent).join(lines)


def _write_junit(results: Sequence[Named], path: Path | None, style: Style) -> None:
    from modelpact.cli.junit import as_junit

    document = as_junit(results)
    if style is Style.JUNIT:
        typer.echo(document)
    try:
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{document}\n", encoding="utf-8")
    except OSError as error:
        fail(f"cannot write {path}: {error.strerror}")
