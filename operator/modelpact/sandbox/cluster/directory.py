"""A sandbox's folder. It may hold the user's files too, so everything of ours is named here."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from modelpact.sandbox.errors import SandboxError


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

    def claim(self) -> None:
        """Make the names above ours, unless something else has one."""
        if self.lock.parent.is_dir():
            return
        for path in (self.kubeconfig, self.operator_kubeconfig, self.kubectl, self.logs, self.pods):
            if path.exists() or path.is_symlink():
                raise SandboxError(f"{path} exists and is not a sandbox's. Choose another folder with --dir.")
        self.lock.parent.mkdir(mode=0o700, parents=True, exist_ok=True)

    def reset(self) -> None:
        """Start afresh, without the pods' logs of the sandbox before."""
        for folder in (self.state, self.pods):
            shutil.rmtree(folder, ignore_errors=True)
        for folder in (self.state, self.pods, self.logs, self.kubectl.parent):
            folder.mkdir(exist_ok=True)
