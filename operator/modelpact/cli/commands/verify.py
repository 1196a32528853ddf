"""`modelpact verify`."""

import signal
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from modelpact.api.endpoint import Depth, EndpointContract, Protocol
from modelpact.api.pool import ModelPool
from modelpact.cli.choosing import OnlyOption, SkipOption, choose, warn_of_shared_model
from modelpact.cli.exits import fail
from modelpact.cli.options import (
    AllowEmptyOption,
    CaFileOption,
    CertFileOption,
    FilesArgument,
    HeaderOption,
    HtmlOption,
    JunitOption,
    KeyFileOption,
    ModelOption,
    OutputOption,
    VerboseOption,
)
from modelpact.cli.output import NamedReport, OutputFormat, print_results
from modelpact.cli.report_files import write_report
from modelpact.library.errors import ModelpactError
from modelpact.library.manifests import Manifest, read_manifests


def verify(
    files: FilesArgument,
    model: ModelOption = None,
    data: Annotated[
        Path | None,
        typer.Option(
            exists=True, dir_okay=False, metavar="FILE", help="The evaluation's rows, in place of its data."
        ),
    ] = None,
    baseline: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="The serving model, to compare with: a path or an address."),
    ] = None,
    endpoint: Annotated[
        str | None,
        typer.Option(
            metavar="URL", help="Probe this running server: grpc://, grpcs://, http:// or https://."
        ),
    ] = None,
    protocol: Annotated[
        Protocol | None, typer.Option(case_sensitive=False, help="What it speaks. By default, V2.")
    ] = None,
    model_name: Annotated[str | None, typer.Option(help="The model's name on that server.")] = None,
    suite: Annotated[
        Depth | None,
        typer.Option(case_sensitive=False, help="By default Full, or what an EndpointContract asks for."),
    ] = None,
    header: HeaderOption = None,
    ca_file: CaFileOption = None,
    cert_file: CertFileOption = None,
    key_file: KeyFileOption = None,
    only: OnlyOption = None,
    skip: SkipOption = None,
    allow_empty: AllowEmptyOption = False,
    output: OutputOption = OutputFormat.TEXT,
    junit: JunitOption = None,
    html: HtmlOption = None,
    verbose: VerboseOption = False,
) -> None:
    """Run the whole suite, on a local Triton or against a running server."""
    # SIGTERM must unwind as Ctrl-C does, so that the fetched files are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    from modelpact.cli.progress import TerminalProgress
    from modelpact.library.baseline import path_or_address
    from modelpact.library.endpoint_options import EndpointOptions
    from modelpact.library.verify import error_outcome, verify_manifest

    if html:
        _require_page_possible(html, junit)
    options = EndpointOptions(
        endpoint, protocol, model_name, suite, header or (), ca_file, cert_file, key_file
    )
    models = choose(_read_models(files, allow_empty), only, skip, allow_empty=allow_empty)
    if model:
        warn_of_shared_model("--model", models)
    source = None if baseline is None else path_or_address(baseline)
    if source and len(models) > 1:
        fail(f"--baseline is one model, but {models[0].file} has {len(models)}: choose one with --only")

    outcomes = []

    def run_each() -> Iterator[NamedReport]:
        for position, manifest in enumerate(models, 1):
            with closing(TerminalProgress()) as progress:
                if len(models) > 1:
                    progress.message(f"Verifying {manifest.title} ({position} of {len(models)})")
                try:
                    outcome = verify_manifest(manifest, model, options, progress, source, data)
                except ModelpactError as error:
                    if len(models) == 1:
                        raise
                    outcome = error_outcome(manifest, error)
            outcomes.append((manifest, outcome))
            yield NamedReport.of(manifest, outcome.report)

    status = print_results(run_each(), output, junit, verbose)
    if html and outcomes:
        from modelpact.cli.html.verification import Sources, verification_page

        write_report(html, verification_page(outcomes, Sources(model, source, data, endpoint)))
    raise typer.Exit(status)


def _read_models(files: Sequence[str], allow_empty: bool) -> list[Manifest]:
    """Read the resources that have a model. Pools are read only for their members' sake."""
    manifests = read_manifests(files, also=(EndpointContract, ModelPool), allow_empty=allow_empty)
    models = [manifest for manifest in manifests if not manifest.pool]
    if not (models or allow_empty):
        fail(f"there is no ModelDeployment in {manifests[0].file}: found only ModelPool")
    return models


def _require_page_possible(html: Path, junit: Path | None) -> None:
    """Fail before the checks run if the page could not be drawn or would replace the JUnit report."""
    from modelpact.sandbox.host import SandboxError, require_extra

    if junit and junit.resolve() == html.resolve():
        fail(f"--html and --junit both name {html}: give each a file of its own")
    try:
        require_extra("jinja2")
        require_extra("matplotlib")
    except SandboxError as error:
        fail(f"cannot write a page: {error}")
