"""The V2 inference protocol over HTTP, as JSON or with Triton's binary extension."""

import io
import json
from functools import partial
from typing import Any
from urllib.parse import quote

import aiohttp
from google.protobuf.json_format import ParseDict, ParseError
from tritonclient.grpc.model_config_pb2 import ModelConfig

from modelpact.api.contract import Encoding
from modelpact.api.dtypes import DType
from modelpact.api.schema import Json
from modelpact.contract.arrays import Array, Arrays, dtype_of, from_bytes, from_values, to_bytes, to_values
from modelpact.contract.signature import Signature
from modelpact.protocols import v2
from modelpact.protocols.server import (
    CALL_TIMEOUT,
    MAX_REPLY,
    Oversized,
    Rejected,
    Request,
    Statistics,
    TimedOut,
    Unreachable,
)

HEADER_LENGTH = "Inference-Header-Content-Length"


class V2Http:
    encodings = frozenset({Encoding.HTTP_JSON, Encoding.HTTP_BINARY})

    def __init__(self, url: str, model: str, version: str = "") -> None:
        self._url = url.rstrip("/")
        self._model = quote(model, safe="") + (f"/versions/{quote(version, safe='')}" if version else "")
        # Given the choice, Triton would spend a served model's CPU on compressing our answers.
        self._session = aiohttp.ClientSession(headers={"Accept-Encoding": "identity"})

    async def infer(self, request: Request) -> list[Arrays]:
        body, headers = encode(request)
        reply, header_length = await self._call(f"{self._model}/infer", request.timeout, body, headers)
        return [decode(reply, header_length)]

    async def metadata(self) -> Signature:
        return v2.signature_from(await self._ask(self._model))

    async def config(self, member: str | None = None) -> Any:
        try:
            reply = await self._ask(f"{self._path(member)}/config")
            return ParseDict(reply, ModelConfig(), ignore_unknown_fields=True)
        except (Rejected, ParseError):
            return None

    async def statistics(self, member: str | None = None) -> Statistics | None:
        try:
            return v2.statistics_from(await self._ask(f"{self._path(member)}/stats"))
        except Rejected:
            return None

    async def close(self) -> None:
        await self._session.close()

    def _path(self, member: str | None) -> str:
        return quote(member, safe="") if member else self._model

    async def _ask(self, path: str) -> Json:
        try:
            reply, _ = await self._call(path, CALL_TIMEOUT)
        except (TimedOut, Oversized) as error:
            raise Unreachable(f"{self._url} gave no usable answer to /v2/models/{path}") from error
        with v2.reading("the reply"):
            return dict(json.loads(reply))

    async def _call(
        self, path: str, timeout: float, body: bytes | None = None, headers: dict[str, str] | None = None
    ) -> tuple[bytes, str | None]:
        try:
            async with self._session.request(
                "GET" if body is None else "POST",
                f"{self._url}/v2/models/{path}",
                data=None if body is None else io.BytesIO(body),
                headers=headers,
                timeout=aiohttp.ClientTimeout(total=timeout),
                allow_redirects=False,
            ) as response:
                reply = await read_bounded(response, MAX_REPLY)
        except TimeoutError as error:
            raise TimedOut from error
        except aiohttp.ClientError as error:
            raise Unreachable(f"{self._url} cannot be reached: {error}") from error
        if response.status != 200:
            raise Rejected(_error_in(reply) or f"HTTP {response.status} {response.reason}")
        return reply, response.headers.get(HEADER_LENGTH)


async def read_bounded(response: aiohttp.ClientResponse, limit: int) -> bytes:
    reply = bytearray()
    async for chunk in response.content.iter_any():
        reply += chunk
        if len(reply) > limit:
            raise Oversized
    return bytes(reply)


def encode(request: Request) -> tuple[bytes, dict[str, str]]:
    binary = request.encoding is Encoding.HTTP_BINARY
    inputs, blobs = [], []
    for name, array in request.inputs.items():
        tensor: Json = {"name": name, "datatype": dtype_of(array), "shape": array.shape}
        if binary:
            blobs.append(to_bytes(array))
            tensor["parameters"] = {"binary_data_size": len(blobs[-1])}
        else:
            tensor["data"] = to_values(array)
        inputs.append(tensor)
    parameters = {**request.parameters, **({"binary_data_output": True} if binary else {})}
    document = {"inputs": inputs, **({"parameters": parameters} if parameters else {})}
    header = json.dumps(document, separators=(",", ":"), default=bytes.decode).encode()
    if binary:
        headers = {"Content-Type": "application/octet-stream", HEADER_LENGTH: str(len(header))}
        return b"".join([header, *blobs]), headers
    return header, {"Content-Type": "application/json"}


def decode(reply: bytes, header_length: str | None) -> Arrays:
    def array(output: Json) -> Array:
        dtype = DType(output["datatype"])
        size = (output.get("parameters") or {}).get("binary_data_size")
        if size is None:
            return from_values(output["data"], dtype, output["shape"])
        return from_bytes(blobs.read(size), dtype, output["shape"])

    with v2.reading("the response"):
        blobs = io.BytesIO(reply)
        outputs = json.loads(blobs.read(int(header_length or -1))).get("outputs") or ()
        return v2.decoded((str(output["name"]), partial(array, output)) for output in outputs)


def _error_in(reply: bytes) -> str | None:
    try:
        return str(json.loads(reply)["error"])
    except (ValueError, TypeError, KeyError, RecursionError):
        return None
