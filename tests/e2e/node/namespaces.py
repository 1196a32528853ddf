"""Runs a command on a node that has its own network, mounts, processes and cgroups, and no route out."""

import os
import shutil
import subprocess
import sys

from modelpact.sandbox import host
from modelpact.sandbox.reaper import start_reaper
from tests.e2e.node import cgroups, images, programs

LOGS = images.PROJECT / "build/e2e"
# Once the first process of these is gone, the kernel ends the others and drops their mounts and network.
UNSHARE = ("unshare", "--net", "--mount", "--uts", "--ipc", "--pid", "--fork", "--kill-child", "--mount-proc")


def run(command):
    """Return the command's exit status. The reaper removes the node, however this process ends."""
    programs.require_host()
    programs.environment()
    with start_reaper() as guard:
        state = host.make_scratch_folder()
        guard.watch(state)
        archives = images.archives(state)

        folders = cgroups.subtree(state.name)
        for folder in folders:
            guard.watch(folder)
            cgroups.create(folder)

        shutil.rmtree(LOGS, ignore_errors=True)
        LOGS.mkdir(parents=True)
        programs.say(f"Starting the node. Its logs are in {LOGS}")
        init = [sys.executable, "-m", "tests.e2e.node.init", f"--state={state}", f"--logs={LOGS}"]
        init += [f"--cgroup={folder}" for folder in folders]
        init += [f"--archive={archive}" for archive in archives]
        # No proxy can be reached from inside.
        variables = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        node = subprocess.Popen(
            [*UNSHARE, *init, "--", *command], cwd=images.PROJECT, env=variables, start_new_session=True
        )
        guard.watch(node.pid)
        return node.wait()
