"""One revision on a pool's pod: its manifest, its files, and its two names in Triton."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from modelpact.agent.activity import Activity
from modelpact.agent.files import ModelFiles
from modelpact.agent.pool.context import PodContext
from modelpact.agent.pool.manifests import parse_manifest
from modelpact.agent.pool.naming import TAG_PARAMETER, private_name, rename_models
from modelpact.agent.records import AssignedRevision
from modelpact.agent.triton import TritonRepository
from modelpact.agent.volume import save_state
from modelpact.agentapi.record import Record
from modelpact.api.schema import fingerprint
from modelpact.api.status import Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import ViolationError
from modelpact.probes.loading import ModelLoader
from modelpact.protocols.server import Server

# A copy on the volume, so that the revision comes back after a restart even if the mount cannot be read.
MANIFEST_FILE = "order.json"
# Triton cannot cancel a load, but the other models' updates need not wait for it for ever.
LOAD_DEADLINE = 20 * 60


class PooledRevision:
    """A revision that is assigned to this pod. It is the `RecordSource` of its runner."""

    def __init__(self, context: PodContext, uid: str, folder: Path, manifest: str) -> None:
        """Raises ValueError if the manifest cannot be read, and OSError if the folder cannot be made."""
        self._assigned, self.unsupported = parse_manifest(manifest, context.settings)
        self.files = ModelFiles(folder, context.storage.environ, context.downloads)
        save_state(folder / MANIFEST_FILE, manifest)
        self._context, self.name, self.activity = context, folder.name, Activity()
        # Tells it from every other revision in this Triton.
        self.tag = fingerprint(uid, self.name, length=8)
        self.served_name = self.record.resource.model_name
        self.served, self.private = self._in_triton(public=True), self._in_triton(public=False)
        # The attempt on which it failed the gate in another revision's place, and how.
        self.withdrawn: tuple[str, list[Violation]] | None = None

    @property
    def record(self) -> Record:
        return self._assigned.record

    def read(self) -> AssignedRevision:
        return self._assigned

    def update(self, manifest: str) -> None:
        """Take a newer manifest. If it cannot be read, this raises ValueError and keeps the last one."""
        self._assigned, self.unsupported = parse_manifest(manifest, self._context.settings)
        save_state(self.files.folder / MANIFEST_FILE, manifest)

    def _in_triton(self, *, public: bool) -> TritonRepository:
        triton, rename = self._context.triton, partial(rename_models, tag=self.tag, public=public)
        return TritonRepository(
            triton,
            self.files,
            self.activity,
            ModelLoader(
                triton.control, triton.folder, triton.urls, adapted=rename, in_place=public, pooled=True
            ),
            private_name=None if public else private_name(self.served_name, self.tag),
            pooled=True,
            around_load=self._confirmed_load,
            on_check=(lambda _: None) if public else self._context.load_lock.begin_check,
        )

    @asynccontextmanager
    async def _confirmed_load(self, server: Server) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(LOAD_DEADLINE):
                yield
        except TimeoutError:
            message = f"Triton had not loaded the model after {LOAD_DEADLINE // 60} minutes"
            raise ViolationError(codes.LOAD_FAILED.at(message)) from None
        # Triton may report success and keep the model that it had.
        config = await server.config()
        if config is None or config.parameters[TAG_PARAMETER].string_value != self.tag:
            message = f"Triton reported that it loaded revision {self.name}, but serves another"
            raise ViolationError(codes.LOAD_FAILED.at(message, fix="see the log of the pod's Triton"))
