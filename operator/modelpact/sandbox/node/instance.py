"""One run of a container: its process, the probes on it, and its termination."""

import asyncio
import secrets
import signal
from asyncio.subprocess import Process
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from modelpact.api.schema import Json
from modelpact.sandbox import layout, processes
from modelpact.sandbox.node.launch import Launch
from modelpact.sandbox.node.machine import Machine
from modelpact.sandbox.node.probes import Target
from modelpact.sandbox.node.translation import Translation
from modelpact.sandbox.warden import remove

# The kubelet leaves this long between SIGTERM and SIGKILL, however little of the grace period is left.
MINIMUM_GRACE_SECONDS = 2


class Instance:
    def __init__(
        self,
        machine: Machine,
        pod: Json,
        spec: Json,
        launch: Launch,
        translate: Translation,
        folder: Path,
        changed: Callable[[], None],
    ) -> None:
        self.id = ""
        self.started = False
        self.ready = False
        self._machine = machine
        self._pod = pod
        self._spec = spec
        self._command = launch.command
        self._translate = translate
        self._changed = changed
        self._shm = f"modelpact-{secrets.token_hex(6)}-"
        self._environment = {"HOME": str(folder), layout.SHM_PREFIX: self._shm} | launch.environment
        self._folder = Path(translate(spec["workingDir"])) if "workingDir" in spec else folder
        self._target = Target(translate.address, spec.get("ports", []), self._execute, _clock())
        self._tasks: list[asyncio.Task[None]] = []
        self._terminating = False

    @asynccontextmanager
    async def start(self, log: Path) -> AsyncIterator[None]:
        """Run the process. Leaving the block ends all that it started, as a container's end does."""
        guard, shared_memory = self._machine.guard, Path("/dev/shm", f"{self._shm}*")
        guard.watch(shared_memory)
        try:
            async with processes.session(
                guard, self._command, self._environment, self._folder, log
            ) as process:
                self._process: Process = process
                self.id = f"process://{process.pid}"
                self._spawn(self._probe())
                yield
        finally:
            for task in self._tasks:
                task.cancel()
            remove(shared_memory)
            guard.forget(shared_memory)

    async def wait(self) -> int:
        """The exit code, as a shell would give it."""
        code = await self._process.wait()
        return 128 - code if code < 0 else code

    def terminate(self, grace: float) -> None:
        self._spawn(self._terminate(grace, hook=not self._terminating))
        self._terminating = True

    async def _terminate(self, grace: float, hook: bool) -> None:
        deadline = _clock() + grace
        if hook and grace and (pre_stop := self._spec.get("lifecycle", {}).get("preStop")):
            with suppress(TimeoutError):
                await asyncio.wait_for(self._target.act(pre_stop), grace)
        with suppress(ProcessLookupError, FileNotFoundError):
            if _handles(self._process.pid, signal.SIGTERM):
                self._process.terminate()
            await asyncio.sleep(max(deadline - _clock(), MINIMUM_GRACE_SECONDS))
            self._process.kill()

    async def _probe(self) -> None:
        post_start = self._spec.get("lifecycle", {}).get("postStart")
        if post_start and (failure := await self._target.act(post_start)):
            return await self._condemn("FailedPostStartHook", failure, {})
        if probe := self._spec.get("startupProbe"):
            failure = await anext(self._target.verdicts(probe))
            if failure:
                return await self._condemn("Unhealthy", f"Startup probe failed: {failure}", probe)
        self.started, self.ready = True, "readinessProbe" not in self._spec
        self._changed()
        if not self.ready:
            self._spawn(self._probe_readiness(self._spec["readinessProbe"]))
        if probe := self._spec.get("livenessProbe"):
            async for failure in self._target.verdicts(probe):
                if failure:
                    return await self._condemn("Unhealthy", f"Liveness probe failed: {failure}", probe)
        return None

    async def _probe_readiness(self, probe: Json) -> None:
        async for failure in self._target.verdicts(probe):
            if self.ready != (failure is None):
                self.ready = failure is None
                self._changed()

    async def _condemn(self, reason: str, message: str, probe: Json) -> None:
        if not self._terminating:
            field = "terminationGracePeriodSeconds"
            await self._machine.warn(self._pod, reason, message)
            self.terminate(probe.get(field, self._pod["spec"][field]))

    async def _execute(self, command: Sequence[str]) -> int:
        words = [self._translate(word) for word in command]
        guard, nowhere = self._machine.guard, Path("/dev/null")
        async with processes.session(guard, words, self._environment, self._folder, nowhere) as process:
            return await process.wait()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.append(asyncio.create_task(work))


def _handles(pid: int, number: int) -> bool:
    """A container's first process is pid 1, which the kernel gives only the signals it catches or blocks."""
    masks = [
        line.split()[1]
        for line in Path(f"/proc/{pid}/status").read_bytes().splitlines()
        if line.startswith((b"SigCgt", b"SigBlk"))
    ]
    return any(int(mask, 16) >> (number - 1) & 1 for mask in masks)


def _clock() -> float:
    return asyncio.get_running_loop().time()
