"""Reading and writing the ConfigMaps that hold one resource's records."""

import json
from collections.abc import Iterable, Mapping

from modelpact.api.deployment import Metadata
from modelpact.api.schema import Json
from modelpact.kube.children import Children
from modelpact.kube.kinds import CONFIG_MAP
from modelpact.render.pod import record_name
from modelpact.render.record import config_map, read_config_map
from modelpact.revisions.history import History
from modelpact.revisions.state import Plan


class RecordStore:
    """Keeps a copy of the records in use, to put one back if somebody deletes or edits it."""

    def __init__(self, owner: Metadata, children: Children) -> None:
        self._owner, self._children = owner, children
        # ConfigMaps by revision. As JSON they take a tenth of the room.
        self._copies: dict[str, str] = {}

    def read(self, live: Iterable[Json] = ()) -> History:
        """Return the records in these ConfigMaps, and the copies of those that they lack."""
        found = {stored.record.revision: stored for stored in map(read_config_map, live) if stored}
        lost = (
            read_config_map(json.loads(self._copies[name])) for name in self._copies.keys() - found.keys()
        )
        return History(found | {stored.record.revision: stored for stored in lost if stored})

    async def write(self, plan: Plan, live: Mapping[str, Json]) -> None:
        """Write the plan's records, unless it is frozen, and keep copies. `live` has ConfigMaps by name."""
        manifests = {name: config_map(self._owner, stored) for name, stored in plan.history.stored.items()}
        for manifest in () if plan.frozen else manifests.values():
            await self._children.apply(CONFIG_MAP, manifest, live.get(manifest["metadata"]["name"]))
        self._copies = {name: json.dumps(manifests[name]) for name in plan.needed & manifests.keys()}

    async def delete_unused(self, plan: Plan, live: Mapping[str, Json]) -> None:
        """Delete the pruned records. A pod may still mount one that cannot be read, so that stays."""
        kept = {record_name(self._owner.name, revision) for revision in (*plan.history.stored, *plan.needed)}
        for name in () if plan.frozen else live.keys() - kept:
            await self._children.delete(CONFIG_MAP, live[name])
