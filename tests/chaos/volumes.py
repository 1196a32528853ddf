"""A real file system that is small enough to fill: a tmpfs in a mount namespace, which needs no root."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest


class Volume:
    def __init__(self, root):
        self._root = root

    def stand_in_for(self, folder):
        (self._root / "models").mkdir()
        shutil.rmtree(folder)
        folder.symlink_to(self._root / "models")

    def fill(self, leaving=0):
        """`leaving` counts pages, of which a small file takes one."""
        room = os.statvfs(self._root)
        with (self._root / "filler").open("ab") as filler:
            filler.write(bytes((room.f_bavail - leaving) * room.f_bsize))


@contextmanager
def small_volume(folder):
    point = tempfile.mkdtemp(dir=folder)
    # The mount lasts as long as this process, which ends when its input does.
    script = 'mount -t tmpfs -o size=1m tmpfs "$0" && echo mounted && exec cat'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, point]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this machine allows no mount in a user namespace")
        yield Volume(Path(f"/proc/{holder.pid}/root{point}"))
