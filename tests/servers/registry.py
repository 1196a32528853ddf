"""An OCI registry (go-containerregistry's), and the real clients that push to it, from conda-forge."""

import subprocess
from contextlib import contextmanager

from modelpact.sandbox.packages import environment
from tests.servers.processes import free_port, listens, running


class Registry:
    def __init__(self, programs, home, port):
        self._programs, self._home = programs, home
        self.port = port
        self.host = f"127.0.0.1:{port}"
        self.environ = {"OCI_PLAIN_HTTP": "true"}

    def oras(self, folder, reference, *paths):
        """Push files and folders, by their paths from `folder`."""
        self._run("oras", "push", "--plain-http", f"{self.host}/{reference}", *paths, cwd=folder)

    def image(self, reference, *layers):
        """Push an image made of these tar files."""
        files = [word for layer in layers for word in ("--new_layer", layer)]
        self.crane("append", "--oci-empty-base", "--new_tag", f"{self.host}/{reference}", *files)

    def crane(self, *arguments):
        return self._run("crane", "--insecure", *arguments)

    def _run(self, program, *arguments, cwd=None):
        command = [self._programs / program, *arguments]
        done = subprocess.run(command, cwd=cwd, env={"HOME": str(self._home)}, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{program} failed: {done.stderr}")
        return done.stdout.strip()


@contextmanager
def registry_server(folder):
    programs = environment("registry", ["crane", "oras"]) / "bin"
    server = Registry(programs, folder, free_port())
    command = [programs / "crane", "registry", "serve", "--address", server.host]
    with running(command, folder, {}, lambda: listens(server.port)):
        yield server
