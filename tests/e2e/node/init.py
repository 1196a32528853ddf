"""The first process of the node: starts Kubernetes, runs one command with $KUBECONFIG set, and exits."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

from modelpact.sandbox import processes
from modelpact.sandbox.cluster import controlplane
from modelpact.sandbox.host import SandboxError
from tests.e2e.node import daemons, machine, programs

START_SECONDS = 180


class Node:
    def __init__(self, state, logs):
        self._state = state
        self._logs = logs
        self._daemons = {}
        self.kubeconfig = state / "kubeconfig"
        self._variables = programs.environment() | {"KUBECONFIG": str(self.kubeconfig), "HOME": str(state)}

    def boot(self, archives):
        plane = controlplane.ControlPlane(controlplane.programs(), self._state, machine.ADDRESS)
        plane.authority.kubeconfig(self.kubeconfig, plane.server, plane.admin.credentials)
        self._start(daemons.containerd(self._state), plane.etcd(), plane.api_server())

        self._await("containerd", "ctr version")
        for archive in archives:
            programs.run("ctr", "--namespace=k8s.io", "images", "import", archive, env=self._variables)

        self._await("kube-apiserver", "kubectl get --raw=/readyz")
        self._start(
            plane.controller_manager(),
            plane.scheduler(),
            daemons.kubelet(self._state, plane.authority, self.kubeconfig),
            daemons.kube_proxy(self.kubeconfig),
            daemons.coredns(self._state, self.kubeconfig),
        )
        self._await("kubelet", f"kubectl wait --for=condition=Ready --timeout=5s node/{machine.NAME}")
        self._await("kube-controller-manager", "kubectl get serviceaccount default")
        self._await("kube-proxy", "iptables --table=nat --list-rules KUBE-SERVICES")

    def _start(self, *commands):
        for command in commands:
            name = Path(command[0]).name
            with self._log(name).open("wb") as log:
                self._daemons[name] = subprocess.Popen(
                    command,
                    cwd=self._state,
                    env=self._variables,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                )

    def _await(self, name, check):
        deadline = time.monotonic() + START_SECONDS
        while subprocess.run(check.split(), env=self._variables, capture_output=True).returncode:
            for other, daemon in self._daemons.items():
                if daemon.poll() is not None:
                    raise self._failure(other, f"exited with status {daemon.returncode}")
            if time.monotonic() > deadline:
                raise self._failure(name, f"was not ready after {START_SECONDS} s")
            time.sleep(0.3)

    def _failure(self, name, what):
        log = self._log(name)
        return SandboxError(f"{name} {what}. The end of {log}:\n{processes.tail(log, lines=8)}")

    def _log(self, name):
        return self._logs / f"{name}.log"


def supervise(command):
    """Return the command's exit status, meanwhile reaping the orphans that come to a first process."""
    child = subprocess.Popen(command)
    while (ended := os.wait())[0] != child.pid:
        pass
    return os.waitstatus_to_exitcode(ended[1])


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--state", type=Path, required=True)
    parser.add_argument("--logs", type=Path, required=True)
    parser.add_argument("--cgroup", type=Path, action="append")
    parser.add_argument("--archive", type=Path, action="append")
    parser.add_argument("command", nargs="+")
    arguments = parser.parse_args()
    if os.getpid() != 1:
        return "this would change the host's network and mounts. Run `python -m tests.e2e.node` instead."

    machine.prepare(arguments.state, arguments.logs, arguments.cgroup)
    node = Node(arguments.state, arguments.logs)
    node.boot(arguments.archive)
    os.environ.update(KUBECONFIG=str(node.kubeconfig), PATH=f"{controlplane.programs()}:{os.environ['PATH']}")
    return supervise(arguments.command)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (SandboxError, OSError) as error:
        sys.exit(f"cannot start the node: {error}")
