"""A server that someone else runs: reaching it, and telling its own troubles from the model's."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from modelpact.api.contract import MAX_TENSORS, Encoding, Tensor
from modelpact.api.endpoint import Protocol
from modelpact.contract import catalogue as codes
from modelpact.contract.arrays import Arrays
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.diagnosis import gist
from modelpact.contract.signature import Signature
from modelpact.protocols.access import Access
from modelpact.protocols.endpoints import BadAddressError, check_address
from modelpact.protocols.paddle_serving import PaddleServing
from modelpact.protocols.server import (
    SHED,
    Deflected,
    MalformedReplyError,
    ReplyTooLargeError,
    Request,
    RequestRejectedError,
    Server,
    Statistics,
    UnreachableError,
)
from modelpact.protocols.session import Session
from modelpact.protocols.v2_grpc import Connection, V2Grpc
from modelpact.protocols.v2_http import V2Http

CONNECT_TIMEOUT = 10.0
# As Triton, ModelMesh, MLServer and KServe, ONNX Runtime Server and Paddle Serving say it.
_NO_SUCH_MODEL = (
    r"Request for unknown model: '{model}(__\w+-\w+)?'|vmodel not found"
    r"|Model (with name )?{model} (with version \S* )?(not found|does not exist)"
    r"|No model loaded of that name|Service name error"
)


class Outgrown(Exception):
    """A request or its answer needs more room than this visit has. No probe catches this."""


@dataclass(frozen=True)
class ExternalServer:
    url: str
    protocol: Protocol
    model: str
    version: str = ""
    access: Access = field(default_factory=Access)
    # Behind ModelMesh, only ModelInfer and ModelMetadata reach the model.
    behind_mesh: bool = False
    # The name that every reply must bear. ModelMesh's shows which revision answered.
    replies_as: str | None = None
    # Stop at the first message that does not fit, since the caller can come back with more room.
    can_grow: bool = False


@asynccontextmanager
async def connect_external(target: ExternalServer, outputs: Mapping[str, Tensor]) -> AsyncIterator[Server]:
    """`outputs` are the contract's. Raises BadAddressError, and Unreachable."""
    check_address(target.url)
    if target.url.startswith("grpc") != target.protocol.is_grpc:
        schemes = "grpc:// or grpcs://" if target.protocol.is_grpc else "http:// or https://"
        raise BadAddressError(f"the address of a {target.protocol} server starts with {schemes}")
    await _knock(target.url)
    client = _client(target, outputs)
    try:
        if isinstance(client, V2Http):
            await client.negotiate()
        yield _Guest(client, target)
    finally:
        await client.close()


async def _knock(url: str) -> None:
    """A request to a host that drops packets would time out, and pass for a slow model."""
    parts = urlsplit(url)
    port = parts.port or (80 if parts.scheme == "http" else 443)
    try:
        async with asyncio.timeout(CONNECT_TIMEOUT):
            _, writer = await asyncio.open_connection(parts.hostname, port)
    except (OSError, UnicodeError) as error:
        why = "the connection was refused" if isinstance(error, ConnectionRefusedError) else str(error)
        raise UnreachableError(f"{parts.netloc} cannot be reached: {why or 'it does not answer'}") from error
    writer.close()
    with suppress(OSError):
        await writer.wait_closed()


def _client(target: ExternalServer, outputs: Mapping[str, Tensor]) -> Server:
    parts = urlsplit(target.url)
    if target.protocol is Protocol.V2_GRPC:
        connection = Connection(parts.netloc, tls=parts.scheme == "grpcs", access=target.access)
        return V2Grpc(connection, target.model, target.version, target.replies_as)
    if target.protocol is Protocol.V2_HTTP:
        return V2Http(target.url, target.model, target.version, target.access)
    if target.protocol is Protocol.PADDLE_SERVING:
        return PaddleServing(Session(target.url, target.access), target.model, outputs)
    from modelpact.protocols.onnxruntime_server import OnnxRuntimeServer  # This loads onnx.

    return OnnxRuntimeServer(Session(target.url, target.access), target.model, target.version)


class _Guest:
    def __init__(self, client: Server, target: ExternalServer) -> None:
        self._client, self._target = client, target
        self._config_sizes: dict[str | None, int] = {}

    @property
    def encodings(self) -> frozenset[Encoding]:
        return self._client.encodings

    async def infer(self, request: Request) -> list[Arrays]:
        size = sum(array.nbytes for array in request.inputs.values())
        if self._target.can_grow and size > self._target.access.max_reply:
            raise Outgrown
        with self._interpreted(inferring=True):
            answers = await self._client.infer(request)
            # Each string is an object of its own.
            strings = sum(each.size for answer in answers for each in answer.values() if each.dtype == object)
            if strings > self._target.access.max_reply // 64:
                raise ReplyTooLargeError
        for answer in answers:
            _require_few(len(answer))
        return answers

    async def metadata(self) -> Signature:
        with self._interpreted(inferring=False):
            signature = await self._client.metadata()
        _require_few(max(len(signature.inputs), len(signature.outputs)))
        return signature

    async def config(self, member: str | None = None) -> Any:
        try:
            config = None if self._target.behind_mesh else await self._client.config(member)
        except MalformedReplyError:  # Only Triton has this call, and others may answer anything.
            return None
        # Configs are kept for the whole run, parsed, and an ensemble has many.
        self._config_sizes[member] = config.ByteSize() if config else 0
        if sum(self._config_sizes.values()) <= self._target.access.max_reply // 32:
            return config
        if self._target.can_grow:
            raise Outgrown
        return None

    async def statistics(self, member: str | None = None) -> Statistics | None:
        with suppress(MalformedReplyError):
            return None if self._target.behind_mesh else await self._client.statistics(member)
        return None

    async def close(self) -> None:
        await self._client.close()

    @contextmanager
    def _interpreted(self, *, inferring: bool) -> Iterator[None]:
        try:
            yield
        except ReplyTooLargeError:
            if self._target.can_grow:
                raise Outgrown from None
            raise
        except UnreachableError as error:
            raise UnreachableError(self._without_credentials(str(error))) from None
        except RequestRejectedError as error:
            text = self._without_credentials(str(error))
            absent = re.search(_NO_SUCH_MODEL.format(model=re.escape(self._target.model)), text)
            if absent or (inferring and text.startswith("HTTP 404")):
                message = f"the server does not serve {self._target.model}: {gist(text)}"
                raise ViolationError(codes.MODEL_NOT_FOUND.at(message, expected=self._target.model)) from None
            if isinstance(error, Deflected) and not SHED.search(text):
                raise UnreachableError(f"the request did not reach the model: {gist(text)}") from None
            raise RequestRejectedError(text) from None

    def _without_credentials(self, text: str) -> str:
        """A server may quote the header that it refuses, and status is for all to read."""
        for value in self._target.access.headers.values():
            for secret in (value, value.rpartition(" ")[2]):
                text = text.replace(secret, "[redacted]") if len(secret) > 3 else text
        return text


def _require_few(tensors: int) -> None:
    if tensors > 4 * MAX_TENSORS:
        raise MalformedReplyError(
            f"the server names {tensors} tensors, and a contract holds at most {MAX_TENSORS}"
        )
