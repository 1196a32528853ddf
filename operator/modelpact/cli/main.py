"""The `modelpact` command. Each command imports what it needs when it runs, so that all start quickly."""

import os
from collections.abc import Callable
from typing import Annotated

import typer

from modelpact import __version__
from modelpact.cli import (
    agent,
    client,
    diff,
    explain,
    init,
    lint,
    operator,
    render,
    sandbox,
    staging,
    status,
    verify,
)

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
command: Callable[..., None]
for command in (
    init.init,
    lint.lint,
    verify.verify,
    diff.diff,
    render.render,
    client.client,
    explain.explain,
):
    app.command(rich_help_panel="Before the merge")(command)
for command in (status.status, operator.operator, agent.agent):
    app.command(rich_help_panel="In a cluster")(command)
for command in (staging.stage, staging.sweep):
    app.command(hidden=True)(command)
app.add_typer(sandbox.app, name="sandbox", rich_help_panel="In a cluster")


def _version(asked: bool) -> None:
    if asked:
        typer.echo(f"modelpact {__version__}")
        raise typer.Exit


@app.callback()
def modelpact(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Print the version.")] = False,
) -> None:
    """A model that breaks its contract gets no traffic."""


def main() -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")  # It would log each failed handshake beside our message.
    app()
