"""One reconcile of a ModelDeployment."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from modelpact.api.deployment import Metadata
from modelpact.api.names import MODEL_LABEL
from modelpact.api.record import State
from modelpact.api.scalars import seconds
from modelpact.api.schema import Json
from modelpact.controller import companions, metrics
from modelpact.controller.agents import Agents
from modelpact.controller.children import Children, Obstructed
from modelpact.controller.deployments.capacity import stuck_pods
from modelpact.controller.deployments.moves import front, settled_on
from modelpact.controller.deployments.observation import Observed, observe
from modelpact.controller.deployments.rollout import Rollout, as_it_stands, decide
from modelpact.controller.deployments.status import status_of
from modelpact.controller.kube import CONFIG_MAP, DEPLOYMENT, MODEL_DEPLOYMENT, POD, SERVICE, Api
from modelpact.controller.marks import refresh_mount
from modelpact.controller.modelmesh import reconciler as modelmesh
from modelpact.controller.optional import OptionalKinds
from modelpact.controller.ownership import is_owned
from modelpact.controller.pools import membership
from modelpact.controller.pools.board import Board
from modelpact.controller.queue import Key
from modelpact.controller.reporting import report
from modelpact.controller.watches import by_label, itself
from modelpact.render import workload
from modelpact.render.children import companions_of
from modelpact.render.defaults import Defaults
from modelpact.render.pod import record_name
from modelpact.render.record import Stored, config_map

WATCHES = (
    itself(MODEL_DEPLOYMENT),
    *(by_label(kind, MODEL_LABEL, MODEL_DEPLOYMENT) for kind in (DEPLOYMENT, SERVICE, CONFIG_MAP, POD)),
    *companions.WATCHES,
    *modelmesh.WATCHES,
)
# A pod that stays unready raises no event, so it is polled. The longest wait also covers missed events.
POLL, WAIT, RESYNC = 0.5, 5.0, 300.0


@dataclass
class Memory:
    """Only a convenience. A new operator starts without it, and finds all that it needs in the cluster."""

    uid: str
    children: Children
    companions: companions.Companions
    # The records in use, to put back if somebody deletes or edits one.
    records: dict[str, Stored] = field(default_factory=dict)


class Reconciler:
    def __init__(
        self, api: Api, agents: Agents, defaults: Defaults, board: Board, on_mesh: modelmesh.Reconciler
    ) -> None:
        self._api, self._agents, self._defaults, self._board = api, agents, defaults, board
        self._on_mesh = on_mesh
        self._kinds = OptionalKinds(api)
        self._memories: dict[Key, Memory] = {}

    async def reconcile(self, key: Key) -> float | None:
        manifest = await self._api.find(MODEL_DEPLOYMENT.path(key.namespace, key.name))
        if self._on_mesh.handles(key, manifest):  # A resource cannot move to or from ModelMesh.
            self._memories.pop(key, None)
            self._board.post(key, None, {})  # An earlier resource of this name may have been in a pool.
            return await self._on_mesh.reconcile(key, manifest)
        if manifest is None or manifest["metadata"].get("deletionTimestamp"):
            self._memories.pop(key, None)  # The garbage collector removes the children.
            self._board.post(key, None, {})
            return None
        memory = self._memory(key, Metadata.model_validate(manifest["metadata"]))
        observed = await observe(self._api, self._agents, manifest, memory.records)
        if (pools := self._board.tables(key, membership.pools_of(observed))) is None:
            return WAIT
        observed = membership.with_copies(observed, pools)
        rollout, obstacle = as_it_stands(observed), None
        claims = companions.as_they_stood(observed.previous)
        if not observed.request.suspended:
            rollout = decide(observed, self._defaults)
            try:
                await self._apply(memory, observed, rollout)
            except Obstructed as obstruction:
                obstacle = obstruction.obstacle
            if (desired := desired_companions(observed, rollout)) is not None:
                claims = await memory.companions.keep(observed.owner, desired)
        # A pool hears only of what is written, so that no restart of the operator takes a verdict back.
        wishes = membership.wishes_of(observed, as_it_stands(observed) if obstacle else rollout, pools)
        self._board.post(key, observed.owner.uid, wishes)
        observed = membership.with_shortfall(observed, rollout, pools, wishes)
        status = status_of(observed, rollout, datetime.now(UTC), obstacle, claims)
        await report(self._api, MODEL_DEPLOYMENT, manifest, status)
        timings = {pod.name: pod.report.timings if pod.report else None for pod in observed.pods}
        metrics.note_timings(key, timings)
        if obstacle:
            return WAIT
        return min(next_look(observed, rollout), WAIT if memory.companions.is_blocked else RESYNC)

    def _memory(self, key: Key, owner: Metadata) -> Memory:
        if key not in self._memories or self._memories[key].uid != owner.uid:
            children = Children(self._api, owner)
            self._memories[key] = Memory(owner.uid, children, companions.Companions(self._kinds, children))
        return self._memories[key]

    async def _apply(self, memory: Memory, observed: Observed, rollout: Rollout) -> None:
        owner, children = observed.owner, memory.children
        children.require_ours(DEPLOYMENT, observed.deployment)
        children.require_ours(SERVICE, observed.service)
        # Verdicts are written first. If a refused pod went before its verdict, a crash would retry it.
        unwanted = dict(observed.config_maps)
        for revision, stored in rollout.records.items():
            live = unwanted.pop(record_name(owner.name, revision), None)
            await children.apply(CONFIG_MAP, config_map(owner, stored), live)
        in_use = {each.revision for each in (*observed.pods, rollout.attempted, rollout.deployed) if each}
        memory.records = {revision: rollout.records[revision] for revision in in_use & rollout.records.keys()}
        await self._refresh_mounts(observed, rollout)
        await children.apply(SERVICE, workload.service(owner, front(observed, rollout)), observed.service)
        if desired := desired_deployment(observed, rollout):
            await children.apply(DEPLOYMENT, desired, observed.deployment)
        elif observed.deployment and front(observed, rollout):
            await children.delete(DEPLOYMENT, observed.deployment)
        mounted = {record_name(owner.name, pod.revision) for pod in observed.pods}
        for name in unwanted.keys() - mounted:
            await children.delete(CONFIG_MAP, unwanted[name])

    async def _refresh_mounts(self, observed: Observed, rollout: Rollout) -> None:
        for pod in observed.own_pods:
            stored = rollout.records.get(pod.revision)
            if (
                stored
                and stored.record.state is not State.REFUSED
                and pod.report
                and pod.report.edition != stored.record.edition
            ):
                await refresh_mount(self._api, observed.owner.namespace, pod.name, stored.record.edition)


def desired_deployment(observed: Observed, rollout: Rollout) -> Json | None:
    owner, request = observed.owner, observed.request
    deployed = rollout.deployed
    if running := settled_on(None, observed, rollout) if deployed and deployed.pool else deployed:
        strategy = request.target.update_strategy
        return workload.deployment(owner, running.template, request.replicas, strategy)
    # Nothing is fit to run, so the GPUs are given back. Pods that serve without a record are left alone.
    latest = next(iter(rollout.records.values()), None)
    if latest and not latest.record.pool and not deployed and not any(pod.ready for pod in observed.pods):
        return workload.deployment(owner, latest.record.template, 0)
    return None


def desired_companions(observed: Observed, rollout: Rollout) -> list[Json] | None:
    """None leaves them as they are. No route is made to a Service that is somebody else's."""
    resource, service = observed.request.written, observed.service
    if resource is None or (service and not is_owned(service, observed.owner.uid)):
        return None
    running = (observed.records.get(pod.revision) for pod in observed.pods)
    return companions_of(
        resource,
        workload.service(observed.owner, front(observed, rollout)),
        served_as=[stored.record.resource.model_name for stored in running if stored],
        stuck=stuck_pods(observed, datetime.now(UTC)),
    )


def next_look(observed: Observed, rollout: Rollout) -> float:
    """Seconds until something may have changed without an event."""
    if observed.request.suspended:
        return RESYNC
    waits = [RESYNC]
    if observed.request.obstacle:
        waits.append(RESYNC if observed.request.obstacle.stalls else WAIT)
    for pod in observed.own_pods:  # A pool polls its own, and says when a copy changes.
        record = rollout.records[pod.revision].record if pod.revision in rollout.records else None
        stuck = pod.obstacle or not pod.address or (pod.report and pod.report.obstacles)
        if record and pod.report and (pod.report.edition != record.edition or pod.name == record.examiner):
            waits.append(POLL)
        elif not pod.ready:
            waits.append(WAIT if stuck else POLL)
        elif record:
            waits.append(
                POLL
                if record.state is State.UNDECIDED
                else max(seconds(record.spec.verification.interval) / 2, 1)
            )
    return min(waits)
