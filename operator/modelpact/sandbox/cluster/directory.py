"""A sandbox's folder. It may hold the user's files too, so everything of ours is named here."""

import re
import shutil
import ssl
from base64 import b64decode
from pathlib import Path

import yaml

from modelpact.sandbox.errors import SandboxError
from modelpact.sandbox.owned_logs import OwnedLogs, is_present

# The name of a sandbox's certificate authority, by which its kubeconfigs are known.
AUTHORITY = "modelpact-sandbox"
# Those that have a log in every sandbox.
_PROGRAMS = ("node", "etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager")


class SandboxDirectory:
    """The paths of a sandbox's files."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.kubeconfig = root / "kubeconfig"
        self.operator_kubeconfig = root / "operator.kubeconfig"
        self._kubeconfigs = [self.kubeconfig, self.operator_kubeconfig]
        self.kubectl = root / "bin/kubectl"
        self.logs = root / "logs"
        self.pods = root / "pods"
        self.owned_logs = OwnedLogs(root, root / ".modelpact/logs.jsonl")
        # Locked while any process of the sandbox lives. It holds the pid to signal.
        self.lock = root / ".modelpact/lock"
        # Keys, etcd's data and the pods' volumes, which all end with the sandbox.
        self.state = root / ".modelpact/state"
        self.ready = self.state / "ready"

    def log(self, name: str) -> Path:
        return self.logs / f"{name}.log"

    def claim(self) -> None:
        """Take the folder for a sandbox. Raises SandboxError if a user's file has one of our names."""
        if self.lock.exists():
            return
        for path in (*self._kubeconfigs, self.kubectl, self.logs, self.pods, self.state):
            if is_present(path):
                raise _name_taken_error(path)
        self.lock.parent.mkdir(mode=0o700, parents=True, exist_ok=True)

    def reset(self, operator: bool) -> None:
        """Remove what an earlier sandbox made, and nothing else. Raises if another file is in the way."""
        logs = [self.log(name) for name in (*_PROGRAMS, *["operator"] * operator)]
        if not self.owned_logs.file.exists():
            # Earlier releases kept no list. Their pods' logs cannot be told from a user's files, and stay.
            self.owned_logs.add(filter(_looks_like_a_log, map(self.log, (*_PROGRAMS, "operator"))))
        for paths, is_ours in (
            (self._kubeconfigs, _is_sandbox_kubeconfig),
            ([self.kubectl], _is_sandbox_kubectl),
            (logs, self.owned_logs.owns),
        ):
            for path in paths:
                if is_present(path) and not is_ours(path):
                    raise _name_taken_error(path)
        self.remove_kubeconfigs()
        self.kubectl.unlink(missing_ok=True)
        self.owned_logs.clear()
        self.owned_logs.add(logs)
        shutil.rmtree(self.state, ignore_errors=True)
        for folder in (self.state, self.pods, self.logs, self.kubectl.parent):
            folder.mkdir(exist_ok=True)

    def remove_kubeconfigs(self) -> None:
        """Remove our kubeconfigs, except one that the user has replaced, or added a cluster or user to."""
        for path in filter(_is_sandbox_kubeconfig, self._kubeconfigs):
            path.unlink(missing_ok=True)


def _is_sandbox_kubeconfig(path: Path) -> bool:
    try:
        config = yaml.safe_load(path.read_bytes())
        [cluster], [user] = config["clusters"], config["users"]
        pem = b64decode(cluster["cluster"]["certificate-authority-data"]).decode()
        authority = ssl.PEM_cert_to_DER_cert(pem)
        return not path.is_symlink() and user["name"] == "sandbox" and AUTHORITY.encode() in authority
    except (OSError, ValueError, LookupError, TypeError, yaml.YAMLError):
        return False


def _is_sandbox_kubectl(path: Path) -> bool:
    return path.is_symlink() and path.readlink().match("environments/kubernetes-*/bin/kubectl")


def _looks_like_a_log(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(4096)
    return not start or re.search(rb"\d\d:\d\d:\d\d|Traceback", start) is not None


def _name_taken_error(path: Path) -> SandboxError:
    fix = "Move it, or choose another folder with --dir."
    return SandboxError(f"{path} exists and is not a sandbox's. {fix}")
