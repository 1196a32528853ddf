"""What the models of one pod share."""

import asyncio
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from modelpact.agent.pool.naming import private
from modelpact.agent.pool.turns import Turns
from modelpact.api.deployment import Model
from modelpact.api.targets import Triton
from modelpact.artifacts.fetching import Outage
from modelpact.contract import catalogue as codes
from modelpact.protocols.control import Control
from modelpact.protocols.server import RequestRejectedError, TimedOut, UnreachableError

FETCHES = 4


@dataclass(frozen=True)
class Storage:
    # Where each is mounted, by name.
    secrets: Mapping[str, Path]
    claims: Mapping[str, Path]

    def environ(self, model: Model) -> dict[str, str]:
        """What the agent of a dedicated pod would find in its environment."""
        environ = dict(os.environ)
        if model.claim:
            if model.claim not in self.claims:
                raise _missing(f"the claim {model.claim} is not mounted", "claimRefs")
            environ["MODELPACT_CLAIM_DIR"] = str(self.claims[model.claim])
        if secret := model.secret_ref:
            folder = self.secrets.get(secret.name)
            if not (files := [each for each in folder.iterdir() if each.is_file()] if folder else []):
                raise _missing(f"the Secret {secret.name} is missing, empty or not mounted", "secretRefs")
            environ = {file.name: file.read_text(errors="replace") for file in files} | environ
        return environ


def _missing(message: str, field: str) -> Outage:
    fix = f"create it, and list it in the pool's spec.{field}"
    return Outage(codes.ARTIFACT_UNAVAILABLE.at(message, fix=fix))


@dataclass
class House:
    pod: str
    target: Triton
    repository: Path
    key_file: Path
    urls: tuple[str, ...]
    control: Control
    turns: Turns
    storage: Storage
    fetches: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(FETCHES))
    # The key of the Triton process into which all that had served here has been brought back.
    restored_in: str | None = None
    # By served name, the resource that has it. A newcomer waits until the last one has been unloaded.
    owners: dict[str, str] = field(default_factory=dict)

    async def evict(self, *names: str) -> None:
        for name in names:
            with suppress(
                RequestRejectedError, UnreachableError, TimedOut
            ):  # A new Triton starts with nothing.
                await self.control.unload(name)
                await self.control.finish_unloading()
            await asyncio.to_thread(shutil.rmtree, self.repository / name, ignore_errors=True)

    async def evict_private(self, tag: str) -> None:
        """All that a revision has under names of its own."""
        await self.evict(*(folder.name for folder in self.repository.glob(f"{private('*', tag)}*")))
