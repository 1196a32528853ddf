"""Connect to a V2 server by its addresses."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

from modelpact.contract.arrays import Arrays
from modelpact.protocols.server import InferRequest, Server
from modelpact.protocols.v2_grpc import GrpcConnection, V2Grpc
from modelpact.protocols.v2_http import V2Http

SCHEMES = ("grpc", "grpcs", "http", "https")


class BadAddressError(ValueError):
    """An address is not one that can be dialled. The message does not repeat it."""


@asynccontextmanager
async def connect(*urls: str, model: str, version: str = "") -> AsyncIterator[Server]:
    """Connect to one model on one server, which may have both a gRPC and an HTTP address."""
    for url in urls:
        check_address(url)
    server = _MultiPortServer([_client(url, model, version) for url in urls])
    try:
        yield server
    finally:
        await server.close()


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
