"""A Python package index on loopback, with tiny wheels that it builds or with real ones that are pinned."""

import base64
import hashlib
import io
import os
import subprocess
import sys
import zipfile
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from packaging.utils import canonicalize_name

from modelpact.sandbox import layout, packages
from modelpact.sandbox.environment import installer_variables
from tests.servers import web


def wheel(name, version, requires=(), *, tag="py3-none-any", files=None):
    """The file name and the bytes of a wheel. Its one module has `VERSION`, unless `files` are given."""
    module = name.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    contents = {
        **(files or {f"{module}/__init__.py": f"VERSION = {version!r}\n"}),
        f"{info}/METADATA": "\n".join([*fields, *(f"Requires-Dist: {text}" for text in requires)]) + "\n",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    contents[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*contents, f"{info}/RECORD"])
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for path, text in contents.items():
            archive.writestr(zipfile.ZipInfo(path), text)
    return f"{module}-{version}-{tag}.whl", data.getvalue()


@dataclass
class Index:
    """Its fields may change while it is served."""

    # By file name, bytes or a path.
    files: dict = field(default_factory=dict)
    # A user and a password that it asks for.
    credentials: tuple | None = None
    # Takes a request, and may return a reply in place of the index's own.
    intercept: object = lambda request: None
    url: str = ""
    requests: list = field(default_factory=list)

    def add(self, name, version, requires=(), **options):
        """Publish a tiny wheel, and return its SHA-256."""
        file, self.files[file] = wheel(name, version, requires, **options)
        return self._hash(file)

    @property
    def variables(self):
        """What makes `modelpact verify` install from here alone."""
        return {"UV_DEFAULT_INDEX": self.url}

    def handle(self, request):
        if reply := self.intercept(request):
            return reply
        if self.credentials:
            expected = base64.b64encode(":".join(self.credentials).encode()).decode()
            if request.headers.get("Authorization") != f"Basic {expected}":
                return web.Reply(401, headers={"WWW-Authenticate": "Basic"})
        kind, _, name = request.path.strip("/").partition("/")
        if kind == "files" and name in self.files:
            reply = web.content(request, self._bytes(name))
            reply.headers["Accept-Ranges"] = "bytes"
            return reply
        files = [file for file in self.files if canonicalize_name(file.partition("-")[0]) == name]
        if kind != "simple" or not files:
            return web.Reply(404)
        links = "".join(f'<a href="/files/{file}#sha256={self._hash(file)}">{file}</a>' for file in files)
        return web.Reply(200, links.encode(), {"Content-Type": "text/html", "Cache-Control": "no-store"})

    def _bytes(self, file):
        return data.read_bytes() if isinstance(data := self.files[file], Path) else data

    def _hash(self, file):
        return hashlib.sha256(self._bytes(file)).hexdigest()


@contextmanager
def package_index(tls=None, host="127.0.0.1"):
    """Serve an `Index` that is empty at first."""
    index = Index()
    with web.web_server(index.handle, tls, host) as server:
        index.url, index.requests = f"{server.url}/simple", server.requests
        yield index


def pinned_wheels(*pins):
    """A folder of these wheels for the local Triton's Python, downloaded once. List every dependency too."""

    def download(folder, _lock):
        options = ["--quiet", "--no-deps", "--only-binary=:all:", f"--python-version={layout.PYTHON}"]
        command = [sys.executable, "-m", "pip", "download", *options, f"--dest={folder}", *pins]
        subprocess.run(command, check=True, env=installer_variables(os.environ))

    return packages.build_once(packages.cache_path("wheels", sorted(pins)), download)


@contextmanager
def pinned_index(*pins):
    """Serve an `Index` of real wheels, so that a test gets the same releases whichever are newest."""
    with package_index() as index:
        index.files |= {path.name: path for path in pinned_wheels(*pins).glob("*.whl")}
        yield index
