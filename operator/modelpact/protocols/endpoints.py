"""From an address to a client."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

from modelpact.api.contract import Encoding
from modelpact.contract.arrays import Arrays
from modelpact.contract.signature import Signature
from modelpact.protocols.server import Request, Server, Statistics
from modelpact.protocols.v2_grpc import Connection, V2Grpc
from modelpact.protocols.v2_http import V2Http

SCHEMES = ("grpc", "grpcs", "http", "https")


class BadAddressError(ValueError):
    pass


@asynccontextmanager
async def connect(*urls: str, model: str, version: str = "") -> AsyncIterator[Server]:
    """One model on one server, which may have both a gRPC and an HTTP address."""
    for url in urls:
        check_address(url)
    server = _Ports([_client(url, model, version) for url in urls])
    try:
        yield server
    finally:
        await server.close()


def check_address(url: str) -> None:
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
    parts = urlsplit(url)
    if parts.scheme.startswith("grpc"):
        return V2Grpc(Connection(parts.netloc, tls=parts.scheme == "grpcs"), model, version)
    return V2Http(url, model, version)


class _Ports:
    """Sends each request to the port that speaks its encoding, and asks the first about the model."""

    def __init__(self, clients: list[Server]) -> None:
        self._clients = clients
        self._by_encoding = {encoding: client for client in clients for encoding in client.encodings}

    @property
    def encodings(self) -> frozenset[Encoding]:
        return frozenset(self._by_encoding)

    async def infer(self, request: Request) -> list[Arrays]:
        return await self._by_encoding[request.encoding].infer(request)

    async def metadata(self) -> Signature:
        return await self._clients[0].metadata()

    async def config(self, member: str | None = None) -> Any:
        return await self._clients[0].config(member)

    async def statistics(self, member: str | None = None) -> Statistics | None:
        return await self._clients[0].statistics(member)

    async def close(self) -> None:
        for client in self._clients:
            await client.close()
