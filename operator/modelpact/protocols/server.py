"""Calling a server, whatever its protocol: the interface, a connection's options, and a call's errors."""

import os
import ssl
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

from modelpact.api.contract import Encoding
from modelpact.contract.arrays import Arrays
from modelpact.contract.recordings import Parameters, RequestedOutputs
from modelpact.contract.signature import Signature
from modelpact.formats import wire
from modelpact.formats.base import MalformedFileError

# No reply is read past this, so a server cannot fill the caller's memory.
MAX_REPLY = 256 * 2**20

_MAX_FIELDS = 8192


class UnreachableError(Exception):
    """The server cannot be reached. That says nothing about the model."""


class BusyError(UnreachableError):
    """The server asks us to come back later: it limits our rate, or else is loading or overloaded."""

    def __init__(self, why: str, *, limits_rate: bool, retry_after: float | None = None) -> None:
        super().__init__(why)
        self.limits_rate = limits_rate
        # In seconds, if the server says.
        self.retry_after = retry_after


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
    # Empty asks for every output.
    outputs: RequestedOutputs = field(default_factory=dict)
    # What the client calls the request. A model may read it.
    id: str = ""


@dataclass(frozen=True)
class Statistics:
    """Triton's running totals for one model."""

    requests: int = 0
    failures: int = 0
    executions: int = 0
    cache_hits: int = 0
    queue_ns: int = 0
    compute_ns: int = 0
    # Of the successful requests, from their arrival to their answer, and of the cache hits among them.
    request_ns: int = 0
    cache_hit_ns: int = 0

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


@dataclass(frozen=True)
class Access:
    """What a client trusts and presents, and how much it reads."""

    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    # As PEM. With no authority, the system's are trusted.
    authority: str | None = None
    certificate: str | None = None
    key: str | None = field(default=None, repr=False)
    # What the server is called, where that is not the address dialled. Its certificate must bear this name.
    host: str | None = None
    max_reply: int = MAX_REPLY

    def redact(self, text: str) -> str:
        """Remove our headers' values from a text: a server may quote one, and status is public."""
        for value in self.headers.values():
            for secret in (value, value.rpartition(" ")[2]):
                text = text.replace(secret, "[redacted]") if len(secret) > 3 else text
        return text

    def check_json_size(self, length: int) -> None:
        """Raise ReplyTooLargeError for JSON that may not fit once parsed, at up to 25 times its length."""
        if length > self.max_reply // 4:
            raise ReplyTooLargeError

    def check_protobuf_size(self, reply: bytes, raw_path: tuple[int, ...]) -> None:
        """Raise ReplyTooLargeError for a message that may not fit once parsed.

        Only the raw tensors, at the field numbers `raw_path`, keep their size. The rest can grow 50 times.
        """
        if len(reply) <= (limit := self.max_reply // 8):
            return
        with suppress(MalformedFileError):
            if len(reply) - wire.count_field_bytes(reply, raw_path, _MAX_FIELDS) <= limit:
                return
        raise ReplyTooLargeError

    def tls_context(self) -> ssl.SSLContext:
        """Build the TLS context. Raises ValueError if the PEM text is not what it should be."""
        try:
            context = ssl.create_default_context(cadata=self.authority)
        except (ssl.SSLError, TypeError) as error:
            raise ValueError("the certificate authority is not a PEM certificate") from error
        if self.certificate or self.key:
            try:
                _load_identity(context, f"{self.certificate or ''}\n{self.key or ''}".encode())
            except ssl.SSLError as error:
                message = "the client certificate and its key are not an unencrypted PEM pair"
                raise ValueError(message) from error
        return context


def _load_identity(context: ssl.SSLContext, pem: bytes) -> None:
    """Load a certificate and its key through a file in memory: Python needs a file, and there is no disk."""
    in_memory = hasattr(os, "memfd_create")
    with os.fdopen(os.memfd_create("key"), "wb") if in_memory else tempfile.TemporaryFile() as file:
        file.write(pem)
        file.seek(0)
        context.load_cert_chain(f"/dev/fd/{file.fileno()}", password="")
