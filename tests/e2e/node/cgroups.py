"""A subtree of the host's cgroups, which the node takes for the whole tree."""

import os
from pathlib import Path

from modelpact.sandbox.host import SandboxError
from tests.e2e.node.programs import ELSEWHERE, run

ROOT = Path("/sys/fs/cgroup")
NEEDED = {"cpu", "cpuset", "memory", "pids"}


def unified():
    return (ROOT / "cgroup.controllers").exists()


def subtree(name):
    """Where the node's cgroups belong, one in each hierarchy."""
    if unified():
        [(_, own)] = _memberships()
        return [_delegating(ROOT / own) / name]
    # Below our own, so that whatever limits us limits the node.
    folders = [ROOT / _mount_point(controllers) / own for controllers, own in _memberships()]
    return [folder / name for folder in folders if folder.is_dir()]


def create(folder):
    folder.mkdir()
    if not unified() and (folder / "cpuset.cpus").exists():
        # A new v1 cpuset is empty, and takes no process.
        for name in ("cpuset.cpus", "cpuset.mems"):
            (folder / name).write_text((folder.parent / name).read_text())


def join(folders):
    for folder in folders:
        (folder / "cgroup.procs").write_text(str(os.getpid()))


def mount(is_unified):
    """Inside the node's cgroup namespace, mount the subtree where the kubelet looks for the tree."""
    if is_unified:
        run("mount", "-t", "cgroup2", "cgroup2", ROOT)
        # A v2 cgroup has either processes or children with controllers.
        (ROOT / "init").mkdir()
        join([ROOT / "init"])
        controllers = (ROOT / "cgroup.controllers").read_text().split()
        (ROOT / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in controllers))
        return
    run("mount", "-t", "tmpfs", "tmpfs", ROOT)
    for controllers, _ in _memberships():
        folder = ROOT / _mount_point(controllers)
        folder.mkdir()
        kind = ["cgroup", "-o", controllers.replace("name=", "none,name=")] if controllers else ["cgroup2"]
        run("mount", "-t", *kind, "cgroup", folder)


def _memberships():
    lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    found = [(controllers, path.lstrip("/")) for _, controllers, path in lines]
    return [hierarchy for hierarchy in found if not hierarchy[0]] if unified() else found


def _mount_point(controllers):
    return controllers.removeprefix("name=") or "unified"


def _delegating(own):
    for folder in (own, *own.parents):
        control = folder / "cgroup.subtree_control"
        if control.exists() and set(control.read_text().split()) >= NEEDED:
            return folder
    raise SandboxError(f"no cgroup above {own} delegates {', '.join(sorted(NEEDED))}. {ELSEWHERE}")
