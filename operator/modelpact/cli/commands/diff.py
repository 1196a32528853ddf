"""`modelpact diff`."""

from pathlib import Path
from typing import Annotated

import typer

from modelpact.cli.options import OutputOption
from modelpact.cli.output import NamedReport, OutputFormat, print_and_exit
from modelpact.library.diff import diff_files
from modelpact.library.manifests import read_manifests

_MODEL_HELP = "Its model's files, if it declares no contract or no version."


def diff(
    old: Annotated[str, typer.Argument(help="The resources as clients know them, or -.")],
    new: Annotated[str, typer.Argument(help="The resources as they are to be, or -.")],
    old_model: Annotated[Path | None, typer.Option(exists=True, metavar="PATH", help=_MODEL_HELP)] = None,
    new_model: Annotated[Path | None, typer.Option(exists=True, metavar="PATH", help=_MODEL_HELP)] = None,
    output: OutputOption = OutputFormat.TEXT,
) -> None:
    """Say which changes to a contract or an address break its clients."""
    reports = diff_files(read_manifests([old], deployed=True), read_manifests([new]), old_model, new_model)
    print_and_exit((NamedReport.of(manifest, report) for manifest, report in reports), output)
