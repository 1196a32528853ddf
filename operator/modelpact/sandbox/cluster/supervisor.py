"""The process that owns all others of a sandbox, and runs its node.

Its arguments are FOLDER LOCK_FD KUBERNETES [--no-operator].

`lifecycle.up` starts it, holding the sandbox's lock, with a socket for standard input. On that it says READY,
or why it failed. It goes on only if `up` answers, so an `up` that was killed leaves nothing.
"""

import asyncio
import itertools
import logging
import os
import re
import signal
import socket
import ssl
import sys
import textwrap
from collections.abc import Awaitable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from modelpact.agentapi.packages import INDEX_VARIABLE, PLAIN_ADDRESS
from modelpact.kube.client import Api, ApiError
from modelpact.packages.index import users_access
from modelpact.sandbox import host, processes, triton
from modelpact.sandbox.cluster import controlplane
from modelpact.sandbox.cluster.directory import SandboxDirectory
from modelpact.sandbox.cluster.lifecycle import READY
from modelpact.sandbox.cluster.settings import Kubernetes, Settings
from modelpact.sandbox.host import SandboxError
from modelpact.sandbox.node import context, kubelet, services
from modelpact.sandbox.reaper import Reaper, start_reaper

logger = logging.getLogger(__name__)

# How often a program may exit before the sandbox is ready.
ATTEMPTS = 2
START_SECONDS = 120
Env = Mapping[str, str] | None


@dataclass(frozen=True)
class Daemons:
    """Runs programs in the sandbox's state folder, each with a log of its name, and restarts them."""

    directory: SandboxDirectory
    reaper: Reaper
    tasks: asyncio.TaskGroup

    def start(self, name: str, command: Sequence[str], env: Env = None, sockets: Sequence[str] = ()) -> None:
        """Keep a program running. `sockets` are files that a killed run leaves in the next one's way."""
        self.directory.log(name).write_bytes(b"")
        self.tasks.create_task(self._keep_running(name, command, env, sockets))

    async def wait_until_ready(self, name: str, readiness: Awaitable[None]) -> None:
        """Await `readiness`. If it takes too long, raise SandboxError with the end of that program's log."""
        try:
            await asyncio.wait_for(readiness, START_SECONDS)
        except TimeoutError:
            raise self._error(name, f"was not ready after {START_SECONDS} s") from None

    def _error(self, name: str, what: str) -> SandboxError:
        log = self.directory.log(name)
        ending = textwrap.indent(processes.tail(log, lines=8).rstrip(), "  ")
        return SandboxError(f"{name} {what}. The end of {log}:\n{ending}")

    async def _keep_running(
        self, name: str, command: Sequence[str], env: Env, sockets: Sequence[str]
    ) -> None:
        folder, log = self.directory.state, self.directory.log(name)
        for attempt in itertools.count(1):
            for socket_name in sockets:
                (folder / socket_name).unlink(missing_ok=True)
            try:
                async with processes.run_in_session(self.reaper, command, env or {}, folder, log) as process:
                    status = await process.wait()
            except OSError as error:
                raise SandboxError(f"cannot start {name}: {error}") from error
            if attempt >= ATTEMPTS and not self.directory.ready.exists():
                raise self._error(name, f"exited with status {status}")
            logger.warning("%s exited with status %d; starting it again", name, status)
            await asyncio.sleep(1)


async def _run_sandbox(
    directory: SandboxDirectory, reaper: Reaper, channel: socket.socket, settings: Settings
) -> None:
    """Start everything, report READY, and run until cancelled."""
    async with AsyncExitStack() as stack:
        programs, network = controlplane.programs(settings.kubernetes), services.reserve_range()
        plane = controlplane.ControlPlane(programs, directory.state, services=stack.enter_context(network))
        for path in (directory.kubeconfig, directory.own_kubeconfig):
            plane.authority.kubeconfig(path, plane.server, plane.admin.credentials)
        api = await stack.enter_async_context(plane.connect())
        tasks = await stack.enter_async_context(asyncio.TaskGroup())
        daemons = Daemons(directory, reaper, tasks)
        tasks.create_task(_require_acknowledgement(channel))
        await _start_cluster(plane, api, daemons)
        if settings.operator:
            await _start_operator(daemons)
        # Renamed into place, since another `up` may be waiting to read it.
        (written := directory.ready.with_suffix(".new")).write_text(settings.kubernetes)
        written.rename(directory.ready)
        channel.sendall(READY)


async def _start_cluster(plane: controlplane.ControlPlane, api: Api, daemons: Daemons) -> None:
    daemons.start("etcd", plane.etcd(), sockets=controlplane.ETCD_SOCKETS)
    daemons.start("kube-apiserver", plane.api_server())
    await daemons.wait_until_ready("kube-apiserver", controlplane.wait_until(api, "/readyz"))
    daemons.start("kube-scheduler", plane.scheduler())

    # The garbage collector looks for new kinds only every 30 s, so it must find ours at its start.
    await daemons.wait_until_ready("kube-apiserver", controlplane.install_crds(api))
    daemons.start("kube-controller-manager", plane.controller_manager())
    token = await controlplane.operator_token(api)
    plane.authority.kubeconfig(daemons.directory.operator_kubeconfig, plane.server, {"token": token})

    node = context.prepare_node(api, daemons.reaper, triton.installation(), daemons.directory)
    serving = plane.authority.tls(plane.authority.server("node"), ssl.Purpose.CLIENT_AUTH)
    daemons.tasks.create_task(kubelet.run(node, serving))
    daemons.tasks.create_task(services.Services(node).run())
    await daemons.wait_until_ready("node", controlplane.wait_until(api, kubelet.NODE))
    for name in ("serviceaccounts/default", "configmaps/kube-root-ca.crt"):
        path = f"/api/v1/namespaces/default/{name}"
        await daemons.wait_until_ready("kube-controller-manager", controlplane.wait_until(api, path))


def users_index(environ: Mapping[str, str]) -> dict[str, str]:
    """Have pods install from the user's own package index, unless its address holds a credential."""
    variables = users_access(environ).variables
    url = variables.get("UV_DEFAULT_INDEX") or variables.get("UV_INDEX_URL", "")
    return {INDEX_VARIABLE: url} if re.fullmatch(PLAIN_ADDRESS, url) else {}


async def _start_operator(daemons: Daemons) -> None:
    address = f"127.0.0.1:{host.free_ports('127.0.0.1', 1)[0]}"
    command = [sys.executable, "-m", "modelpact", "operator", "--health-address", address]
    variables = {"KUBECONFIG": str(daemons.directory.operator_kubeconfig), "PYTHONUNBUFFERED": "1"}
    daemons.start("operator", command, users_index(os.environ) | os.environ | variables)
    async with aiohttp.ClientSession() as session:
        health = Api(session, f"http://{address}")
        await daemons.wait_until_ready("operator", controlplane.wait_until(health, "/readyz"))


async def _require_acknowledgement(channel: socket.socket) -> None:
    """Raise SandboxError if `up` closes the channel without answering READY."""
    with suppress(ConnectionError):
        if await asyncio.get_running_loop().sock_recv(channel, len(READY)):
            return
    raise SandboxError("`sandbox up` ended before the sandbox was ready")


async def _supervise(
    directory: SandboxDirectory, reaper: Reaper, channel: socket.socket, settings: Settings
) -> None:
    task = asyncio.create_task(_run_sandbox(directory, reaper, channel, settings))
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    try:
        await task
    except* asyncio.CancelledError:
        _report_failure(channel, "the sandbox was stopped")
    except* ApiError as errors:
        _report_failure(channel, f"cannot set the cluster up: {errors.exceptions[0]}")
    except* SandboxError as errors:
        _report_failure(channel, str(errors.exceptions[0]))


def _report_failure(channel: socket.socket, reason: str) -> None:
    logging.info("%s", reason)
    with suppress(OSError):
        channel.sendall(reason.encode())


def _main() -> None:
    root, lock, version, *flags = sys.argv[1:]
    settings = Settings("--no-operator" not in flags, Kubernetes(version))
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")

    directory = SandboxDirectory(Path(root))
    channel = socket.socket(fileno=sys.stdin.fileno())
    channel.setblocking(False)
    with start_reaper(locks=[int(lock)]) as reaper:
        reaper.watch(directory.state)
        try:
            asyncio.run(_supervise(directory, reaper, channel, settings))
        finally:
            directory.remove_kubeconfigs()


if __name__ == "__main__":
    _main()
