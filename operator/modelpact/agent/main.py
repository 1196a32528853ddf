"""The agent of a dedicated pod, and the HTTP routes of every agent. They only read."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from aiohttp import web

from modelpact.agent.files import ModelFiles
from modelpact.agent.packages import PodPackages
from modelpact.agent.records import RecordMount
from modelpact.agent.runner import BUSY_POLL, Activity, ModelRunner
from modelpact.agent.secrets import PodSecrets
from modelpact.agent.triton import PodTriton, TritonRepository
from modelpact.agent.volume import AGENT_FOLDER
from modelpact.agentapi.report import AgentIdentity
from modelpact.daemon.http import serve_http
from modelpact.probes.loading import ModelLoader

# The kubelet asks once a second. Until the pod is first ready, /ready waits this long before a 503.
HOLD_SECONDS = 1.0


async def run(triton: PodTriton, record_folder: Path, listen: str) -> None:
    """Run one revision in a Triton of its own, until cancelled."""
    mount, secrets, activity = RecordMount(record_folder), PodSecrets(), Activity()
    files = ModelFiles(triton.folder / AGENT_FOLDER, lambda _: secrets.environ())
    loader = ModelLoader(triton.control, triton.folder, triton.urls)
    repository = TritonRepository(triton, files, activity, loader)
    runner = ModelRunner(
        triton.pod,
        mount,
        repository,
        files,
        activity,
        triton.key,
        restart=triton.restarter.report,
        secret_versions=lambda _: secrets.versions(),
        install_packages=PodPackages(triton).install,
    )

    async def is_ready() -> bool:
        return (assigned := mount.read()) is not None and await repository.is_ready(assigned.record)

    async with serve_http(listen, [*report_routes(runner.report), readiness_route(is_ready)]):
        await runner.run()


def report_routes(report: Callable[[], AgentIdentity]) -> list[web.RouteDef]:
    """Return the routes /live, for the kubelet, and /report, for the operator."""

    async def get_live(_: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def get_report(_: web.Request) -> web.Response:
        return web.json_response(text=report().model_dump_json(exclude_none=True))

    return [web.get("/live", get_live), web.get("/report", get_report)]


def readiness_route(is_ready: Callable[[], Awaitable[bool]]) -> web.RouteDef:
    """Return the route /ready, which decides whether the pod gets traffic."""
    hold = HOLD_SECONDS

    async def get_ready(_: web.Request) -> web.Response:
        nonlocal hold
        deadline = time.monotonic() + hold
        while not await is_ready():
            if time.monotonic() >= deadline:
                return web.Response(status=503, text="not serving; /report says why")
            await asyncio.sleep(BUSY_POLL)
        hold = 0
        return web.Response(text="ok")

    return web.get("/ready", get_ready)
