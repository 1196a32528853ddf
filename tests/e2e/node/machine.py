"""Makes fresh namespaces look like a machine of the kubelet's own."""

import ctypes
import os
import socket
from ipaddress import ip_network
from pathlib import Path

from modelpact.sandbox.cluster.controlplane import SERVICES
from tests.e2e.node import cgroups
from tests.e2e.node.programs import environment, run

NAME = "e2e"
BRIDGE = "cni0"
PODS = ip_network("10.244.0.0/24")
ADDRESS = str(PODS[1])

CLONE_NEWCGROUP = 0x02000000

# The kubelet writes these host-wide settings unless they read as it wants, so it is shown copies that do.
KUBELET_SYSCTLS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
}


def prepare(state, logs, subtree):
    socket.sethostname(NAME)
    _enter_cgroups(subtree)
    _mount_folders(state, logs)
    _make_network()


def _enter_cgroups(subtree):
    unified = cgroups.unified()
    cgroups.join(subtree)
    # os.unshare needs Python 3.12.
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWCGROUP):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    run("mount", "-t", "sysfs", "sysfs", "/sys")
    cgroups.mount(unified)


def _mount_folders(state, logs):
    for target in ("/run", "/dev/shm"):
        run("mount", "-t", "tmpfs", "tmpfs", target)
    (state / "lib").mkdir()
    run("mount", "--bind", state / "lib", "/var/lib")
    run("mount", "--bind", logs, "/var/log")
    for name, value in KUBELET_SYSCTLS.items():
        copy = state / Path(name).name
        copy.write_text(f"{value}\n")
        run("mount", "--bind", copy, f"/proc/sys/{name}")
    # Volumes need shared mounts. These are new peer groups, which do not reach the host.
    run("mount", "--make-rshared", "/")


def _make_network():
    for command in (
        "link set lo up",
        # Without an address of its own, a bridge changes it as pods come and go.
        f"link add {BRIDGE} address 02:00:00:00:00:01 type bridge",
        f"address add {ADDRESS}/{PODS.prefixlen} dev {BRIDGE}",
        f"link set {BRIDGE} up",
        f"route add {SERVICES} dev {BRIDGE}",
    ):
        run("ip", *command.split(), env=environment())
    # Both belong to the network namespace.
    for name in ("ipv4/ip_forward", "bridge/bridge-nf-call-iptables"):
        Path("/proc/sys/net", name).write_text("1")
