"""The process that owns all others of a sandbox, and runs its node.

Its arguments are FOLDER LOCK_FD [--no-operator].

`lifecycle.up` starts it, holding the sandbox's lock, with a socket for standard input. On that it says READY,
or why it failed. It goes on only if `up` answers, so an `up` that was killed leaves nothing.
"""

import asyncio
import logging
import os
import signal
import socket
import ssl
import sys
from contextlib import suppress
from pathlib import Path

import aiohttp

from modelpact.kube.client import Api, ApiError
from modelpact.sandbox import addresses, triton
from modelpact.sandbox.cluster import bootstrap, controlplane
from modelpact.sandbox.cluster.daemons import Daemons
from modelpact.sandbox.cluster.directory import SandboxDirectory
from modelpact.sandbox.cluster.lifecycle import READY
from modelpact.sandbox.errors import SandboxError
from modelpact.sandbox.node import context, kubelet
from modelpact.sandbox.reaper import Reaper, start_reaper


async def _run_sandbox(
    directory: SandboxDirectory, reaper: Reaper, channel: socket.socket, operator: bool
) -> None:
    """Start everything, report READY, and run until cancelled."""
    plane = controlplane.ControlPlane(controlplane.programs(), directory.state)
    plane.authority.kubeconfig(directory.kubeconfig, plane.server, plane.admin.credentials)
    async with plane.connect() as api, asyncio.TaskGroup() as tasks:
        daemons = Daemons(directory, reaper, tasks)
        tasks.create_task(_require_acknowledgement(channel))
        await _start_cluster(plane, api, daemons)
        if operator:
            await _start_operator(daemons)
        directory.ready.touch()
        channel.sendall(READY)


async def _start_cluster(plane: controlplane.ControlPlane, api: Api, daemons: Daemons) -> None:
    daemons.start("etcd", plane.etcd(), sockets=controlplane.ETCD_SOCKETS)
    daemons.start("kube-apiserver", plane.api_server())
    await daemons.wait_until_ready("kube-apiserver", bootstrap.wait_until(api, "/readyz"))
    daemons.start("kube-scheduler", plane.scheduler())

    # The garbage collector looks for new kinds only every 30 s, so it must find ours at its start.
    await daemons.wait_until_ready("kube-apiserver", bootstrap.install_crds(api))
    daemons.start("kube-controller-manager", plane.controller_manager())
    token = await bootstrap.operator_token(api)
    plane.authority.kubeconfig(daemons.directory.operator_kubeconfig, plane.server, {"token": token})

    node = context.prepare_node(api, daemons.reaper, triton.installation(), daemons.directory)
    serving = plane.authority.tls(plane.authority.server("node"), ssl.Purpose.CLIENT_AUTH)
    daemons.tasks.create_task(kubelet.run(node, serving))
    await daemons.wait_until_ready("node", bootstrap.wait_until(api, kubelet.NODE))
    for name in ("serviceaccounts/default", "configmaps/kube-root-ca.crt"):
        path = f"/api/v1/namespaces/default/{name}"
        await daemons.wait_until_ready("kube-controller-manager", bootstrap.wait_until(api, path))


async def _start_operator(daemons: Daemons) -> None:
    address = f"127.0.0.1:{addresses.free_ports('127.0.0.1', 1)[0]}"
    command = [sys.executable, "-m", "modelpact", "operator", "--health-address", address]
    variables = {"KUBECONFIG": str(daemons.directory.operator_kubeconfig), "PYTHONUNBUFFERED": "1"}
    daemons.start("operator", command, os.environ | variables)
    await daemons.wait_until_ready("operator", _wait_until_healthy(f"http://{address}/readyz"))


async def _require_acknowledgement(channel: socket.socket) -> None:
    """Raise SandboxError if `up` closes the channel without answering READY."""
    with suppress(ConnectionError):
        if await asyncio.get_running_loop().sock_recv(channel, len(READY)):
            return
    raise SandboxError("`sandbox up` ended before the sandbox was ready")


async def _wait_until_healthy(url: str) -> None:
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        while True:
            with suppress(aiohttp.ClientError):
                async with session.get(url):
                    return
            await asyncio.sleep(0.1)


async def _supervise(
    directory: SandboxDirectory, reaper: Reaper, channel: socket.socket, operator: bool
) -> None:
    task = asyncio.create_task(_run_sandbox(directory, reaper, channel, operator))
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
    root, lock, *flags = sys.argv[1:]
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")

    directory = SandboxDirectory(Path(root))
    channel = socket.socket(fileno=sys.stdin.fileno())
    channel.setblocking(False)
    with start_reaper(locks=[int(lock)]) as reaper:
        reaper.watch(directory.state)
        try:
            asyncio.run(_supervise(directory, reaper, channel, "--no-operator" not in flags))
        finally:
            directory.remove_kubeconfigs()


if __name__ == "__main__":
    _main()
