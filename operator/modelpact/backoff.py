"""Exponential backoff, for everything that is retried."""

import random
from dataclasses import dataclass


@dataclass(frozen=True)
class Backoff:
    """Delays in seconds, which double from `first` up to `limit`."""

    first: float
    limit: float

    def delay(self, failures: int) -> float:
        """Return the wait after that many failures in a row, less up to a fifth to spread retries out."""
        doublings = min(max(failures - 1, 0), 32)
        return min(self.first * 2.0**doublings, self.limit) * random.uniform(0.8, 1)
