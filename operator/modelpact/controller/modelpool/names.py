"""Which member owns each served name of a pool. It is stored, so that it outlasts the pods. No I/O."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from modelpact.agentapi.assignments import Assignment
from modelpact.api.deployment import Metadata
from modelpact.api.schema import Json
from modelpact.controller.modelpool.requests import PlacementRequest
from modelpact.controller.modelpool.shortfalls import name_taken
from modelpact.kube.blockers import Blocker
from modelpact.render.metadata import pool_child

# A served name and its owner's take under 200 bytes, and a ConfigMap holds 1 MiB.
NAMES_PER_CONFIG_MAP = 5000


@dataclass(frozen=True)
class Naming:
    # The owning member, by served name.
    owners: dict[str, str]
    # By member: what it asks for, less the revisions whose name is another's, and why.
    granted: dict[str, PlacementRequest]
    clashes: dict[str, Blocker]


def assign_names(
    stored: Mapping[str, str],
    wishes: Mapping[str, PlacementRequest | None],
    seats: Mapping[str, Mapping[str, Assignment]],
) -> Naming:
    """A name stays with its owner until that no longer asks for it and its last copy has been unloaded."""
    owners = {name: member for name, member in stored.items() if not _has_released(member, name, wishes)}
    owners |= {
        name: member for member in sorted(seats) for seat in seats[member].values() for name in seat.names
    }
    asking = {member: wish for member, wish in sorted(wishes.items()) if wish}
    # A free name goes to an admitted revision before one that has yet to serve.
    for member, wish in asking.items():
        if wish.base and wish.copies:
            owners.setdefault(wish.base.served_name, member)
    granted, clashes = {}, {}
    for member, wish in asking.items():
        for version in wish.versions if wish.copies else ():
            if (owner := owners.setdefault(version.served_name, member)) != member:
                clashes[member] = name_taken(version.served_name, owner)
                wish = replace(wish, trial=None) if version is wish.trial else replace(wish, base=None)
        granted[member] = wish
    return Naming(owners, granted, clashes)


def _has_released(member: str, name: str, wishes: Mapping[str, PlacementRequest | None]) -> bool:
    """A member that this operator has not reconciled yet keeps its names."""
    if member not in wishes:
        return False
    wish = wishes[member]
    return wish is None or all(version.served_name != name for version in wish.versions)


def config_maps_for(pool: Metadata, owners: Mapping[str, str]) -> list[Json]:
    """Each key is a served name, and its value the ModelDeployment that owns it."""
    entries = sorted(owners.items())
    return [
        {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": pool_child(pool, f"{_prefix(pool.name)}{start // NAMES_PER_CONFIG_MAP}"),
            "data": dict(entries[start : start + NAMES_PER_CONFIG_MAP]),
        }
        for start in range(0, len(entries), NAMES_PER_CONFIG_MAP)
    ]


def owners_in(pool: str, config_maps: Mapping[str, Json]) -> dict[str, str]:
    ours = (manifest for name, manifest in config_maps.items() if name.startswith(_prefix(pool)))
    return {name: member for manifest in ours for name, member in (manifest.get("data") or {}).items()}


def _prefix(pool: str) -> str:
    # No ModelDeployment's name has a dot, so no record is named like this.
    return f"{pool}.names-"
