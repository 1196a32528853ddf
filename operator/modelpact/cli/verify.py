"""`modelpact verify`."""

import signal
from pathlib import Path
from typing import Annotated

import typer

from modelpact.api.report import Report
from modelpact.cli.addresses import server_and_model
from modelpact.cli.output import JunitOption, Named, Style, StyleOption, Verbose, publish
from modelpact.cli.resources import Entry, File, ModelPath, read_entries
from modelpact.contract.findings import Finding, judge
from modelpact.render.review import SPEC


def verify(
    file: File,
    model: ModelPath = None,
    endpoint: Annotated[
        str | None,
        typer.Option(
            metavar="URL", help="Probe this running server: grpc://, grpcs://, http:// or https://."
        ),
    ] = None,
    model_name: Annotated[str | None, typer.Option(help="The model's name on that server.")] = None,
    output: StyleOption = Style.TEXT,
    junit: JunitOption = None,
    verbose: Verbose = False,
) -> None:
    """Run the whole suite, on a local Triton or against a running server."""
    # SIGTERM must unwind as Ctrl-C does, so that the fetched files are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if endpoint:
        endpoint, model_name = server_and_model(endpoint, model_name)
    results = (
        Named(entry.name, _verify(entry, model, endpoint, model_name), entry.location)
        for entry in read_entries([file])
    )
    publish(results, output, junit, verbose)


def _verify(entry: Entry, model: Path | None, endpoint: str | None, model_name: str | None) -> Report:
    if entry.resource is None:
        return judge([Finding.of(SPEC, entry.faults, "")])
    from modelpact.cli.trial import trial

    return trial(entry, model, endpoint, model_name)
