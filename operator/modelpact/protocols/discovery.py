"""Ask a server that is known only by its address which protocol it speaks, and which models it has."""

import json
from contextlib import suppress
from urllib.parse import quote

from google.protobuf.message import DecodeError
from tritonclient.grpc import service_pb2 as messages

from modelpact.api.endpoint import Protocol
from modelpact.protocols import server, v2
from modelpact.protocols.endpoints import ExternalServer, check_reachable
from modelpact.protocols.openai.client import connect_openai
from modelpact.protocols.session import HttpSession
from modelpact.protocols.v2_grpc import GrpcConnection


async def detect_protocol(external: ExternalServer) -> Protocol | None:
    """Return the protocol that the server is seen to speak, if any.

    Raises BadAddressError, UnreachableError, and GatewayError if the server does not let us ask.
    """
    if Protocol.of(external.url).is_grpc:
        return Protocol.V2_GRPC
    # Some servers speak both, and V2 says nothing useful of a language model.
    async with connect_openai(external) as client:
        models = await client.models()
    if models:
        return Protocol.OPENAI
    # ModelMesh answers only about a model.
    for path in ("v2", f"v2/models/{quote(external.model, safe='')}"):
        if "name" in await get_object(external, path):
            return Protocol.V2_HTTP
    # vLLM asks for its key only under /v1, and a refusal there is the thing to report.
    await get_object(external, "v1/models")
    return None if models is None else Protocol.OPENAI


async def list_models(external: ExternalServer) -> list[str] | None:
    """Return the names of the models that are ready, or None if the server does not list them."""
    await check_reachable(external)
    if external.protocol is Protocol.OPENAI:
        async with connect_openai(external) as client:
            models = await client.models()
        return None if models is None else [model.name for model in models]
    with suppress(server.RequestRejectedError, DecodeError):
        if external.protocol is Protocol.V2_GRPC:
            return await _index_over_grpc(external)
        if external.protocol is Protocol.V2_HTTP:
            return await _index_over_http(external)
    return None


async def get_object(external: ExternalServer, path: str) -> dict[str, object]:
    """Return the JSON object at a path, or an empty one if there is none. Raises as `detect_protocol`."""
    document = await _call(external, path)
    return document if isinstance(document, dict) else {}


async def _index_over_grpc(external: ExternalServer) -> list[str]:
    connection, request = (
        GrpcConnection(external.url, external.access),
        messages.RepositoryIndexRequest(ready=True),
    )
    try:
        call = connection.call("RepositoryIndex", request, v2.CALL_TIMEOUT)
        reply = await v2.read_description(call, external.url, "RepositoryIndex")
    finally:
        await connection.close()
    return [model.name for model in messages.RepositoryIndexResponse.FromString(reply).models]


async def _index_over_http(external: ExternalServer) -> list[str] | None:
    """Read the index of Triton or MLServer, or else KServe's list."""
    index = await _call(external, "v2/repository/index", b'{"ready": true}')
    if isinstance(index, list):
        return [str(entry["name"]) for entry in index if isinstance(entry, dict) and "name" in entry]
    names = (await get_object(external, "v2/models")).get("models")
    return list(map(str, names)) if isinstance(names, list) else None


async def _call(external: ExternalServer, path: str, body: bytes | None = None) -> object:
    session = HttpSession(external.url, external.access)

    async def call() -> bytes:
        return (await session.call(path, v2.CALL_TIMEOUT, body, {"Content-Type": "application/json"}))[0]

    try:
        return json.loads(await v2.read_description(call(), external.url, f"/{path}"))
    except server.GatewayError:
        raise
    except (server.RequestRejectedError, ValueError, RecursionError):
        return None
    finally:
        await session.close()
