"""A real server as a child process, on loopback, for the length of a block."""

import socket
import subprocess
import time
from contextlib import contextmanager

from modelpact.sandbox.reaper import start_reaper


def free_port(host="127.0.0.1"):
    with socket.create_server((host, 0)) as server:
        return server.getsockname()[1]


def listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(command, folder, environ, ready):
    """Run `command` in `folder` until `ready()`, and end it afterwards even if the tests are killed."""
    folder.mkdir(parents=True, exist_ok=True)
    log = folder / "server.log"
    with start_reaper() as guard, log.open("wb") as output:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env={"HOME": str(folder), **environ},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        guard.watch(process.pid)
        try:
            deadline = time.monotonic() + 120
            while not ready():
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()[-2000:]}")
                time.sleep(0.05)
            yield process
        finally:
            process.kill()
            process.wait()
