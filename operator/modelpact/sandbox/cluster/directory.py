"""A sandbox's folder. It may hold the user's files too, so everything of ours is named here."""

import re
import shutil
import ssl
from base64 import b64decode
from dataclasses import dataclass
from pathlib import Path

import yaml

from modelpact.sandbox.errors import SandboxError
from modelpact.sandbox.ledger import Ledger, is_present

# The name of a sandbox's certificate authority, by which its kubeconfigs are known.
AUTHORITY = "modelpact-sandbox"
# Those that have a log in every sandbox.
_PROGRAMS = ("node", "etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager")


@dataclass(frozen=True)
class Directory:
    root: Path

    @property
    def kubeconfig(self) -> Path:
        return self.root / "kubeconfig"

    @property
    def operator_kubeconfig(self) -> Path:
        return self.root / "operator.kubeconfig"

    @property
    def kubectl(self) -> Path:
        return self.root / "bin/kubectl"

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    @property
    def pods(self) -> Path:
        return self.root / "pods"

    @property
    def lock(self) -> Path:
        """Locked while any process of the sandbox lives. It holds the pid to signal."""
        return self.root / ".modelpact/lock"

    @property
    def state(self) -> Path:
        """Keys, etcd's data and the pods' volumes, which all end with the sandbox."""
        return self.root / ".modelpact/state"

    @property
    def ready(self) -> Path:
        return self.state / "ready"

    def log(self, name: str) -> Path:
        return self.logs / f"{name}.log"

    @property
    def ledger(self) -> Ledger:
        return Ledger(self.root, self.root / ".modelpact/logs.jsonl")

    def claim(self) -> None:
        """Make the names above ours, unless something else has one."""
        if self.lock.exists():
            return
        for path in (*self._kubeconfigs, self.kubectl, self.logs, self.pods, self.state):
            if is_present(path):
                raise _taken(path)
        self.lock.parent.mkdir(mode=0o700, parents=True, exist_ok=True)

    def reset(self, operator: bool) -> None:
        """Remove what an earlier sandbox made, and nothing else. Raises if another file is in the way."""
        logs = [self.log(name) for name in (*_PROGRAMS, *["operator"] * operator)]
        if not self.ledger.file.exists():
            # Earlier releases kept no list. Their pods' logs cannot be told from a user's files, and stay.
            self.ledger.add(filter(_reads_like_a_log, map(self.log, (*_PROGRAMS, "operator"))))
        for paths, is_ours in (
            (self._kubeconfigs, _is_sandbox_kubeconfig),
            ([self.kubectl], _is_sandbox_kubectl),
            (logs, self.ledger.owns),
        ):
            for path in paths:
                if is_present(path) and not is_ours(path):
                    raise _taken(path)
        self.remove_kubeconfigs()
        self.kubectl.unlink(missing_ok=True)
        self.ledger.clear()
        self.ledger.add(logs)
        shutil.rmtree(self.state, ignore_errors=True)
        for folder in (self.state, self.pods, self.logs, self.kubectl.parent):
            folder.mkdir(exist_ok=True)

    def remove_kubeconfigs(self) -> None:
        """Keep one that the user has replaced, or added another cluster or user to."""
        for path in filter(_is_sandbox_kubeconfig, self._kubeconfigs):
            path.unlink(missing_ok=True)

    @property
    def _kubeconfigs(self) -> list[Path]:
        return [self.kubeconfig, self.operator_kubeconfig]


def _is_sandbox_kubeconfig(path: Path) -> bool:
    try:
        config = yaml.safe_load(path.read_bytes())
        [cluster], [user] = config["clusters"], config["users"]
        authority = ssl.PEM_cert_to_DER_cert(
            b64decode(cluster["cluster"]["certificate-authority-data"]).decode()
        )
        return not path.is_symlink() and user["name"] == "sandbox" and AUTHORITY.encode() in authority
    except (OSError, ValueError, LookupError, TypeError, yaml.YAMLError):
        return False


def _is_sandbox_kubectl(path: Path) -> bool:
    return path.is_symlink() and path.readlink().match("environments/kubernetes-*/bin/kubectl")


def _reads_like_a_log(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(4096)
    return not start or re.search(rb"\d\d:\d\d:\d\d|Traceback", start) is not None


def _taken(path: Path) -> SandboxError:
    return SandboxError(
        f"{path} exists and is not a sandbox's. Move it, or choose another folder with --dir."
    )
