"""The small HTTP server of a long-running process."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from aiohttp import web


@asynccontextmanager
async def serve_http(address: str, routes: Iterable[web.RouteDef]) -> AsyncIterator[None]:
    """Serve the routes at HOST:PORT while the block runs."""
    host, _, port = address.rpartition(":")
    application = web.Application()
    application.add_routes(routes)
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        # "All addresses" must take in IPv6, which is all that some clusters have.
        await web.TCPSite(runner, None if host in ("", "0.0.0.0") else host.strip("[]"), int(port)).start()
        yield
    finally:
        await runner.cleanup()
