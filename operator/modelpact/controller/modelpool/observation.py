"""Everything that one reconcile of a pool reads."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from modelpact.agentapi.assignments import (
    ASSIGNMENTS_KEY,
    CONFIG_HASH_KEY,
    Assignment,
    AssignmentReport,
    PodAssignments,
    PoolReport,
    checksum_of,
)
from modelpact.agentapi.record import AgentUpgrade
from modelpact.api.deployment import Metadata
from modelpact.api.names import SERVES_PREFIX
from modelpact.api.schema import Json, fingerprint
from modelpact.controller.agents import Agents
from modelpact.controller.pod_patches import UPGRADE_ANNOTATION
from modelpact.controller.pods import Pod, is_alive
from modelpact.kube.client import Api
from modelpact.kube.kinds import CONFIG_MAP, POD
from modelpact.kube.ownership import is_owned
from modelpact.render.assignments import PAGES, page_name, read_assignments
from modelpact.render.metadata import pool_labels
from modelpact.render.pool import IMAGE_ANNOTATION, connection_age


@dataclass(frozen=True)
class PoolPod:
    pod: Pod
    assignments: Mapping[str, Assignment] = field(default_factory=dict)
    # The members whose Services select it.
    labelled: frozenset[str] = frozenset()
    report: PoolReport | None = None
    # As it was made, which the pool's spec may no longer say.
    connection_age: float = 0
    image: str | None = None
    # Set on the one pod that an agent upgrade is replacing.
    upgrade: AgentUpgrade | None = None

    @property
    def name(self) -> str:
        return self.pod.name

    def told_of(self, member: str, uid: str) -> AssignmentReport | None:
        report = self.report.assignments.get(member) if self.report else None
        return report if report and uid in ("", report.uid) else None

    def has_loaded(self, member: str, uid: str) -> bool:
        """An agent's silence changes nothing. If it is down, the pod is not ready."""
        if self.report is None:
            return member in self.labelled
        report = self.told_of(member, uid)
        return bool(report and report.serving)

    def answers_for(self, member: str, uid: str) -> bool:
        return self.pod.ready and member in self.labelled and self.has_loaded(member, uid)


@dataclass(frozen=True)
class Observed:
    pods: tuple[PoolPod, ...] = ()
    # Whether a pod that has models is being evicted. It answers for a while yet, but takes no more orders.
    evicting: bool = False
    # The live objects, by name. The pods include those that have ended or are being deleted.
    manifests: Mapping[str, Json] = field(default_factory=dict)
    config_maps: Mapping[str, Json] = field(default_factory=dict)

    def orders_of(self, pod: str) -> dict[str, str]:
        """The intact files on its pages."""
        pages = (self.config_maps.get(page_name(pod, page), {}) for page in range(PAGES))
        files = (each for page in pages for each in (page.get("data") or {}).items())
        return {
            name: text
            for name, text in files
            if name.count(".") == 3 and fingerprint(text) == checksum_of(name)
        }


async def observe(
    api: Api, agents: Agents, pool: Metadata, remembered: Mapping[str, PodAssignments]
) -> Observed:
    """`remembered` stands in for seatings that somebody has deleted or edited."""
    listed = await asyncio.gather(
        *(api.select(kind.path(pool.namespace), pool_labels(pool.name)) for kind in (POD, CONFIG_MAP))
    )
    manifests, config_maps = (
        {each["metadata"]["name"]: each for each in items if is_owned(each, pool.uid)} for items in listed
    )

    async def read(name: str) -> PoolPod:
        data = config_maps.get(page_name(name, 0), {}).get("data") or {}
        seating = read_assignments(
            data.get(ASSIGNMENTS_KEY, ""), data.get(CONFIG_HASH_KEY, "")
        ) or remembered.get(name)
        pod = pool_pod(manifests[name], seating)
        return replace(pod, report=await agents.read(pod.pod.address, PoolReport)) if pod.pod.address else pod

    pods = await asyncio.gather(*(read(name) for name in sorted(manifests) if is_alive(manifests[name])))
    evicting = any(
        each["metadata"].get("deletionTimestamp") and _labelled(each) for each in manifests.values()
    )
    return Observed(tuple(pods), evicting, manifests, config_maps)


def pool_pod(manifest: Json, seating: PodAssignments | None) -> PoolPod:
    labelled, notes = _labelled(manifest), manifest["metadata"].get("annotations") or {}
    return PoolPod(
        # A crash here is the whole pod's. Its agent says which model to blame.
        pod=replace(Pod.of(manifest), crashes=None),
        assignments=seating.assignments if seating else {member: Assignment() for member in labelled},
        labelled=labelled,
        connection_age=connection_age(manifest),
        image=notes.get(IMAGE_ANNOTATION),
        upgrade=_upgrade(notes.get(UPGRADE_ANNOTATION)),
    )


def _upgrade(text: str | None) -> AgentUpgrade | None:
    try:
        return AgentUpgrade.model_validate_json(text) if text else None
    except ValueError:
        return None


def _labelled(manifest: Json) -> frozenset[str]:
    keys = manifest["metadata"].get("labels") or {}
    return frozenset(key.removeprefix(SERVES_PREFIX) for key in keys if key.startswith(SERVES_PREFIX))
