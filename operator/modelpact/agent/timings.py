"""How long the latest run of each kind of probing took."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from modelpact.agentapi.report import Run, Timing


class Timings:
    def __init__(self) -> None:
        self.latest: dict[Run, Timing] = {}
        self._counted = 0.0

    @contextmanager
    def of(self, run: Run) -> Iterator[None]:
        """Time that an inner run takes, as a load does inside the full suite, is left out."""
        began, counted = time.monotonic(), self._counted
        yield
        own = max(time.monotonic() - began - (self._counted - counted), 0)
        self._counted += own
        self.latest[run] = Timing(ended=time.time(), seconds=own)
