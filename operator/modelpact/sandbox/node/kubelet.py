"""Registers the node, and runs each pod that the scheduler binds to it."""

import asyncio
import logging
import ssl
from contextlib import suppress

from modelpact import __version__
from modelpact.api.schema import Json
from modelpact.kube.client import Api, ApiError
from modelpact.sandbox.kube import follow
from modelpact.sandbox.node import logs, status
from modelpact.sandbox.node.machine import CAPACITY, NAME, Machine
from modelpact.sandbox.node.pod import Pod

logger = logging.getLogger(__name__)

NODES = "/api/v1/nodes"
NODE = f"{NODES}/{NAME}"


async def run(machine: Machine, tls: ssl.SSLContext) -> None:
    pods: dict[str, Pod] = {}
    async with logs.serve(pods.values(), tls) as port, asyncio.TaskGroup() as tasks:
        await machine.api.create(NODES, _node(port))
        tasks.create_task(_allocate(machine.api))
        await _run_pods(machine, pods)


async def _run_pods(machine: Machine, pods: dict[str, Pod]) -> None:
    workers: dict[str, asyncio.Task[None]] = {}
    closing = asyncio.Event()
    try:
        async for bound in follow(machine.api, "/api/v1/pods", f"spec.nodeName={NAME}"):
            for uid, manifest in bound.items():
                if uid in workers:
                    pods[uid].update(manifest)
                else:
                    pods[uid] = Pod(machine, manifest)
                    workers[uid] = asyncio.create_task(_work(pods[uid], closing))
            for uid in workers.keys() - bound.keys():
                pods[uid].stop(0)
                if workers[uid].done():
                    del pods[uid], workers[uid]
    finally:
        closing.set()
        for pod in pods.values():
            pod.stop(0)
        if workers:
            await asyncio.wait(workers.values(), timeout=3)


async def _work(pod: Pod, closing: asyncio.Event) -> None:
    try:
        await pod.run()
        if not closing.is_set():
            await pod.delete()
    except Exception:  # One pod must not take the node down.
        logger.exception("%s/%s: the node cannot run this pod", pod.namespace, pod.name)


async def _allocate(api: Api) -> None:
    """Make allocatable whatever is patched into the node's capacity, such as GPUs."""
    async for nodes in follow(api, NODES, f"metadata.name={NAME}"):
        for node in nodes.values():
            capacity, allocatable = (node["status"].get(key, {}) for key in ("capacity", "allocatable"))
            if capacity != allocatable:
                with suppress(ApiError):
                    patch = {"allocatable": dict.fromkeys(allocatable) | capacity}
                    await api.patch(f"{NODE}/status", {"status": patch})


def _node(port: int) -> Json:
    labels = {"kubernetes.io/hostname": NAME, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
    ready = {"type": "Ready", "status": "True", "reason": "KubeletReady", "lastTransitionTime": status.now()}
    return {
        "metadata": {"name": NAME, "labels": labels},
        "status": {
            "capacity": CAPACITY,
            "allocatable": CAPACITY,
            "conditions": [ready],
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
            "nodeInfo": {
                "operatingSystem": "linux",
                "architecture": "amd64",
                "kubeletVersion": "v1.34.0-sandbox",
                "containerRuntimeVersion": f"process://{__version__}",
            },
        },
    }
