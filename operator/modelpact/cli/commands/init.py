"""`modelpact init`: a resource for a model that exists already."""

from typing import Annotated

import typer

from modelpact.api.deployment import Format

TENSOR = "NAME:DTYPE:SHAPE"


def init(
    source: Annotated[
        str,
        typer.Argument(
            help="A model's file, folder or archive, its storage address, a config.pbtxt, a live endpoint, "
            "or the manifest of an InferenceService or a Predictor."
        ),
    ],
    name: Annotated[str | None, typer.Option(help="The resource's name.")] = None,
    model_name: Annotated[
        str | None, typer.Option(help="What clients call the model. An endpoint needs this.")
    ] = None,
    uri: Annotated[str | None, typer.Option(help="Where the cluster is to fetch the model.")] = None,
    format: Annotated[Format | None, typer.Option(case_sensitive=False, help="Detected if left out.")] = None,
    inputs: Annotated[
        list[str] | None,
        typer.Option(
            "--input", metavar=TENSOR, help="An input, such as image:FP32:batch,3,224,224. Repeatable."
        ),
    ] = None,
    outputs: Annotated[
        list[str] | None, typer.Option("--output", metavar=TENSOR, help="An output, likewise.")
    ] = None,
) -> None:
    """Print a ModelDeployment for a model, a Triton config, a live endpoint or an InferenceService."""
    from modelpact.cli.scaffold import parse_tensor, scaffold

    tensors = {"inputs": [*map(parse_tensor, inputs or ())], "outputs": [*map(parse_tensor, outputs or ())]}
    typer.echo(scaffold(source, name, model_name, uri, format, tensors), nl=False)
