"""The `modelpact` command."""

import typer

from modelpact.cli import sandbox

app = typer.Typer(help="A model that breaks its contract gets no traffic.", no_args_is_help=True)
app.add_typer(sandbox.app, name="sandbox")


def main() -> None:
    app()
