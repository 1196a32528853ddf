"""Everything that one reconcile reads."""

import asyncio
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from modelpact.agentapi.record import sample_key
from modelpact.api.deployment import Metadata
from modelpact.api.names import SERVES_PREFIX
from modelpact.api.schema import Json
from modelpact.api.status import Status
from modelpact.controller.agents import Agents
from modelpact.controller.deployments.request import Request, read_request, with_samples
from modelpact.controller.pods import Pod, is_alive
from modelpact.controller.reporting import previous_status
from modelpact.kube.blockers import Blocker
from modelpact.kube.children import Children
from modelpact.kube.client import Api
from modelpact.kube.discovery import OptionalKinds
from modelpact.kube.inventory import Inventory
from modelpact.kube.kinds import CONFIG_MAP, DEPLOYMENT, POD, SERVICE, Kind
from modelpact.kube.ownership import controller_of, is_owned
from modelpact.kube.workqueue import Key
from modelpact.render.metadata import labels
from modelpact.render.record import StoredRecord, read_config_map, sample_in

# Of one kind. For more, one list is cheaper.
READ_SINGLY = 12


@dataclass(frozen=True)
class Observed:
    owner: Metadata
    request: Request
    previous: Status = field(default_factory=Status)
    # By revision.
    records: Mapping[str, StoredRecord] = field(default_factory=dict)
    pods: tuple[Pod, ...] = ()
    # The live objects: ConfigMaps by name.
    config_maps: Mapping[str, Json] = field(default_factory=dict)
    deployment: Json | None = None
    service: Json | None = None
    # Pods that are being deleted, and hold their GPUs until they have stopped.
    leaving: tuple[Pod, ...] = ()
    # Why its pool gives it less than it asks for.
    shortfall: Blocker | None = None

    @property
    def selected(self) -> str | None:
        """The pool whose pods the live Service selects, if any."""
        selector = (self.service["spec"].get("selector") or {}) if self.service else {}
        return selector.get(SERVES_PREFIX + self.owner.name)

    @property
    def own_pods(self) -> list[Pod]:
        return [pod for pod in self.pods if pod.pool is None]

    def pods_of(self, revision: str) -> list[Pod]:
        return [pod for pod in self.pods if pod.revision == revision]


class Observer:
    """Reads live, and by name. A list by label costs the API server the whole namespace."""

    def __init__(self, api: Api, agents: Agents, kinds: OptionalKinds, inventory: Inventory) -> None:
        self._api, self._agents, self._kinds, self._inventory = api, agents, kinds, inventory

    async def observe(
        self, key: Key, manifest: Json, children: Children, remembered: Mapping[str, str]
    ) -> Observed:
        """`remembered` has ConfigMaps as JSON, by revision, for records that somebody deleted or edited."""
        owner, api = Metadata.model_validate(manifest["metadata"]), self._api
        request, deployment, service, config_maps, pods = await asyncio.gather(
            with_stored_samples(api, key.namespace, read_request(manifest)),
            api.find(DEPLOYMENT.path(key.namespace, key.name)),
            api.find(SERVICE.path(key.namespace, key.name)),
            self._all(key, children, CONFIG_MAP),
            self._all(key, children, POD),
        )
        if sum(map(is_alive, pods)) < ((deployment or {}).get("status") or {}).get("replicas", 0):
            pods = await api.select(POD.path(key.namespace), labels(key.name))  # The watch is behind.
        ours = {each["metadata"]["name"]: each for each in config_maps if is_owned(each, owner.uid)}
        records = _records_in(ours.values())
        records |= _records_in(json.loads(remembered[each]) for each in remembered.keys() - records.keys())
        alive = sorted(
            (Pod.of(each) for each in pods if is_alive(each) and _is_replica(each, key.name)),
            key=lambda pod: (pod.created, pod.name),
        )
        if not request.suspended:
            alive = await asyncio.gather(*(_with_report(self._agents, pod) for pod in alive))
        leaving = tuple(Pod.of(each) for each in pods if each["metadata"].get("deletionTimestamp"))
        previous = previous_status(manifest)
        return Observed(owner, request, previous, records, tuple(alive), ours, deployment, service, leaving)

    async def companion(self, key: Key, children: Children, kind: Kind, name: str) -> Json | None:
        names = self._inventory.names(kind, key)
        if names is None:
            return await self._kinds.find(kind, key.namespace, name)
        known = name in names | children.met(kind)
        return await self._api.find(kind.path(key.namespace, name)) if known else None

    async def _all(self, key: Key, children: Children, kind: Kind) -> list[Json]:
        names = self._inventory.names(kind, key)
        if names is None or len(names) > READ_SINGLY:
            return await self._api.select(kind.path(key.namespace), labels(key.name))
        paths = (kind.path(key.namespace, name) for name in names | children.met(kind))
        return [each for each in await asyncio.gather(*map(self._api.find, paths)) if each]


def _records_in(config_maps: Iterable[Json]) -> dict[str, StoredRecord]:
    return {each.record.revision: each for each in map(read_config_map, config_maps) if each}


def _is_replica(pod: Json, deployment: str) -> bool:
    """Anyone can copy our labels."""
    owner = controller_of(pod) or {}
    return bool(owner.get("kind") == "ReplicaSet" and owner["name"].rpartition("-")[0] == deployment)


async def _with_report(agents: Agents, pod: Pod) -> Pod:
    if not pod.address:
        return pod
    return replace(pod, report=await agents.report(pod.address), last_seen=agents.last_heard(pod.address))


async def with_stored_samples(api: Api, namespace: str | None, request: Request) -> Request:
    samples = {}
    for index, sample in enumerate(request.resource.spec.verification.samples if request.resource else ()):
        if reference := sample.config_map_ref:
            try:
                samples[sample_key(index)] = sample_in(
                    await api.find(CONFIG_MAP.path(namespace, reference.name)), reference
                )
            except LookupError as error:
                obstacle = Blocker("SampleUnavailable", f"the sample {sample.name} cannot be read: {error}")
                return replace(request, resource=None, blocker=obstacle)
    return with_samples(request, samples)
