"""Microsoft's Blob Storage emulator, from npm, on Node.js from conda-forge."""

import base64
import hmac
import http.client
import os
import secrets
import subprocess
from contextlib import contextmanager
from urllib.parse import quote, urlencode

from modelpact.sandbox import packages
from tests.servers.processes import free_port, listens, running

PACKAGE = "azurite@3.37.0"
ACCOUNT = "models"


class Azurite:
    def __init__(self, port):
        self.port = port
        self.endpoint = f"http://127.0.0.1:{port}/{ACCOUNT}"
        self.key = base64.b64encode(secrets.token_bytes(64)).decode()
        self.environ = {
            "AZURE_STORAGE_ACCOUNT_NAME": ACCOUNT,
            "AZURE_STORAGE_ACCOUNT_KEY": self.key,
            "AZURE_STORAGE_ENDPOINT": self.endpoint,
        }

    def sas(self, permissions="rl"):
        """An account's shared access signature."""
        fields = {
            "sp": permissions,
            "ss": "b",
            "srt": "sco",
            "se": "2999-01-01T00:00:00Z",
            "sv": "2019-12-12",
        }
        text = "{account}\n{sp}\n{ss}\n{srt}\n\n{se}\n\n\n{sv}\n".format(account=ACCOUNT, **fields)
        signature = hmac.digest(base64.b64decode(self.key), text.encode(), "sha256")
        return urlencode(fields | {"sig": base64.b64encode(signature)})

    def create(self, container, *, public=False):
        self._put(
            f"{container}?restype=container&", b"", {"x-ms-blob-public-access": "container"} if public else {}
        )

    def put(self, container_and_key, data, encoding=None):
        """Store a blob, making its container if need be."""
        self.create(container_and_key.partition("/")[0])
        encoded = {"x-ms-blob-content-encoding": encoding} if encoding else {}
        self._put(f"{quote(container_and_key)}?", data, {"x-ms-blob-type": "BlockBlob", **encoded})

    def _put(self, target, data, headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request("PUT", f"/{ACCOUNT}/{target}{self.sas('rwlc')}", data, headers)
            response = connection.getresponse()
            if response.status not in (201, 409):
                raise RuntimeError(f"PUT {target}: {response.status} {response.read().decode()}")
        finally:
            connection.close()


@contextmanager
def azurite_server(folder):
    programs = packages.environment("node", ["nodejs=22"]) / "bin"

    def install(prefix, lock):
        options = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error"]
        environ = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
        command = [programs / "npm", "install", "--prefix", prefix, *options, PACKAGE]
        subprocess.run(command, env=environ, pass_fds=[lock], check=True)

    main = (
        packages.build_once(packages.cache_path("azurite", PACKAGE), install)
        / "node_modules/azurite/dist/src/blob/main.js"
    )
    server = Azurite(free_port())
    options = ["--disableTelemetry", "--inMemoryPersistence", "--skipApiVersionCheck", "--silent"]
    command = [programs / "node", main, "--blobHost", "127.0.0.1", "--blobPort", str(server.port), *options]
    with running(
        command, folder, {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{server.key}"}, lambda: listens(server.port)
    ):
        yield server
