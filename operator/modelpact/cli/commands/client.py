"""`modelpact client`."""

from contextlib import closing
from typing import Annotated

import typer

from modelpact.api.contract import Encoding
from modelpact.cli.exits import Exit, fail
from modelpact.cli.options import FileArgument, ModelOption
from modelpact.library.manifests import read_manifests
from modelpact.render.spec_checks import declared_interface


def client(
    file: FileArgument,
    encoding: Annotated[
        Encoding | None, typer.Option(case_sensitive=False, help="By default, the contract's first.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="The resource to use, if the file holds several.")] = None,
    model: ModelOption = None,
) -> None:
    """Print a Python client that is right for a contract. It takes the server's address as its argument."""
    from modelpact.contract.samples import SampleFiles, read_samples
    from modelpact.render.client import client_program

    manifests = read_manifests([file])
    chosen = [manifest for manifest in manifests if name in (None, manifest.name)]
    if len(chosen) != 1:
        fail(f"choose one resource with --name: {', '.join(manifest.name for manifest in manifests)}")
    chosen[0].require_deployable()
    resource = chosen[0].deployment()
    spec = resource.spec
    interface, configs = declared_interface(spec), []
    if model or interface is None:
        from modelpact.cli.progress import TerminalProgress
        from modelpact.library.model_files import require_inspection

        with closing(TerminalProgress()) as progress:
            inspection = require_inspection(resource, model, progress)
        interface, configs = inspection.interface, list(inspection.configs.values())
    if interface is None:
        fail("only a server can state this model's tensors: declare them in spec.contract")
    encoding = encoding or next(iter(interface.encodings), Encoding.GRPC_RAW)
    if encoding not in interface.encodings:
        fail(
            f"EncodingUnsupported: this contract allows only {', '.join(interface.encodings)}", Exit.VIOLATION
        )
    examples = read_samples(
        interface, spec.verification, SampleFiles({}, chosen[0].config_map_samples())
    ).usable
    try:
        typer.echo(client_program(resource, interface, encoding, configs, examples), nl=False)
    except ValueError as error:
        fail(str(error), Exit.VIOLATION)
