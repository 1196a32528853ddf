"""What a slow command is doing, on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

from modelpact.cli.output import printable

if TYPE_CHECKING:
    from rich.status import Status


class Progress:
    """A spinner on a terminal. In a log, one line for each step."""

    def __init__(self) -> None:
        self._spinner: Status | None = None
        self._step = ""

    def step(self, text: str) -> None:
        if text != self._step and not sys.stderr.isatty():
            typer.echo(printable(text), err=True)
        self._step = text
        self.detail("")

    def detail(self, text: str) -> None:
        if not sys.stderr.isatty():
            return
        from rich.console import Console
        from rich.text import Text

        self._spinner = self._spinner or Console(stderr=True).status("")
        self._spinner.update(Text(printable(f"{self._step} {text}")))
        self._spinner.start()

    def transferred(self, done: int, total: int | None) -> None:
        self.detail(f"{done / 2**20:.0f}{f' of {total / 2**20:.0f}' if total else ''} MiB")

    def pause(self) -> None:
        if self._spinner:
            self._spinner.stop()


@contextmanager
def progress() -> Iterator[Progress]:
    shown = Progress()
    try:
        yield shown
    finally:
        shown.pause()
