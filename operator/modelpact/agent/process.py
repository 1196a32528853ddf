"""The agent as a process. Its three routes only read."""

import asyncio
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from aiohttp import web

from modelpact.agent.mount import Mounts
from modelpact.agent.volume import Volume
from modelpact.agent.worker import BUSY_POLL, Worker
from modelpact.api.schema import Schema
from modelpact.daemon.http import serve_http
from modelpact.daemon.logs import set_log_context
from modelpact.probes.loading import Loader
from modelpact.protocols.control import Control
from modelpact.protocols.endpoints import connect

# The kubelet asks once a second. Until the first yes, a no is held back this long in case it becomes one.
HOLD_SECONDS = 1.0


@dataclass(frozen=True)
class Settings:
    pod: str
    record: Path
    volume: Path
    key_file: Path
    listen: str
    triton_grpc: str
    triton_http: str

    @property
    def urls(self) -> tuple[str, str]:
        return f"grpc://{self.triton_grpc}", f"http://{self.triton_http}"


class Reporter(Protocol):
    def report(self) -> Schema: ...

    async def is_ready(self) -> bool: ...


async def run(settings: Settings) -> None:
    mounts, volume = Mounts(settings.record, settings.key_file), Volume(settings.volume)
    while (mounted := mounts.record()) is None:
        await asyncio.sleep(BUSY_POLL)
    set_log_context(resource=mounted.record.name, revision=mounted.record.revision)
    urls = settings.urls
    control = Control(settings.triton_grpc, mounts.key)
    async with connect(*urls, model=mounted.record.resource.model_name) as server:
        worker = Worker(
            settings.pod, mounts, volume, control, Loader(control, volume.repository, urls), server
        )
        async with serve_http(settings.listen, routes(worker)):
            await worker.run()


def routes(worker: Reporter) -> list[web.RouteDef]:
    hold = HOLD_SECONDS

    async def live(_: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def ready(_: web.Request) -> web.Response:
        nonlocal hold
        deadline = time.monotonic() + hold
        while not await worker.is_ready():
            if time.monotonic() >= deadline:
                return web.Response(status=503, text="not serving; /report says why")
            await asyncio.sleep(BUSY_POLL)
        hold = 0
        return web.Response(text="ok")

    async def report(_: web.Request) -> web.Response:
        return web.json_response(text=worker.report().model_dump_json(exclude_none=True))

    return [web.get("/live", live), web.get("/ready", ready), web.get("/report", report)]
