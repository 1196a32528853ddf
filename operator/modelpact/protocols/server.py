"""The interface that the probes use to call a server, whatever its protocol, and the errors of a call."""

import re
from dataclasses import dataclass, field
from typing import Any, Protocol

from modelpact.api.contract import Encoding
from modelpact.contract.arrays import Arrays
from modelpact.contract.recordings import Parameters
from modelpact.contract.signature import Signature

# No reply is read past this, so a server cannot fill the caller's memory.
MAX_REPLY = 256 * 2**20
# A queue policy in the config rejects requests on purpose.
QUEUE_REJECTION = re.compile(r"Exceeds maximum queue size|Request timeout expired")


class UnreachableError(Exception):
    """The server cannot be reached. That says nothing about the model."""


class RequestRejectedError(Exception):
    """The server answered with an error."""


class GatewayError(RequestRejectedError):
    """The error is from a gateway, an authenticating proxy or a busy server, and not from the model."""


class RequestTimeoutError(Exception):
    """The server took the request and did not answer."""


class ReplyTooLargeError(Exception):
    """The reply is larger than we will read."""


class MalformedReplyError(Exception):
    """The reply does not follow the protocol. `tensor` is the output at fault, if one is."""

    def __init__(self, why: str, tensor: str | None = None) -> None:
        super().__init__(why)
        self.tensor = tensor


# The ways in which a request that reached the server can fail.
REQUEST_ERRORS = (RequestRejectedError, RequestTimeoutError, MalformedReplyError)


@dataclass(frozen=True)
class InferRequest:
    """One inference request."""

    inputs: Arrays
    encoding: Encoding
    timeout: float
    parameters: Parameters = field(default_factory=dict)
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

    @property
    def merged(self) -> int:
        """Requests that joined another's batch. Batch sizes cannot tell: one request may hold many rows."""
        return max(self.executed - self.executions, 0)


class Server(Protocol):
    """One model on one server."""

    @property
    def encodings(self) -> frozenset[Encoding]:
        """The encodings that can be sent from here."""

    async def infer(self, request: InferRequest) -> list[Arrays]:
        """Send a request, and return the responses: exactly one, unless it is streamed."""

    async def metadata(self) -> Signature:
        """Read the model's tensors. Raises RequestRejectedError if the server does not report them."""

    async def config(self, member: str | None = None) -> Any:
        """Read the served ModelConfig of the model, or of a member of its ensemble. None if not reported."""

    async def statistics(self, member: str | None = None) -> Statistics | None:
        """Read the running totals of the model, or of a member. None if they are not reported."""

    async def close(self) -> None: ...
