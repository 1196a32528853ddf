"""Connect to a server that someone else runs, and tell its own errors from those of the model."""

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
from modelpact.contract.signature import Signature
from modelpact.protocols.access import Access
from modelpact.protocols.disconnects import REFUSED
from modelpact.protocols.endpoints import BadAddressError, check_address
from modelpact.protocols.paddle_serving import PaddleServing
from modelpact.protocols.server import (
    QUEUE_REJECTION,
    GatewayError,
    InferRequest,
    MalformedReplyError,
    ReplyTooLargeError,
    RequestRejectedError,
    Server,
    Statistics,
    UnreachableError,
)
from modelpact.protocols.session import HttpSession
from modelpact.protocols.v2_grpc import GrpcConnection, V2Grpc
from modelpact.protocols.v2_http import V2Http

# The contract's outputs, by name.
Outputs = Mapping[str, Tensor]

CONNECT_TIMEOUT = 10.0
# As Triton, ModelMesh, MLServer and KServe, ONNX Runtime Server and Paddle Serving say it.
_NO_SUCH_MODEL = (
    r"Request for unknown model: '{model}(__\w+-\w+)?'|vmodel not found"
    r"|Model (with name )?{model} (with version \S* )?(not found|does not exist)"
    r"|No model loaded of that name|Service name error"
)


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
    check_address(external.url)
    if external.url.startswith("grpc") != external.protocol.is_grpc:
        schemes = "grpc:// or grpcs://" if external.protocol.is_grpc else "http:// or https://"
        raise BadAddressError(f"the address of a {external.protocol} server starts with {schemes}")
    await _check_tcp(external.url)
    client = _CLIENTS[external.protocol](external, outputs)
    try:
        if isinstance(client, V2Http):
            await client.negotiate()
        yield _UntrustedServer(client, external)
    finally:
        await client.close()


async def _check_tcp(url: str) -> None:
    """Open a TCP connection. A request to a host that drops packets would look like a slow model."""
    parts = urlsplit(url)
    port = parts.port or (80 if parts.scheme == "http" else 443)
    try:
        async with asyncio.timeout(CONNECT_TIMEOUT):
            _, writer = await asyncio.open_connection(parts.hostname, port)
    except (OSError, UnicodeError) as error:
        why = REFUSED if isinstance(error, ConnectionRefusedError) else str(error)
        raise UnreachableError(f"{parts.netloc} cannot be reached: {why or 'it does not answer'}") from error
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
                raise ReplyTooLargeError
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
        except MalformedReplyError:  # Only Triton has this call, and others may answer anything.
            return None
        # Configs are kept for the whole run, parsed, and an ensemble has many.
        self._config_sizes[member] = config.ByteSize() if config else 0
        if sum(self._config_sizes.values()) <= self._external.access.max_reply // 32:
            return config
        if self._external.can_grow:
            raise BudgetExceededError
        return None

    async def statistics(self, member: str | None = None) -> Statistics | None:
        with suppress(MalformedReplyError):
            return None if self._external.behind_mesh else await self._client.statistics(member)
        return None

    async def close(self) -> None:
        await self._client.close()

    @contextmanager
    def _translating_errors(self, *, inferring: bool) -> Iterator[None]:
        try:
            yield
        except ReplyTooLargeError:
            if self._external.can_grow:
                raise BudgetExceededError from None
            raise
        except UnreachableError as error:
            raise UnreachableError(self._without_credentials(str(error))) from None
        except RequestRejectedError as error:
            text = self._without_credentials(str(error))
            absent = re.search(_NO_SUCH_MODEL.format(model=re.escape(self._external.model)), text)
            if absent or (inferring and text.startswith("HTTP 404")):
                message = f"the server does not serve {self._external.model}: {summarize_error(text)}"
                raise codes.MODEL_NOT_FOUND.error(message, expected=self._external.model) from None
            if isinstance(error, GatewayError) and not QUEUE_REJECTION.search(text):
                raise UnreachableError(
                    f"the request did not reach the model: {summarize_error(text)}"
                ) from None
            raise RequestRejectedError(text) from None

    def _without_credentials(self, text: str) -> str:
        """Redact our headers from an error: a server may quote one that it refuses, and status is public."""
        for value in self._external.access.headers.values():
            for secret in (value, value.rpartition(" ")[2]):
                text = text.replace(secret, "[redacted]") if len(secret) > 3 else text
        return text


def _check_tensor_count(tensors: int) -> None:
    if tensors > 4 * MAX_TENSORS:
        raise MalformedReplyError(
            f"the server names {tensors} tensors, and a contract holds at most {MAX_TENSORS}"
        )
