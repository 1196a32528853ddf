"""`modelpact stage` and `modelpact sweep`, which the operator's Jobs run."""

import asyncio
import os
from pathlib import Path
from typing import Annotated

import typer

from modelpact.cli.daemon import LogFormat, LogLevel, configure, run_until_signalled
from modelpact.cli.exits import Exit, fail


def stage(
    record: Annotated[Path, typer.Option(help="Where the revision's record is mounted.")],
    volume: Annotated[Path, typer.Option(help="A folder to work in.")],
    listen: Annotated[str, typer.Option(metavar="HOST:PORT")],
    into: Annotated[str, typer.Option(metavar="URI", help="The resource's folder of stages.")],
    staging_hash: Annotated[str, typer.Option("--errand", help="Which state of the record to act on.")],
) -> None:
    """Fetch a model, inspect it and stage it for ModelMesh."""
    configure(LogFormat.JSON, LogLevel.INFO)
    from modelpact.agent import staging

    run_until_signalled(staging.run(record, volume, listen, into, staging_hash))


def sweep(
    folder: Annotated[str, typer.Option(metavar="URI", help="The resource's folder of stages.")],
    keep: Annotated[list[str] | None, typer.Option(help="A stage that is in use. Repeatable.")] = None,
) -> None:
    """Remove the stages that ModelMesh no longer reads."""
    from modelpact.artifacts import staging
    from modelpact.contract.catalogue import ViolationError
    from modelpact.storage.fetching import StorageUnavailableError

    try:
        asyncio.run(staging.remove_unused_stages(folder, keep or (), os.environ))
    except (ViolationError, StorageUnavailableError) as error:
        fail(error.violation.message, Exit.UNCHECKED)
