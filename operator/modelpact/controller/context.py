"""What a ModelDeployment's reconciler, its targets and its traffic work with."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from modelpact.api.deployment import Metadata
from modelpact.api.schema import Json
from modelpact.controller.agents import AgentClient
from modelpact.controller.modelpool.cache import PlacementCache
from modelpact.controller.pod_patches import MountRefresher
from modelpact.controller.poller import ReportPoller
from modelpact.controller.records import RecordStore
from modelpact.controller.targets.modelmesh.probing import ModelMeshProber
from modelpact.controller.upgrades.limiter import UpgradeLimiter
from modelpact.kube.blockers import Blocker
from modelpact.kube.children import BlockedError, Children
from modelpact.kube.client import Api
from modelpact.kube.discovery import OptionalKinds
from modelpact.kube.inventory import Inventory
from modelpact.kube.kinds import Kind
from modelpact.kube.workqueue import Key
from modelpact.render.defaults import Defaults
from modelpact.render.metadata import labels

# For more objects of one kind than this, one list is cheaper.
MAX_SINGLE_READS = 12


@dataclass(frozen=True)
class Dependencies:
    """What all ModelDeployments share."""

    api: Api
    agents: AgentClient
    kinds: OptionalKinds
    inventory: Inventory
    polls: ReportPoller
    placements: PlacementCache
    limiter: UpgradeLimiter
    mesh_prober: ModelMeshProber
    defaults: Defaults


class ResourceContext:
    """One resource's access to its children, with caches that are rebuilt from the cluster after a restart.

    Objects are read live, and by name: a list by label costs the API server the whole namespace.
    """

    def __init__(self, shared: Dependencies, key: Key, owner: Metadata, *, on_mesh: bool = False) -> None:
        self.shared, self.key, self.owner = shared, key, owner
        # The CRD lets no resource move to or from ModelMesh.
        self.on_mesh = on_mesh
        self.children = Children(shared.api, owner)
        self.records = RecordStore(owner, self.children)
        self.mounts = MountRefresher(shared.api, key.namespace)

    async def find(self, kind: Kind) -> Json | None:
        """Read the object that has the resource's own name, whoever owns it."""
        return await self.shared.api.find(kind.path(self.key.namespace, self.key.name))

    async def find_optional(self, kind: Kind, name: str) -> Json | None:
        """Read a child that most resources lack. Raises BlockedError if its kind cannot be read."""
        watched = self.shared.inventory.names(kind, self.key)
        if watched is None:
            return await self.shared.kinds.find(kind, self.key.namespace, name)
        exists = name in watched | self.children.known_names(kind)
        return await self.shared.api.find(kind.path(self.key.namespace, name)) if exists else None

    async def find_all(self, kind: Kind, named: Callable[[str], bool] = bool) -> list[Json]:
        """Read the objects that have the resource's labels, and whose names `named` accepts."""
        watched = self.shared.inventory.names(kind, self.key)
        if watched is None or sum(map(named, watched)) > MAX_SINGLE_READS:
            return [found for found in await self.select(kind) if named(found["metadata"]["name"])]
        names = filter(named, watched | self.children.known_names(kind))
        paths = (kind.path(self.key.namespace, name) for name in names)
        return [found for found in await asyncio.gather(*map(self.shared.api.find, paths)) if found]

    async def select(self, kind: Kind) -> list[Json]:
        """List the objects that have the resource's labels, where a watch that lags would mislead."""
        return await self.shared.api.select(kind.path(self.key.namespace), labels(self.key.name))

    def name_conflict(self, kind: Kind, live: Json | None) -> Blocker | None:
        """Say why this object cannot be written, if it belongs to somebody else."""
        try:
            self.children.require_owned(kind, live)
        except BlockedError as error:
            return error.blocker
        return None
