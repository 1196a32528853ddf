"""One container of a pod: waiting, running, and starting again."""

import asyncio
import shutil
import time
from collections.abc import Callable, Iterator

from modelpact.api.schema import Json
from modelpact.sandbox import processes
from modelpact.sandbox.node import pod_spec, status
from modelpact.sandbox.node.container_run import ContainerRun
from modelpact.sandbox.node.context import NodeContext
from modelpact.sandbox.node.pod_spec import SourceError
from modelpact.sandbox.node.translation import Translation

RETRY_SECONDS = 2
# A container that has run this long starts its back-off afresh.
STABLE_SECONDS = 600


def restart_delays() -> Iterator[int]:
    """Yield the kubelet's delay in seconds before each restart."""
    yield 0
    delay = 10
    while True:
        yield delay
        delay = min(2 * delay, 300)


class Container:
    """Runs a container by its restart policy, and calls `changed` when its status changes."""

    def __init__(
        self, node: NodeContext, pod: Callable[[], Json], spec: Json, policy: str, changed: Callable[[], None]
    ) -> None:
        self.spec = spec
        self._node = node
        self._pod = pod
        self._policy = policy
        self._changed = changed

        metadata = pod()["metadata"]
        self.log = node.logs / f"{metadata['namespace']}_{metadata['name']}" / f"{spec['name']}.log"
        self.previous_log = self.log.with_suffix(".previous.log")
        self._volumes = node.volumes / metadata["uid"]
        # A volume's name has no dot.
        self._folder = self._volumes / f"{spec['name']}.container"
        self._termination_log = self._folder / "termination-log"

        reason = "PodInitializing" if pod()["spec"].get("initContainers") else "ContainerCreating"
        self._state: Json = {"waiting": {"reason": reason}}
        self._last_state: Json = {}
        self._starts = 0
        self._current_run: ContainerRun | None = None
        self._task: asyncio.Task[None] | None = None
        self._stopping = False
        self.started = asyncio.Event()

    @property
    def running(self) -> bool:
        return "running" in self._state

    @property
    def succeeded(self) -> bool:
        return bool(self._state.get("terminated", {}).get("exitCode") == 0)

    def status(self) -> Json:
        """Return the container's entry in the pod's status."""
        run = self._current_run
        return {
            "name": self.spec["name"],
            "image": self.spec["image"],
            "imageID": self.spec["image"] if run else "",
            "state": self._state,
            "lastState": self._last_state,
            "restartCount": max(self._starts - 1, 0),
            "started": bool(self.running and run and run.started),
            "ready": bool(self.running and run and run.ready),
            **({"containerID": run.id} if run and run.id else {}),
        }

    def start(self, tasks: asyncio.TaskGroup) -> asyncio.Task[None]:
        self._task = tasks.create_task(self._run())
        return self._task

    async def stop(self, grace: float) -> None:
        """End the container for good. A second call may shorten the grace."""
        self._stopping = True
        if self._task is None:
            return
        if self.running and self._current_run:
            self._current_run.terminate(grace)
        else:
            self._task.cancel()
        await asyncio.wait([self._task])

    async def _run(self) -> None:
        delays = restart_delays()
        while True:
            run = await self._create()
            started_at = time.monotonic()
            code = await self._execute(run)
            if self._stopping or not status.should_restart(self._policy, code):
                return
            if time.monotonic() - started_at > STABLE_SECONDS:
                delays = restart_delays()
            if delay := next(delays):
                metadata = self._pod()["metadata"]
                duration = f"{delay // 60}m{delay % 60}s".removeprefix("0m")
                message = (
                    f"back-off {duration} restarting failed container={self.spec['name']} "
                    f"pod={metadata['name']}_{metadata['namespace']}({metadata['uid']})"
                )
                await self._wait("CrashLoopBackOff", message, delay)

    async def _create(self) -> ContainerRun:
        """Prepare the next run, for as long as it takes the image and the configuration to be there."""
        while (image := self._node.image(self.spec["image"])) is None:
            cannot = (
                f'cannot pull "{self.spec["image"]}": the sandbox\'s node runs only images whose repository '
                f"is named {' or '.join(self._node.images)}"
            )
            await self._wait("ErrImagePull", cannot, RETRY_SECONDS)
            backing_off = f'Back-off pulling image "{self.spec["image"]}": ErrImagePull: {cannot}'
            await self._wait("ImagePullBackOff", backing_off, 300)

        while True:
            pod = self._pod()
            try:
                shutil.rmtree(self._folder, ignore_errors=True)
                self._folder.mkdir()
                mounts = pod_spec.mount_paths(self.spec, self._volumes)
                mounts[self.spec["terminationMessagePath"]] = str(self._termination_log)
                translate = Translation(pod["status"]["podIP"], mounts)
                process = await pod_spec.resolve_process(self._node.api, pod, self.spec, image, translate)
            except (SourceError, OSError) as error:
                await self._wait("CreateContainerConfigError", str(error), RETRY_SECONDS)
            else:
                return ContainerRun(
                    self._node, pod, self.spec, process, translate, self._folder, self._on_probe_change
                )

    async def _execute(self, run: ContainerRun) -> int:
        self.log.parent.mkdir(parents=True, exist_ok=True)
        self._node.owned_logs.reserve(self.log)
        if self.log.exists():
            self._node.owned_logs.reserve(self.previous_log)
            self.log.replace(self.previous_log)
        started_at = status.now()
        try:
            async with run.start(self.log):
                self._mark_running(run, started_at)
                code = await run.wait()
            ending = {"reason": "Error" if code else "Completed", "message": self._termination_message(code)}
        except (OSError, ValueError) as error:
            if not self.running:
                self._mark_running(run, started_at)
            code = 128
            ending = {"reason": "StartError", "message": f"unable to start container process: {error}"}
        times = {"startedAt": started_at, "finishedAt": status.now()}
        self._set_state({"terminated": {"exitCode": code, "containerID": run.id, **ending, **times}})
        return code

    def _mark_running(self, run: ContainerRun, time: str) -> None:
        self._current_run = run
        self._starts += 1
        self._set_state({"running": {"startedAt": time}})

    async def _wait(self, reason: str, message: str, seconds: float) -> None:
        self._set_state({"waiting": {"reason": reason, "message": message}})
        await self._node.warn(self._pod(), "BackOff" if reason.endswith("BackOff") else "Failed", message)
        await asyncio.sleep(seconds)

    def _set_state(self, state: Json) -> None:
        if "terminated" in self._state:
            self._last_state = self._state
        self._state = state
        self._changed()

    def _on_probe_change(self) -> None:
        if self._current_run and self._current_run.started:
            self.started.set()
        self._changed()

    def _termination_message(self, code: int) -> str:
        message = processes.tail(self._termination_log, lines=4096, size=4096)
        if not message and code and self.spec["terminationMessagePolicy"] == "FallbackToLogsOnError":
            return processes.tail(self.log, lines=80, size=2048)
        return message
