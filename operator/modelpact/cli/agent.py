"""`modelpact agent`."""

import os
import signal
from collections.abc import Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from modelpact.cli.daemon import LogFormat, LogLevel, configure, run_until_signalled
from modelpact.cli.exits import Exit, fail
from modelpact.cli.startup import importing
from modelpact.daemon.allocator import tune_allocator

if TYPE_CHECKING:
    from modelpact.agent.process import Settings


def agent(
    record: Annotated[Path, typer.Option(help="Where the revision's record is mounted.")],
    volume: Annotated[Path, typer.Option(help="Triton's model repository.")],
    key_file: Annotated[Path, typer.Option(help="Where Triton leaves the key to its control APIs.")],
    listen: Annotated[str, typer.Option(metavar="HOST:PORT")],
    triton_grpc: Annotated[str, typer.Option(metavar="HOST:PORT")],
    triton_http: Annotated[str, typer.Option(metavar="HOST:PORT")],
    pod: Annotated[str, typer.Option(envvar="POD_NAME")],
    pool: Annotated[
        str | None, typer.Option(metavar="JSON", help="In a pool's pod: its image, GPUs and instances.")
    ] = None,
    secret: Annotated[list[str] | None, typer.Option(metavar="NAME=PATH", help="A pool's Secret.")] = None,
    claim: Annotated[list[str] | None, typer.Option(metavar="NAME=PATH", help="A pool's claim.")] = None,
    log_format: LogFormat = LogFormat.JSON,
    log_level: LogLevel = LogLevel.INFO,
) -> None:
    """Run the sidecar that verifies a pod's models. The operator starts it."""
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))  # There is nothing to save while it imports.
    configure(log_format, log_level)
    tune_allocator()
    with importing():
        from modelpact.agent import process

    settings = process.Settings(pod, record, volume, key_file, listen, triton_grpc, triton_http)
    try:
        run_until_signalled(_in_pool(settings, pool, secret, claim) if pool else process.run(settings))
    except OSError as error:
        fail(str(error), Exit.UNCHECKED)


def _in_pool(settings: "Settings", target: str, *mounts: list[str] | None) -> Coroutine[Any, Any, None]:
    from modelpact.agent.pool import house, process
    from modelpact.api.targets import Triton

    try:
        folders = (
            {name: Path(path) for name, path in (each.split("=", 1) for each in given or ())}
            for given in mounts
        )
        return process.run(settings, Triton.model_validate_json(target), house.Storage(*folders))
    except ValueError:
        fail("--pool takes spec.triton as JSON, and --secret and --claim take NAME=PATH")
