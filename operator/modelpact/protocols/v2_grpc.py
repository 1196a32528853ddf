"""The V2 inference protocol over gRPC."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import grpc
from google.protobuf.json_format import MessageToDict
from tritonclient.grpc import service_pb2 as messages
from tritonclient.grpc.service_pb2_grpc import GRPCInferenceServiceStub

from modelpact.api.contract import Encoding
from modelpact.api.dtypes import DType
from modelpact.contract.arrays import Array, Arrays, dtype_of, from_bytes, from_values, to_bytes, to_values
from modelpact.contract.signature import Signature
from modelpact.protocols import v2
from modelpact.protocols.server import (
    CALL_TIMEOUT,
    MAX_REPLY,
    Malformed,
    Oversized,
    Rejected,
    Request,
    Statistics,
    TimedOut,
    Unreachable,
)

MAX_STREAMED_RESPONSES = 100_000

_OPTIONS = [
    ("grpc.max_send_message_length", -1),
    ("grpc.max_receive_message_length", MAX_REPLY),
    # A Triton that is starting should be noticed at once.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.enable_http_proxy", 0),
]
_PARAMETER_FIELDS = {bool: "bool_param", int: "int64_param", float: "double_param", str: "string_param"}


class Connection:
    """A channel whose failures are those of `protocols.server`."""

    def __init__(self, address: str, *, tls: bool = False) -> None:
        self.address = address
        self._channel = (
            grpc.aio.secure_channel(address, grpc.ssl_channel_credentials(), _OPTIONS)
            if tls
            else grpc.aio.insecure_channel(address, _OPTIONS)
        )
        self.stub: Any = GRPCInferenceServiceStub(self._channel)

    async def is_live(self) -> bool:
        try:
            await self.stub.ServerLive(messages.ServerLiveRequest(), timeout=5)
        except grpc.aio.AioRpcError as error:
            return error.code() not in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)
        return True

    @asynccontextmanager
    async def calling(self) -> AsyncIterator[Any]:
        try:
            yield self.stub
        except grpc.aio.AioRpcError as error:
            code, details = error.code(), error.details() or error.code().name
            if code is grpc.StatusCode.DEADLINE_EXCEEDED:
                raise TimedOut from error
            if code is grpc.StatusCode.RESOURCE_EXHAUSTED and f"vs. {MAX_REPLY}" in details:
                raise Oversized from error
            # Triton also says UNAVAILABLE of a model that is not ready, or whose queue is full.
            if code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED) and not await self.is_live():
                raise Unreachable(f"{self.address} cannot be reached: {details}") from error
            raise Rejected(details) from error

    async def close(self) -> None:
        await self._channel.close()


class V2Grpc:
    encodings = frozenset({Encoding.GRPC_RAW, Encoding.GRPC_TYPED})

    def __init__(self, connection: Connection, model: str, version: str = "") -> None:
        self._connection = connection
        self._model = model
        self._version = version

    async def infer(self, request: Request) -> list[Arrays]:
        message = encode(request, self._model, self._version)
        async with self._connection.calling() as stub:
            if request.streamed:
                return await _stream(stub, message, request.timeout)
            return [decode(await stub.ModelInfer(message, timeout=request.timeout))]

    async def metadata(self) -> Signature:
        return v2.signature_from(_as_json(await self._ask("ModelMetadata")))

    async def config(self, member: str | None = None) -> Any:
        try:
            return (await self._ask("ModelConfig", member)).config
        except Rejected:
            return None

    async def statistics(self, member: str | None = None) -> Statistics | None:
        try:
            return v2.statistics_from(_as_json(await self._ask("ModelStatistics", member)))
        except Rejected:
            return None

    async def close(self) -> None:
        await self._connection.close()

    async def _ask(self, method: str, member: str | None = None) -> Any:
        kind = getattr(messages, f"{method}Request")
        message = kind(name=member) if member else kind(name=self._model, version=self._version)
        try:
            async with self._connection.calling() as stub:
                return await getattr(stub, method)(message, timeout=CALL_TIMEOUT)
        except (TimedOut, Oversized) as error:
            raise Unreachable(f"{self._connection.address} gave no usable answer to {method}") from error


def encode(request: Request, model: str, version: str = "") -> Any:
    message = messages.ModelInferRequest(model_name=model, model_version=version)
    for name, value in request.parameters.items():
        setattr(message.parameters[name], _PARAMETER_FIELDS[type(value)], value)
    for name, array in request.inputs.items():
        dtype = dtype_of(array)
        tensor = message.inputs.add(name=name, datatype=dtype, shape=array.shape)
        if request.encoding is Encoding.GRPC_TYPED and dtype.contents_field:
            getattr(tensor.contents, dtype.contents_field).extend(to_values(array))
        else:
            message.raw_input_contents.append(to_bytes(array))
    return message


def decode(response: Any) -> Arrays:
    def array(index: int, output: Any) -> Array:
        dtype = DType(output.datatype)
        if response.raw_output_contents or not dtype.contents_field:
            return from_bytes(response.raw_output_contents[index], dtype, output.shape)
        return from_values(list(getattr(output.contents, dtype.contents_field)), dtype, output.shape)

    return v2.decoded((each.name, partial(array, index, each)) for index, each in enumerate(response.outputs))


async def _stream(stub: Any, message: Any, timeout: float) -> list[Arrays]:
    message.parameters["triton_enable_empty_final_response"].bool_param = True
    call = stub.ModelStreamInfer(iter([message]), timeout=timeout)
    responses: list[Arrays] = []
    size = 0
    try:
        async for reply in call:
            if reply.error_message:
                raise Rejected(reply.error_message)
            if reply.infer_response.outputs:
                responses.append(decode(reply.infer_response))
            if reply.infer_response.parameters["triton_final_response"].bool_param:
                break
            size += reply.ByteSize()
            if size > MAX_REPLY:
                raise Oversized
            if len(responses) > MAX_STREAMED_RESPONSES:
                raise Malformed(f"the stream had not ended after {MAX_STREAMED_RESPONSES} responses")
    finally:
        call.cancel()
    return responses


def _as_json(message: Any) -> dict[str, Any]:
    return MessageToDict(message, preserving_proto_field_name=True)
