"""Which member owns each served name of a pool. It is stored, so that it outlasts the pods. No I/O."""

from collections.abc import Mapping
from dataclasses import dataclass

from modelpact.agentapi.assignments import Assignment
from modelpact.api.deployment import Metadata
from modelpact.api.schema import Json
from modelpact.controller.modelpool.membership import PlacementRequest
from modelpact.kube.blockers import Blocker
from modelpact.render.assignments import pool_config_map

# A served name and its owner's take under 200 bytes, and a ConfigMap holds 1 MiB.
NAMES_PER_CONFIG_MAP = 5000


@dataclass(frozen=True)
class NameOwnership:
    """The result of `assign_names`."""

    # The owning member, by served name.
    owners: dict[str, str]
    # By member: its request, less the revisions whose name another member owns, and the blocker that says so.
    granted: dict[str, PlacementRequest]
    conflicts: dict[str, Blocker]


def assign_names(
    stored: Mapping[str, str],
    requests: Mapping[str, PlacementRequest | None],
    assignments: Mapping[str, Mapping[str, Assignment]],
) -> NameOwnership:
    """Give each name an owner, which keeps it while it asks for it or has a copy loaded under it."""
    owners = {name: member for name, member in stored.items() if not _has_released(member, name, requests)}
    for member, by_pod in sorted(assignments.items()):
        owners |= {name: member for assignment in by_pod.values() for name in assignment.names}
    granted = {member: request for member, request in sorted(requests.items()) if request}
    # A free name goes to a stable revision before one that has yet to serve.
    for member, request in granted.items():
        if request.stable and request.copies:
            owners.setdefault(request.stable.served_name, member)
    conflicts = {}
    for member, request in granted.items():
        for revision in request.revisions if request.copies else ():
            if (owner := owners.setdefault(revision.served_name, member)) != member:
                conflicts[member] = _name_taken(revision.served_name, owner)
                role = "candidate" if revision is request.candidate else "stable"
                request = request.replace(**{role: None})
        granted[member] = request
    return NameOwnership(owners, granted, conflicts)


def _has_released(member: str, name: str, requests: Mapping[str, PlacementRequest | None]) -> bool:
    """Return True if the member no longer asks for the name. One whose request is unknown keeps its names."""
    if member not in requests:
        return False
    request = requests[member]
    return request is None or all(revision.served_name != name for revision in request.revisions)


def _name_taken(name: str, owner: str) -> Blocker:
    message = f"the ModelDeployment {owner} is served as {name} in this pool; set another spec.model.name"
    return Blocker("ModelNameTaken", message, stalls=True)


def owner_config_maps(pool: Metadata, owners: Mapping[str, str]) -> list[Json]:
    """Render the owners as ConfigMaps, in which each key is a served name and its value a ModelDeployment."""
    entries = sorted(owners.items())
    return [
        pool_config_map(
            pool, f"{_prefix(pool.name)}{page}", dict(entries[start : start + NAMES_PER_CONFIG_MAP])
        )
        for page, start in enumerate(range(0, len(entries), NAMES_PER_CONFIG_MAP))
    ]


def read_owners(pool: str, config_maps: Mapping[str, Json]) -> dict[str, str]:
    """Read the owners from the pool's ConfigMaps, which are by name."""
    pages = (manifest for name, manifest in config_maps.items() if name.startswith(_prefix(pool)))
    return {name: member for page in pages for name, member in (page.get("data") or {}).items()}


def _prefix(pool: str) -> str:
    # No ModelDeployment's name has a dot, so no record is named like this.
    return f"{pool}.names-"
