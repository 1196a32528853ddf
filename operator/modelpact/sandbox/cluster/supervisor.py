"""The process that owns all others of a sandbox, and runs its node.

`lifecycle.up` starts it, holding the sandbox's lock, with a socket for standard input. On that it says READY,
or why it gave up. It goes on only if `up` answers, so an `up` that was killed leaves nothing.
"""

import argparse
import asyncio
import logging
import os
import signal
import socket
import ssl
import sys
from collections.abc import Awaitable
from contextlib import suppress
from pathlib import Path

import aiohttp

from modelpact.kube.client import Api, ApiError
from modelpact.sandbox import addresses, triton
from modelpact.sandbox.cluster import bootstrap, controlplane
from modelpact.sandbox.cluster.directory import Directory
from modelpact.sandbox.cluster.lifecycle import READY
from modelpact.sandbox.cluster.services import Services
from modelpact.sandbox.errors import SandboxError
from modelpact.sandbox.kube import connect
from modelpact.sandbox.node import kubelet, machine
from modelpact.sandbox.warden import Warden, warden

START_SECONDS = 120


class Supervisor:
    def __init__(self, directory: Directory, guard: Warden, channel: socket.socket) -> None:
        self._directory = directory
        self._guard = guard
        self._channel = channel

    async def run(self, operator: bool) -> None:
        plane = controlplane.ControlPlane(controlplane.programs(), self._directory.state)
        plane.authority.kubeconfig(self._directory.kubeconfig, plane.server, plane.admin.credentials)
        tls = plane.authority.tls(plane.admin, ssl.Purpose.SERVER_AUTH)
        async with connect(plane.server, tls) as api, asyncio.TaskGroup() as tasks:
            services = Services(self._directory, self._guard, tasks)
            tasks.create_task(self._heed_caller())
            await self._start_cluster(plane, api, services, tasks)
            if operator:
                await self._start_operator(services)
            self._directory.ready.touch()
            self._channel.sendall(READY)

    async def _start_cluster(
        self, plane: controlplane.ControlPlane, api: Api, services: Services, tasks: asyncio.TaskGroup
    ) -> None:
        services.start("etcd", plane.etcd(), sockets=controlplane.ETCD_SOCKETS)
        services.start("kube-apiserver", plane.api_server())
        await _ready(services, "kube-apiserver", bootstrap.until(api, "/readyz"))
        services.start("kube-scheduler", plane.scheduler())

        # The garbage collector looks for new kinds only every 30 s, so it must find ours at its start.
        await _ready(services, "kube-apiserver", bootstrap.install_crds(api))
        services.start("kube-controller-manager", plane.controller_manager())
        token = await bootstrap.operator_token(api)
        plane.authority.kubeconfig(self._directory.operator_kubeconfig, plane.server, {"token": token})

        node = machine.prepare(api, self._guard, triton.installation(), self._directory)
        serving = plane.authority.tls(plane.authority.server("node"), ssl.Purpose.CLIENT_AUTH)
        tasks.create_task(kubelet.run(node, serving))
        for name, path in (
            ("node", kubelet.NODE),
            ("kube-controller-manager", "/api/v1/namespaces/default/serviceaccounts/default"),
            ("kube-controller-manager", "/api/v1/namespaces/default/configmaps/kube-root-ca.crt"),
        ):
            await _ready(services, name, bootstrap.until(api, path))

    async def _start_operator(self, services: Services) -> None:
        address = f"127.0.0.1:{addresses.free_ports('127.0.0.1', 1)[0]}"
        services.start(
            "operator",
            [sys.executable, "-m", "modelpact", "operator", "--health-address", address],
            os.environ | {"KUBECONFIG": str(self._directory.operator_kubeconfig), "PYTHONUNBUFFERED": "1"},
        )
        await _ready(services, "operator", _healthy(f"http://{address}/readyz"))

    async def _heed_caller(self) -> None:
        with suppress(ConnectionError):
            if await asyncio.get_running_loop().sock_recv(self._channel, len(READY)):
                return
        raise SandboxError("`sandbox up` ended before the sandbox was ready")


async def _ready(services: Services, name: str, readiness: Awaitable[None]) -> None:
    try:
        await asyncio.wait_for(readiness, START_SECONDS)
    except TimeoutError:
        raise services.failure(name, f"was not ready after {START_SECONDS} s") from None


async def _healthy(url: str) -> None:
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        while True:
            with suppress(aiohttp.ClientError):
                async with session.get(url):
                    return
            await asyncio.sleep(0.1)


async def _supervise(directory: Directory, guard: Warden, channel: socket.socket, operator: bool) -> None:
    task = asyncio.create_task(Supervisor(directory, guard, channel).run(operator))
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    try:
        await task
    except* asyncio.CancelledError:
        _give_up(channel, "the sandbox was stopped")
    except* ApiError as errors:
        _give_up(channel, f"cannot set the cluster up: {errors.exceptions[0]}")
    except* SandboxError as errors:
        _give_up(channel, str(errors.exceptions[0]))


def _give_up(channel: socket.socket, reason: str) -> None:
    logging.info("%s", reason)
    with suppress(OSError):
        channel.sendall(reason.encode())


def _main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("root", type=Path)
    parser.add_argument("--lock", type=int, required=True)
    parser.add_argument("--no-operator", action="store_true")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")

    directory = Directory(arguments.root)
    channel = socket.socket(fileno=sys.stdin.fileno())
    channel.setblocking(False)
    with warden(locks=[arguments.lock]) as guard:
        guard.watch(directory.state)
        try:
            asyncio.run(_supervise(directory, guard, channel, not arguments.no_operator))
        finally:
            directory.remove_kubeconfigs()


if __name__ == "__main__":
    _main()
