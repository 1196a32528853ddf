"""What the probes need of a server, whatever it speaks."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from modelpact.api.contract import Encoding
from modelpact.contract.arrays import Arrays
from modelpact.contract.signature import Signature

# No reply is read past this, so a server cannot fill the caller's memory.
MAX_REPLY = 256 * 2**20
CALL_TIMEOUT = 20.0
# Nor is a model's metadata, config or statistics read past this.
MAX_DESCRIPTION = 256 * 1024
# A queue policy in the config turns requests away on purpose.
SHED = re.compile(r"Exceeds maximum queue size|Request timeout expired")


class UnreachableError(Exception):
    """The server is not there. That says nothing of the model."""


class RequestRejectedError(Exception):
    """The server answered with an error."""


class Deflected(RequestRejectedError):
    """The error is a gateway's, a guard's or a busy server's, and not the model's."""


class TimedOut(Exception):
    """The server took the request and did not answer."""


class ReplyTooLargeError(Exception):
    """The reply is larger than we will read."""


class MalformedReplyError(Exception):
    def __init__(self, why: str, tensor: str | None = None) -> None:
        super().__init__(why)
        self.tensor = tensor


@dataclass(frozen=True)
class Request:
    inputs: Arrays
    encoding: Encoding
    timeout: float
    parameters: Mapping[str, bool | int | float | str] = field(default_factory=dict)
    # A decoupled model answers only on the gRPC stream, and any number of times.
    streamed: bool = False


@dataclass(frozen=True)
class Statistics:
    """Triton's running totals for one model."""

    requests: int = 0
    failures: int = 0
    executions: int = 0
    cache_hits: int = 0
    queue_ns: int = 0
    compute_ns: int = 0

    def __sub__(self, earlier: "Statistics") -> "Statistics":
        return Statistics(**{name: value - vars(earlier)[name] for name, value in vars(self).items()})

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(**{name: value + vars(other)[name] for name, value in vars(self).items()})

    @property
    def executed(self) -> int:
        """Requests that reached the model."""
        return self.requests - self.cache_hits


class Server(Protocol):
    """One model on one server."""

    @property
    def encodings(self) -> frozenset[Encoding]:
        """Those that can be sent from here."""

    async def infer(self, request: Request) -> list[Arrays]:
        """The responses: exactly one, unless the request is streamed."""

    async def metadata(self) -> Signature: ...

    async def config(self, member: str | None = None) -> Any:
        """The served ModelConfig of the model, or of a member of its ensemble. None if it is not told."""

    async def statistics(self, member: str | None = None) -> Statistics | None: ...

    async def close(self) -> None: ...
