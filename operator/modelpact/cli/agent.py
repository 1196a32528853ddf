"""`modelpact agent`."""

import os
import signal
from pathlib import Path
from typing import Annotated

import typer

from modelpact.cli.daemon import LogFormat, LogLevel, configure, run_until_signalled
from modelpact.cli.exits import Exit, fail


def agent(
    record: Annotated[Path, typer.Option(help="Where the revision's record is mounted.")],
    volume: Annotated[Path, typer.Option(help="Triton's model repository.")],
    key_file: Annotated[Path, typer.Option(help="Where Triton leaves the key to its control APIs.")],
    listen: Annotated[str, typer.Option(metavar="HOST:PORT")],
    triton_grpc: Annotated[str, typer.Option(metavar="HOST:PORT")],
    triton_http: Annotated[str, typer.Option(metavar="HOST:PORT")],
    pod: Annotated[str, typer.Option(envvar="POD_NAME")],
    log_format: LogFormat = LogFormat.JSON,
    log_level: LogLevel = LogLevel.INFO,
) -> None:
    """Run the sidecar that verifies a pod's model. The operator starts it."""
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))  # There is nothing to save while it imports.
    configure(log_format, log_level)
    from modelpact.agent import process

    try:
        run_until_signalled(
            process.run(process.Settings(pod, record, volume, key_file, listen, triton_grpc, triton_http))
        )
    except OSError as error:
        fail(str(error), Exit.UNCHECKED)
