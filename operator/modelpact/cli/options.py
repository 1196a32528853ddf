"""Arguments and options that several commands take."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from modelpact.api.scalars import DURATION, seconds
from modelpact.cli.exits import fail
from modelpact.cli.output import OutputFormat
from modelpact.cli.report_files import HTML, JUNIT

FileArgument = Annotated[
    str, typer.Argument(metavar="FILE", help="A YAML or JSON file, or - for standard input.")
]
FilesArgument = Annotated[
    list[str], typer.Argument(metavar="FILE...", help="YAML or JSON, or - for standard input.")
]
AllowEmptyOption = Annotated[
    bool, typer.Option("--allow-empty", help="Exit with 0 if there is no resource to check.")
]
ModelOption = Annotated[
    Path | None,
    typer.Option(exists=True, metavar="PATH", help="The model's files, in place of spec.model.uri."),
]
OutputOption = Annotated[
    OutputFormat, typer.Option("--output", "-o", case_sensitive=False, help="What to print.")
]
JunitOption = Annotated[
    Path | None,
    typer.Option(
        dir_okay=False,
        metavar="FILE",
        callback=JUNIT.check_destination,
        help="Also write a JUnit report there.",
    ),
]
HtmlOption = Annotated[
    Path | None,
    typer.Option(
        dir_okay=False,
        metavar="FILE",
        callback=HTML.check_destination,
        help="Also write a page with plots there.",
    ),
]
VerboseOption = Annotated[
    bool, typer.Option("--verbose", "-v", help="Say why each skipped check was skipped.")
]
HeaderOption = Annotated[
    list[str] | None, typer.Option(metavar="'NAME: VALUE'", help="Sent to that server. Repeatable.")
]
CaFileOption = Annotated[Path | None, typer.Option(metavar="PEM", help="The authority to trust.")]
CertFileOption = Annotated[Path | None, typer.Option(metavar="PEM", help="A certificate to present.")]
KeyFileOption = Annotated[Path | None, typer.Option(metavar="PEM", help="Its key.")]
DeploymentArgument = Annotated[str, typer.Argument(help="A ModelDeployment.")]
NamespaceOption = Annotated[str | None, typer.Option("--namespace", "-n", help="By default, the context's.")]
KubeconfigOption = Annotated[str | None, typer.Option(metavar="FILE", help="By default, $KUBECONFIG.")]
ContextOption = Annotated[str | None, typer.Option(help="By default, the current one.")]
TimeoutOption = Annotated[str, typer.Option(metavar="DURATION", help="The longest wait.")]


def parse_timeout(text: str) -> float:
    """Parse the value of --timeout to seconds, or fail."""
    limit = parse_duration("--timeout", text).total_seconds()
    return limit or fail(f"--timeout must be a duration such as 90s or 10m, not {text}")


def parse_duration(option: str, text: str) -> timedelta:
    """Parse the value of an option such as --timeout, or fail."""
    if not re.fullmatch(DURATION, text) or seconds(text) >= timedelta.max.total_seconds():
        fail(f"{option} must be a duration such as 30s or 10m, not {text}")
    return timedelta(seconds=seconds(text))
