"""Everything that one reconcile reads."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from modelpact.api.deployment import Metadata
from modelpact.api.names import SERVES_PREFIX
from modelpact.api.record import sample_key
from modelpact.api.schema import Json
from modelpact.api.status import Status
from modelpact.controller.agents import Agents
from modelpact.controller.deployments.request import Request, read_request, with_samples
from modelpact.controller.kube import CONFIG_MAP, DEPLOYMENT, POD, SERVICE, Api
from modelpact.controller.obstacles import Obstacle
from modelpact.controller.ownership import controller_of, is_owned
from modelpact.controller.pods import Pod, is_alive
from modelpact.controller.reporting import previous_status
from modelpact.render.metadata import labels
from modelpact.render.record import Stored, read_config_map, sample_in


@dataclass(frozen=True)
class Observed:
    owner: Metadata
    request: Request
    previous: Status = field(default_factory=Status)
    # By revision.
    records: Mapping[str, Stored] = field(default_factory=dict)
    pods: tuple[Pod, ...] = ()
    # The live objects: ConfigMaps by name.
    config_maps: Mapping[str, Json] = field(default_factory=dict)
    deployment: Json | None = None
    service: Json | None = None
    # Pods that are being deleted, and hold their GPUs until they have stopped.
    leaving: tuple[Pod, ...] = ()
    # Why its pool gives it less than it asks for.
    shortfall: Obstacle | None = None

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


async def observe(api: Api, agents: Agents, manifest: Json, remembered: Mapping[str, Stored]) -> Observed:
    """`remembered` stands in for records that somebody has deleted or edited."""
    owner = Metadata.model_validate(manifest["metadata"])
    namespace, name = owner.namespace, owner.name
    request, deployment, service, config_maps, pods = await asyncio.gather(
        with_stored_samples(api, namespace, read_request(manifest)),
        api.find(DEPLOYMENT.path(namespace, name)),
        api.find(SERVICE.path(namespace, name)),
        api.select(CONFIG_MAP.path(namespace), labels(name)),
        api.select(POD.path(namespace), labels(name)),
    )
    ours = {each["metadata"]["name"]: each for each in config_maps if is_owned(each, owner.uid)}
    stored = {each.record.revision: each for each in map(read_config_map, ours.values()) if each}
    alive = sorted(
        (Pod.of(each) for each in pods if is_alive(each) and _is_replica(each, name)),
        key=lambda pod: (pod.created, pod.name),
    )
    if not request.suspended:
        alive = await asyncio.gather(*(_with_report(agents, pod) for pod in alive))
    records = {**remembered, **stored}
    leaving = tuple(Pod.of(each) for each in pods if each["metadata"].get("deletionTimestamp"))
    return Observed(
        owner, request, previous_status(manifest), records, tuple(alive), ours, deployment, service, leaving
    )


def _is_replica(pod: Json, deployment: str) -> bool:
    """Anyone can copy our labels."""
    owner = controller_of(pod) or {}
    return bool(owner.get("kind") == "ReplicaSet" and owner["name"].rpartition("-")[0] == deployment)


async def _with_report(agents: Agents, pod: Pod) -> Pod:
    if not pod.address:
        return pod
    return replace(pod, report=await agents.report(pod.address), heard=agents.last_heard(pod.address))


async def with_stored_samples(api: Api, namespace: str | None, request: Request) -> Request:
    samples = {}
    for index, sample in enumerate(request.resource.spec.verification.samples if request.resource else ()):
        if reference := sample.config_map_ref:
            try:
                samples[sample_key(index)] = sample_in(
                    await api.find(CONFIG_MAP.path(namespace, reference.name)), reference
                )
            except LookupError as error:
                obstacle = Obstacle("SampleUnavailable", f"the sample {sample.name} cannot be read: {error}")
                return replace(request, resource=None, obstacle=obstacle)
    return with_samples(request, samples)
