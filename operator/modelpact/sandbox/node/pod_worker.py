"""One pod on the node, from its arrival to its final deletion."""

import asyncio
import logging
import shutil
from contextlib import suppress

from modelpact.api.schema import Json
from modelpact.kube.client import ApiError
from modelpact.sandbox import host
from modelpact.sandbox.node import pod_spec, status
from modelpact.sandbox.node.container import RETRY_SECONDS, Container
from modelpact.sandbox.node.context import NodeContext
from modelpact.sandbox.node.pod_spec import SourceError

logger = logging.getLogger(__name__)

# The kubelet's sync frequency: how stale a ConfigMap volume may be while its pod does not change.
SYNC_SECONDS = 60


class PodWorker:
    """Runs a pod's volumes and containers, and writes its status."""

    def __init__(self, node: NodeContext, manifest: Json) -> None:
        metadata = manifest["metadata"]
        self.namespace, self.name, self._uid = metadata["namespace"], metadata["name"], metadata["uid"]
        self._node = node
        self._manifest = manifest
        self._path = f"/api/v1/namespaces/{self.namespace}/pods/{self.name}"
        self._folder = node.volumes / self._uid
        self._placement: Json = {}
        self._written: Json = {}
        self._graces: asyncio.Queue[float] = asyncio.Queue()
        self._status_stale, self._edited, self._mounted = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._ended = False

        policy = manifest["spec"]["restartPolicy"]
        once = "Never" if policy == "Never" else "OnFailure"
        self._init_containers = [
            self._container(spec, "Always" if status.is_sidecar(spec) else once)
            for spec in manifest["spec"].get("initContainers", [])
        ]
        self._main = [self._container(spec, policy) for spec in manifest["spec"]["containers"]]
        self._sidecars = [
            container for container in self._init_containers if status.is_sidecar(container.spec)
        ]
        self.containers = {
            container.spec["name"]: container for container in (*self._init_containers, *self._main)
        }
        if "deletionTimestamp" in manifest["metadata"]:
            self.stop(0)

    def update(self, manifest: Json) -> None:
        """Take a newer manifest, and start stopping the pod if it is being deleted."""
        before, self._manifest = self._manifest, manifest
        old, new = before["metadata"], manifest["metadata"]
        relabelled = any(old.get(key) != new.get(key) for key in ("labels", "annotations"))
        if relabelled or before["spec"] != manifest["spec"]:
            self._edited.set()
        if old.get("deletionGracePeriodSeconds") != new.get("deletionGracePeriodSeconds"):
            self.stop(new["deletionGracePeriodSeconds"])
        if before != manifest:
            self._status_stale.set()

    def stop(self, grace: float) -> None:
        self._graces.put_nowait(grace)

    async def run(self) -> None:
        """Run the pod until it has been stopped."""
        with host.reserve_loopback_address() as address:
            self._placement = {"podIP": address, "hostIP": "127.0.0.1", "startTime": status.now()}
            self._folder.mkdir()
            try:
                async with asyncio.TaskGroup() as tasks:
                    starting = [tasks.create_task(job) for job in (self._sync_volumes(), self._start(tasks))]
                    reporting = tasks.create_task(self._report())
                    grace = await self._graces.get()
                    for task in starting:
                        task.cancel()
                    following = tasks.create_task(self._follow_shorter_grace(tasks))
                    await self._stop_containers(grace)
                    following.cancel()
                    reporting.cancel()
            finally:
                await asyncio.to_thread(shutil.rmtree, self._folder, ignore_errors=True)
        self._ended = True

    async def delete(self) -> None:
        """Write the last status, and remove the object if that has not been forced."""
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": self._uid}}
        while True:
            try:
                await self._write_status()
                await self._node.api.delete(self._path, options)
                return
            except ApiError as error:
                if 400 <= error.status < 429:  # It is gone, or another pod has its name.
                    return
                await asyncio.sleep(RETRY_SECONDS)

    def _container(self, spec: Json, policy: str) -> Container:
        return Container(self._node, self._current, spec, policy, self._status_stale.set)

    def _current(self) -> Json:
        return self._manifest | {"status": self._manifest["status"] | self._placement}

    async def _sync_volumes(self) -> None:
        while True:
            self._edited.clear()
            try:
                await pod_spec.mount_volumes(self._node.api, self._current(), self._folder)
                self._mounted.set()
            except SourceError as error:
                await self._node.warn(self._manifest, "FailedMount", str(error))
            self._status_stale.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(SYNC_SECONDS if self._mounted.is_set() else RETRY_SECONDS):
                    await self._edited.wait()

    async def _start(self, tasks: asyncio.TaskGroup) -> None:
        await self._mounted.wait()
        for container in self._init_containers:
            task = container.start(tasks)
            if container in self._sidecars:
                await container.started.wait()
                continue
            await asyncio.wait([task])
            if not container.succeeded:
                break
        else:
            await asyncio.wait([container.start(tasks) for container in self._main])
        # Nothing will run again, so the sidecars are no longer needed.
        await self._stop_containers(self._manifest["spec"]["terminationGracePeriodSeconds"])

    async def _stop_containers(self, grace: float) -> None:
        clock = asyncio.get_running_loop().time
        deadline = clock() + grace
        others = [container for container in self.containers.values() if container not in self._sidecars]
        await asyncio.gather(*(container.stop(grace) for container in others))
        for sidecar in reversed(self._sidecars):
            await sidecar.stop(max(deadline - clock(), 0))

    async def _follow_shorter_grace(self, tasks: asyncio.TaskGroup) -> None:
        """Follow any later deletion, which has a shorter grace period."""
        while True:
            tasks.create_task(self._stop_containers(await self._graces.get()))

    async def _report(self) -> None:
        while True:
            await self._status_stale.wait()
            self._status_stale.clear()
            try:
                await self._write_status()
            except ApiError as error:
                logger.warning("%s/%s: cannot write status: %s", self.namespace, self.name, error)
                await asyncio.sleep(RETRY_SECONDS)
                self._status_stale.set()

    async def _write_status(self) -> None:
        current = self._status()
        if current != self._written:
            await self._node.api.patch(
                f"{self._path}/status", {"metadata": {"uid": self._uid}, "status": current}
            )
            self._written = current

    def _status(self) -> Json:
        main = [container.status() for container in self._main]
        initial = [
            container.status() | ({} if container in self._sidecars else {"ready": container.succeeded})
            for container in self._init_containers
        ]
        gating = [
            container.status() for container in self._init_containers if container not in self._sidecars
        ]
        phase = status.phase(self._manifest["spec"]["restartPolicy"], gating, main, self._ended)
        conditions = status.conditions(self._manifest, [*initial, *main], phase, self._mounted.is_set())
        placement = dict(self._placement)
        if not self._mounted.is_set():
            del placement["podIP"]
        return placement | {
            "phase": phase,
            "conditions": status.with_transition_times(
                conditions, self._written.get("conditions", []), status.now()
            ),
            "initContainerStatuses": initial,
            "containerStatuses": main,
        }
