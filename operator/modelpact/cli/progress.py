"""Showing on standard error what a slow command is doing."""

import sys

import typer
from rich.console import Console
from rich.text import Text

from modelpact.cli.output import printable
from modelpact.library.progress import ProgressListener


class TerminalProgress(ProgressListener):
    """A spinner on a terminal. In a log, one line for each step."""

    def __init__(self) -> None:
        self.spinner = Console(stderr=True).status("")
        self._step = ""

    def step(self, text: str, detail: str = "") -> None:
        if sys.stderr.isatty():
            self.spinner.update(Text(printable(f"{text} {detail}")))
            self.spinner.start()
        elif text != self._step:
            self.message(text)
        self._step = text

    def message(self, text: str) -> None:
        self.spinner.stop()
        typer.echo(printable(text), err=True)

    def close(self) -> None:
        self.spinner.stop()
