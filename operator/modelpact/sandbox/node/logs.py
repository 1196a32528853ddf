"""The one route of the kubelet's API that the node serves, for `kubectl logs`."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress

from aiohttp import web

from modelpact.sandbox.node.container import Container
from modelpact.sandbox.node.pod_worker import PodWorker


@asynccontextmanager
async def serve(pods: Collection[PodWorker], tls: ssl.SSLContext) -> AsyncIterator[int]:
    """Serve on a loopback port, which is yielded."""

    async def logs(request: web.Request) -> web.StreamResponse:
        namespace, name, container = (request.match_info[key] for key in ("namespace", "pod", "container"))
        for pod in reversed(list(pods)):
            if (pod.namespace, pod.name) == (namespace, name) and container in pod.containers:
                return await _send(request, pod.containers[container], f'"{container}" in pod "{name}"')
        raise web.HTTPNotFound(text=f'pod "{name}" does not exist')

    app = web.Application()
    app.router.add_get("/containerLogs/{namespace}/{pod}/{container}", logs)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


async def _send(request: web.Request, container: Container, which: str) -> web.StreamResponse:
    status, previous = container.status(), request.query.get("previous") == "true"
    waiting = status["state"].get("waiting")
    if previous and not status["lastState"]:
        raise web.HTTPBadRequest(text=f"previous terminated container {which} not found")
    if waiting and not status["lastState"]:
        raise web.HTTPBadRequest(text=f"container {which} is waiting to start: {waiting['reason']}")
    # While a container waits to run again, its latest run is also its previous one.
    path = container.previous_log if previous and not waiting else container.log
    follow = request.query.get("follow") == "true" and not previous

    response = web.StreamResponse()
    await response.prepare(request)
    with suppress(OSError), path.open("rb") as log:
        lines = log.readlines()
        wanted = int(request.query.get("tailLines", len(lines)))
        await response.write(b"".join(lines[max(len(lines) - wanted, 0) :]))
        while follow and container.running and container.status()["restartCount"] == status["restartCount"]:
            await asyncio.sleep(0.2)
            await response.write(log.read())
    return response
