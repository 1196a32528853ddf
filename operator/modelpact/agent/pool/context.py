"""What the models of one pool pod share."""

import asyncio
import os
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from modelpact.agent.packages import PodPackages
from modelpact.agent.pool.load_lock import LoadLock
from modelpact.agent.pool.naming import private_names_glob
from modelpact.agent.pool.watchdog import Watchdog
from modelpact.agent.secrets import SecretVersions, read_secret, versions_of
from modelpact.agent.triton import PodTriton
from modelpact.agent.volume import AGENT_FOLDER
from modelpact.agentapi.assignments import LockStep
from modelpact.api.deployment import Model
from modelpact.api.targets import Triton
from modelpact.contract import catalogue as codes
from modelpact.protocols.server import RequestRejectedError, RequestTimeoutError, UnreachableError
from modelpact.storage.fetching import StorageUnavailableError

CONCURRENT_DOWNLOADS = 4

_CONTROL_ERRORS = RequestRejectedError, RequestTimeoutError, UnreachableError


@dataclass(frozen=True)
class StorageMounts:
    """Where the pool's Secrets and claims are mounted, by name."""

    secrets: Mapping[str, Path]
    claims: Mapping[str, Path]

    def environ(self, model: Model) -> dict[str, str]:
        """Return what the agent of a dedicated pod would find in its environment."""
        environ = dict(os.environ)
        if model.claim:
            if model.claim not in self.claims:
                raise _not_mounted(f"the claim {model.claim} is not mounted", "claimRefs")
            environ["MODELPACT_CLAIM_DIR"] = str(self.claims[model.claim])
        if secret := model.secret_ref:
            folder = self.secrets.get(secret.name)
            if not (values := read_secret(folder) if folder else {}):
                raise _not_mounted(f"the Secret {secret.name} is missing, empty or not mounted", "secretRefs")
            environ = values | environ
        return environ

    def secret_versions(self, model: Model) -> SecretVersions:
        folder = self.secrets.get(model.secret_ref.name) if model.secret_ref else None
        return versions_of([folder] if folder else [])


def _not_mounted(message: str, field: str) -> StorageUnavailableError:
    fix = f"create it, and list it in the pool's spec.{field}"
    return StorageUnavailableError(codes.ARTIFACT_UNAVAILABLE.at(message, fix=fix))


class PodContext:
    """The Triton, the storage and the locks that all models of the pod use."""

    def __init__(self, triton: PodTriton, settings: Triton, storage: StorageMounts) -> None:
        """`settings` are the pod's image, GPUs and instances."""
        self.triton, self.settings, self.storage = triton, settings, storage
        self.folder = triton.folder / AGENT_FOLDER
        self.folder.mkdir(exist_ok=True)
        self.load_lock = LoadLock(self.folder / "turns.json", triton)
        self.watchdog, self.packages = Watchdog(triton), PodPackages(triton)
        self.downloads = asyncio.Semaphore(CONCURRENT_DOWNLOADS)
        # The key of the Triton process into which all that had served here has been brought back.
        self.restored_in: str | None = None
        # The members that have served here, and are not back yet.
        self.restoring: set[str] = set()
        # By served name, the resource that has it. Another waits until that one has been unloaded.
        self.owners: dict[str, str] = {}

    async def unload(self, *names: str) -> None:
        """Unload models, and remove their folders from Triton's repository. The caller has the lock."""
        if not names:
            return
        # A Triton that has stopped comes back with nothing loaded.
        with self.load_lock.doing(LockStep.UNLOADING), suppress(*_CONTROL_ERRORS):
            await self.watchdog.unload(names)
        for name in names:
            await asyncio.to_thread(shutil.rmtree, self.triton.folder / name, ignore_errors=True)

    def private_names(self, tag: str) -> list[str]:
        """Return all the private names that a revision has in Triton's repository."""
        return [folder.name for folder in self.triton.folder.glob(private_names_glob(tag))]


@dataclass(frozen=True)
class WatchedControl:
    """The `LoadControl` of one revision, which goes through the pod's watchdog."""

    context: PodContext
    should_abandon: Callable[[float], bool]

    async def load(self, model: str) -> None:
        with self.context.load_lock.doing(LockStep.LOADING):
            await self.context.watchdog.load(model, self.should_abandon)

    async def unload(self, model: str) -> None:
        with self.context.load_lock.doing(LockStep.UNLOADING):
            await self.context.watchdog.unload([model])
