"""Registers the node, and runs each pod that the scheduler binds to it."""

import asyncio
import logging
import ssl
from collections.abc import AsyncIterator
from contextlib import suppress

from modelpact import __version__
from modelpact.api.schema import Json
from modelpact.backoff import Backoff
from modelpact.kube.client import Api, ApiError
from modelpact.sandbox.node import logs, status
from modelpact.sandbox.node.context import CAPACITY, NAME, NodeContext
from modelpact.sandbox.node.pod_worker import PodWorker

logger = logging.getLogger(__name__)

NODES = "/api/v1/nodes"
NODE = f"{NODES}/{NAME}"
_WATCH_BACKOFF = Backoff(0.5, 2)


async def run(node: NodeContext, tls: ssl.SSLContext) -> None:
    """Run the node until cancelled. `tls` is for the server of logs."""
    pods: dict[str, PodWorker] = {}
    async with logs.serve(pods.values(), tls) as port, asyncio.TaskGroup() as tasks:
        await node.api.create(NODES, _node_manifest(port))
        tasks.create_task(_sync_allocatable(node.api))
        await _run_pods(node, pods)


async def _run_pods(node: NodeContext, pods: dict[str, PodWorker]) -> None:
    workers: dict[str, asyncio.Task[None]] = {}
    closing = asyncio.Event()
    try:
        async for bound in _watch(node.api, "/api/v1/pods", f"spec.nodeName={NAME}"):
            for uid, manifest in bound.items():
                if uid in workers:
                    pods[uid].update(manifest)
                else:
                    pods[uid] = PodWorker(node, manifest)
                    workers[uid] = asyncio.create_task(_run_pod(pods[uid], closing))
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


async def _run_pod(pod: PodWorker, closing: asyncio.Event) -> None:
    try:
        await pod.run()
        if not closing.is_set():
            await pod.delete()
    except Exception:  # One pod must not take the node down.
        logger.exception("%s/%s: the node cannot run this pod", pod.namespace, pod.name)


async def _sync_allocatable(api: Api) -> None:
    """Make allocatable whatever is patched into the node's capacity, such as GPUs."""
    async for nodes in _watch(api, NODES, f"metadata.name={NAME}"):
        for node in nodes.values():
            capacity, allocatable = (node["status"].get(key, {}) for key in ("capacity", "allocatable"))
            if capacity != allocatable:
                with suppress(ApiError):
                    patch = {"allocatable": dict.fromkeys(allocatable) | capacity}
                    await api.patch(f"{NODE}/status", {"status": patch})


def _node_manifest(port: int) -> Json:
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


async def _watch(api: Api, path: str, selector: str) -> AsyncIterator[dict[str, Json]]:
    """Yield all objects that match a field selector, by uid, at first and after every change."""
    query = f"{path}?fieldSelector={selector}"
    failures = 0
    while True:
        try:
            listing = await api.get(query)
            failures = 0
            known = {item["metadata"]["uid"]: item for item in listing["items"]}
            yield known
            async for event in api.watch(query, listing["metadata"]["resourceVersion"]):
                item = event["object"]
                known[item["metadata"]["uid"]] = item
                if event["type"] == "DELETED":
                    del known[item["metadata"]["uid"]]
                yield known
        except ApiError as error:
            logger.warning("lost the watch on %s: %s", path, error)
            await asyncio.sleep(_WATCH_BACKOFF.delay(failures := failures + 1))
