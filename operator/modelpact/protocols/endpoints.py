"""Connect to a model's server: a Triton of modelpact's own, or a server that someone else runs.

The replies of the latter are bounded, and its own errors are told from those of the model.
"""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from modelpact.api.contract import MAX_TENSORS, Tensor
from modelpact.api.endpoint import Protocol
from modelpact.contract import catalogue as codes
from modelpact.contract.arrays import Arrays
from modelpact.contract.diagnosis import summarize_error
from modelpact.contract.findings import QUEUE_REJECTION
from modelpact.contract.signature import Signature
from modelpact.protocols import server
from modelpact.protocols.disconnects import REFUSED
from modelpact.protocols.paddle_serving import PaddleServing
from modelpact.protocols.server import Access, InferRequest, Server, Statistics
from modelpact.protocols.session import HttpSession
from modelpact.protocols.v2_grpc import GrpcConnection, V2Grpc
from modelpact.protocols.v2_http import V2Http

SCHEMES = ("grpc", "grpcs", "http", "https")

# The contract's outputs, by name.
Outputs = Mapping[str, Tensor]

CONNECT_TIMEOUT = 10.0
# As Triton, ModelMesh, MLServer and KServe, ONNX Runtime Server and Paddle Serving say it.
_NO_SUCH_MODEL = (
    r"Request for unknown model: '{model}(__\w+-\w+)?'|vmodel not found"
    r"|Model (with name )?{model} (with version \S* )?(not found|does not exist)"
    r"|No model loaded of that name|Service name error"
)


class BadAddressError(ValueError):
    """An address is not one that can be dialled. The message does not repeat it."""


@asynccontextmanager
async def connect(*urls: str, model: str, version: str = "") -> AsyncIterator[Server]:
    """Connect to one model on one server, which may have both a gRPC and an HTTP address."""
    for url in urls:
        check_address(url)
    client = _MultiPortServer([_client(url, model, version) for url in urls])
    try:
        yield client
    finally:
        await client.close()


def check_address(url: str) -> None:
    """Raise BadAddressError unless the address has a known scheme and a host, and no user name."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in SCHEMES and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or parts.username:
        raise BadAddressError(
            f"an endpoint is {', '.join(f'{scheme}://' for scheme in SCHEMES)} and a host and port with no "
            "user name, such as grpc://localhost:8001"
        )


def _client(url: str, model: str, version: str) -> Server:
    is_grpc = urlsplit(url).scheme.startswith("grpc")
    return V2Grpc(GrpcConnection(url), model, version) if is_grpc else V2Http(url, model, version)


class _MultiPortServer:
    """Sends each request to the port that speaks its encoding, and asks the first about the model."""

    def __init__(self, clients: list[Server]) -> None:
        self._clients = clients
        self._by_encoding = {encoding: client for client in clients for encoding in client.encodings}
        self.encodings = frozenset(self._by_encoding)
        self.metadata, self.config = clients[0].metadata, clients[0].config
        self.statistics = clients[0].statistics

    async def infer(self, request: InferRequest) -> list[Arrays]:
        return await self._by_encoding[request.encoding].infer(request)

    async def close(self) -> None:
        for client in self._clients:
            await client.close()


class BudgetExceededError(Exception):
    """A request or its answer is larger than this run may hold. No probe catches this."""


@dataclass(frozen=True)
class ExternalServer:
    """Where a model is served by someone else, and how to call it."""

    url: str
    protocol: Protocol
    model: str
    version: str = ""
    access: Access = field(default_factory=Access)
    # Behind ModelMesh, only ModelInfer and ModelMetadata reach the model.
    behind_mesh: bool = False
    # The name that every reply must bear. ModelMesh's shows which revision answered.
    replies_as: str | None = None
    # Stop at the first message that does not fit, since the caller can come back with a larger budget.
    can_grow: bool = False


@asynccontextmanager
async def connect_external(external: ExternalServer, outputs: Outputs) -> AsyncIterator[Server]:
    """Connect with the protocol's client. Raises BadAddressError and UnreachableError."""
    await check_reachable(external)
    client = _CLIENTS[external.protocol](external, outputs)
    try:
        if isinstance(client, V2Http):
            await client.negotiate()
        yield _UntrustedServer(client, external)
    finally:
        await client.close()


async def check_reachable(external: ExternalServer) -> None:
    """Raise BadAddressError if the address does not suit the protocol, or UnreachableError."""
    check_address(external.url)
    if external.url.startswith("grpc") != external.protocol.is_grpc:
        schemes = "grpc:// or grpcs://" if external.protocol.is_grpc else "http:// or https://"
        raise BadAddressError(f"the address of a {external.protocol} server starts with {schemes}")
    await _check_tcp(external.url)


async def _check_tcp(url: str) -> None:
    """Open a TCP connection. A request to a host that drops packets would look like a slow model."""
    parts = urlsplit(url)
    port = parts.port or (80 if parts.scheme == "http" else 443)
    try:
        async with asyncio.timeout(CONNECT_TIMEOUT):
            _, writer = await asyncio.open_connection(parts.hostname, port)
    except (OSError, UnicodeError) as error:
        why = REFUSED if isinstance(error, ConnectionRefusedError) else str(error)
        message = f"{parts.netloc} cannot be reached: {why or 'it does not answer'}"
        raise server.UnreachableError(message) from error
    writer.close()
    with suppress(OSError):
        await writer.wait_closed()


def _onnxruntime_server(external: ExternalServer, _: Outputs) -> Server:
    from modelpact.protocols.onnxruntime_server import OnnxRuntimeServer  # This loads onnx, which is slow.

    return OnnxRuntimeServer(HttpSession(external.url, external.access), external.model, external.version)


# How to make each protocol's client.
_CLIENTS: Mapping[Protocol, Callable[[ExternalServer, Outputs], Server]] = {
    Protocol.V2_GRPC: lambda to, _: V2Grpc(
        GrpcConnection(to.url, to.access), to.model, to.version, to.replies_as
    ),
    Protocol.V2_HTTP: lambda to, _: V2Http(to.url, to.model, to.version, to.access),
    Protocol.PADDLE_SERVING: lambda to, outputs: PaddleServing(
        HttpSession(to.url, to.access), to.model, outputs
    ),
    Protocol.ONNX_RUNTIME_SERVER: _onnxruntime_server,
}


class _UntrustedServer:
    """Wraps a client: it bounds what replies may hold, and keeps credentials out of errors."""

    def __init__(self, client: Server, external: ExternalServer) -> None:
        self._client, self._external = client, external
        self._config_sizes: dict[str | None, int] = {}
        self.encodings = client.encodings

    async def infer(self, request: InferRequest) -> list[Arrays]:
        size = sum(array.nbytes for array in request.inputs.values())
        if self._external.can_grow and size > self._external.access.max_reply:
            raise BudgetExceededError
        with self._translating_errors(inferring=True):
            answers = await self._client.infer(request)
            strings = (array for answer in answers for array in answer.values() if array.dtype == object)
            # Each string is an object of its own.
            if sum(array.size for array in strings) > self._external.access.max_reply // 64:
                raise server.ReplyTooLargeError
        for answer in answers:
            _check_tensor_count(len(answer))
        return answers

    async def metadata(self) -> Signature:
        with self._translating_errors(inferring=False):
            signature = await self._client.metadata()
        _check_tensor_count(max(len(signature.inputs), len(signature.outputs)))
        return signature

    async def config(self, member: str | None = None) -> Any:
        try:
            config = None if self._external.behind_mesh else await self._client.config(member)
        except server.MalformedReplyError:  # Only Triton has this call, and others may answer anything.
            return None
        # Configs are kept for the whole run, parsed, and an ensemble has many.
        self._config_sizes[member] = config.ByteSize() if config else 0
        if sum(self._config_sizes.values()) <= self._external.access.max_reply // 32:
            return config
        if self._external.can_grow:
            raise BudgetExceededError
        return None

    async def statistics(self, member: str | None = None) -> Statistics | None:
        with suppress(server.MalformedReplyError):
            return None if self._external.behind_mesh else await self._client.statistics(member)
        return None

    async def close(self) -> None:
        await self._client.close()

    @contextmanager
    def _translating_errors(self, *, inferring: bool) -> Iterator[None]:
        try:
            yield
        except server.ReplyTooLargeError:
            if self._external.can_grow:
                raise BudgetExceededError from None
            raise
        except server.UnreachableError as error:
            raise server.UnreachableError(self._external.access.redact(str(error))) from None
        except server.RequestRejectedError as error:
            text = self._external.access.redact(str(error))
            absent = re.search(_NO_SUCH_MODEL.format(model=re.escape(self._external.model)), text)
            if absent or (inferring and text.startswith("HTTP 404")):
                message = f"the server does not serve {self._external.model}: {summarize_error(text)}"
                raise codes.MODEL_NOT_FOUND.error(message, expected=self._external.model) from None
            if isinstance(error, server.GatewayError) and not QUEUE_REJECTION.search(text):
                message = f"the request did not reach the model: {summarize_error(text)}"
                raise server.UnreachableError(message) from None
            raise server.RequestRejectedError(text) from None


def _check_tensor_count(tensors: int) -> None:
    if tensors > 4 * MAX_TENSORS:
        raise server.MalformedReplyError(
            f"the server names {tensors} tensors, and a contract holds at most {MAX_TENSORS}"
        )
