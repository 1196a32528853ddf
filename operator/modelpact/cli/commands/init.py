"""`modelpact init`: a resource for a model that exists already."""

from contextlib import closing
from typing import Annotated

import typer

from modelpact.api.deployment import Format, Model, Task
from modelpact.api.endpoint import Protocol
from modelpact.cli.exits import fail
from modelpact.cli.options import CaFileOption, CertFileOption, HeaderOption, KeyFileOption

TENSOR = "NAME:DTYPE:SHAPE"


def init(
    source: Annotated[
        str | None,
        typer.Argument(
            help="A model's file, folder or archive, its storage address, a config.pbtxt, a live endpoint, "
            "or the manifest of an InferenceService or a Predictor."
        ),
    ] = None,
    name: Annotated[str | None, typer.Option(help="The resource's name.")] = None,
    model_name: Annotated[
        str | None, typer.Option(help="What clients call the model. A server with several needs this.")
    ] = None,
    uri: Annotated[str | None, typer.Option(help="Where the cluster is to fetch the model.")] = None,
    format: Annotated[Format | None, typer.Option(case_sensitive=False, help="Detected if left out.")] = None,
    task: Annotated[
        Task | None, typer.Option(help="A Hugging Face model's task. Told from its files if left out.")
    ] = None,
    trust_remote_code: Annotated[
        bool,
        typer.Option(
            "--trust-remote-code", help="Let a Hugging Face model run its own code when it is served."
        ),
    ] = False,
    inputs: Annotated[
        list[str] | None,
        typer.Option(
            "--input", metavar=TENSOR, help="An input, such as image:FP32:batch,3,224,224. Repeatable."
        ),
    ] = None,
    outputs: Annotated[
        list[str] | None, typer.Option("--output", metavar=TENSOR, help="An output, likewise.")
    ] = None,
    endpoint: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Print an EndpointContract for this server, in place of a source."),
    ] = None,
    protocol: Annotated[
        Protocol | None,
        typer.Option(case_sensitive=False, help="What it speaks. V2 and OpenAI are detected."),
    ] = None,
    header: HeaderOption = None,
    ca_file: CaFileOption = None,
    cert_file: CertFileOption = None,
    key_file: KeyFileOption = None,
) -> None:
    """Print a ModelDeployment for a model or an InferenceService, or an EndpointContract for a server."""
    from modelpact.cli.scaffold import parse_tensor, scaffold

    tensors = {"inputs": [*map(parse_tensor, inputs or ())], "outputs": [*map(parse_tensor, outputs or ())]}
    if endpoint is None:
        if source is None:
            fail("give a model as SOURCE, or a running server as --endpoint URL")
        if protocol or header or ca_file or cert_file or key_file:
            fail("--protocol, --header, --ca-file, --cert-file and --key-file go with --endpoint")
        asked = Model(uri="file:///", format=format).replace(task=task, trust_remote_code=trust_remote_code)
        typer.echo(scaffold(source, name, model_name, uri, asked, tensors), nl=False)
        return
    if source or uri or format or task or trust_remote_code:
        fail(
            "an EndpointContract has no model files: with --endpoint, leave out SOURCE, --uri, --format, "
            "--task and --trust-remote-code"
        )

    from modelpact.cli.progress import TerminalProgress
    from modelpact.library.endpoint_options import EndpointOptions
    from modelpact.library.initial_endpoint import initial_endpoint
    from modelpact.render.manifest_text import manifest_yaml

    options = EndpointOptions(
        endpoint, protocol, model_name, None, header or (), ca_file, cert_file, key_file
    )
    with closing(TerminalProgress()) as progress:
        draft = initial_endpoint(options, name, tensors, progress)
    typer.echo(manifest_yaml(draft.name, draft.spec, draft.notes, kind="EndpointContract"), nl=False)
