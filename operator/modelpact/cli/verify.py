"""`modelpact verify`."""

import signal
from pathlib import Path
from typing import Annotated

import typer

from modelpact.api.deployment import ModelDeployment
from modelpact.api.endpoint import Depth, EndpointContract, Protocol
from modelpact.api.pods import Pod
from modelpact.api.pool import ModelPool
from modelpact.api.report import Report
from modelpact.cli.addresses import server_and_model
from modelpact.cli.exits import fail
from modelpact.cli.output import JunitOption, Style, StyleOption, Verbose, publish
from modelpact.cli.remote import Remote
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
    protocol: Annotated[
        Protocol | None, typer.Option(case_sensitive=False, help="What it speaks. By default, V2.")
    ] = None,
    model_name: Annotated[str | None, typer.Option(help="The model's name on that server.")] = None,
    suite: Annotated[
        Depth | None,
        typer.Option(case_sensitive=False, help="By default Full, or what an EndpointContract asks for."),
    ] = None,
    header: Annotated[
        list[str] | None, typer.Option(metavar="'NAME: VALUE'", help="Sent to that server. Repeatable.")
    ] = None,
    ca_file: Annotated[Path | None, typer.Option(metavar="PEM", help="The authority to trust.")] = None,
    cert_file: Annotated[Path | None, typer.Option(metavar="PEM", help="A certificate to present.")] = None,
    key_file: Annotated[Path | None, typer.Option(metavar="PEM", help="Its key.")] = None,
    output: StyleOption = Style.TEXT,
    junit: JunitOption = None,
    verbose: Verbose = False,
) -> None:
    """Run the whole suite, on a local Triton or against a running server."""
    # SIGTERM must unwind as Ctrl-C does, so that the fetched files are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if endpoint:
        endpoint, model_name = server_and_model(endpoint, model_name)
    remote = Remote(endpoint, protocol, model_name, suite, header or (), ca_file, cert_file, key_file)
    entries = read_entries([file], also=(EndpointContract, ModelPool))
    if all(entry.pool for entry in entries):
        fail(f"there is no ModelDeployment in {entries[0].file}: found only ModelPool")
    pools = [entry.pool for entry in entries if entry.pool]
    results = (entry.result(_verify(entry, model, remote, pools)) for entry in entries if not entry.pool)
    publish(results, output, junit, verbose)


def _verify(entry: Entry, model: Path | None, remote: Remote, pools: list[ModelPool]) -> Report:
    if entry.resource is None:
        return judge([Finding.of(SPEC, entry.faults, "")])
    from modelpact.cli.trial import trial

    return trial(entry, model, remote, _pod_of(entry.resource, pools))


def _pod_of(resource: ModelDeployment, pools: list[ModelPool]) -> Pod:
    """The settings of the model's own pods, or of its pool's if that is in the file."""
    spec = resource.spec
    wanted = (resource.metadata.namespace, spec.pool and spec.pool.name)
    pooled = (pool.spec.pod for pool in pools if (pool.metadata.namespace, pool.metadata.name) == wanted)
    return spec.triton.pod if spec.triton else next(pooled, Pod())
