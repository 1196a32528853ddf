"""One reconcile of a ModelDeployment."""

import json
import math
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

from modelpact.api.deployment import Metadata
from modelpact.api.names import MODEL_LABEL
from modelpact.api.schema import Json
from modelpact.controller import companions, metrics
from modelpact.controller.deployments.desired import desired_companions, desired_deployment, desired_service
from modelpact.controller.deployments.moves import front
from modelpact.controller.deployments.observation import Observed, Observer
from modelpact.controller.deployments.pace import WAIT, next_look, poll_period, stale_mounts
from modelpact.controller.deployments.replace import with_replacement
from modelpact.controller.deployments.rollout import Rollout, as_it_stands, decide
from modelpact.controller.deployments.routes import withheld_routes
from modelpact.controller.deployments.status import status_of
from modelpact.controller.deployments.upgrade import after, upgrade_step
from modelpact.controller.modelmesh import reconciler as modelmesh
from modelpact.controller.modelpool import membership
from modelpact.controller.modelpool.cache import PlacementCache
from modelpact.controller.pod_patches import refresh_mount
from modelpact.controller.polls import Polls
from modelpact.controller.reporting import report
from modelpact.controller.upgrades.limiter import UpgradeLimiter
from modelpact.controller.upgrades.progress import UPGRADE_POLL, UpgradeNeed, UpgradeStep
from modelpact.controller.watches import Watch
from modelpact.kube.children import BlockedError, Children
from modelpact.kube.client import Api
from modelpact.kube.conditions import ConditionValue
from modelpact.kube.kinds import CONFIG_MAP, DEPLOYMENT, MODEL_DEPLOYMENT, POD, SERVICE
from modelpact.kube.workqueue import Key
from modelpact.render.defaults import Defaults
from modelpact.render.pod import record_name
from modelpact.render.record import config_map

WATCHES = (
    *(Watch(kind, MODEL_LABEL, MODEL_DEPLOYMENT) for kind in (DEPLOYMENT, SERVICE, CONFIG_MAP, POD)),
    *companions.WATCHES,
    *modelmesh.WATCHES,
)


@dataclass
class Memory:
    """Only a convenience. A new operator starts without it, and finds all that it needs in the cluster."""

    uid: str
    children: Children
    companions: companions.Companions
    # The ConfigMaps in use, to put back if somebody deletes or edits one. As JSON they take a tenth the room.
    records: dict[str, str] = field(default_factory=dict)


class Reconciler:
    def __init__(
        self,
        api: Api,
        observer: Observer,
        polls: Polls,
        defaults: Defaults,
        board: PlacementCache,
        turns: UpgradeLimiter,
        on_mesh: modelmesh.Reconciler,
    ) -> None:
        self._api, self._observer, self._polls = api, observer, polls
        self._defaults, self._board, self._turns, self._on_mesh = defaults, board, turns, on_mesh
        self._memories: dict[Key, Memory] = {}

    async def reconcile(self, key: Key) -> float | None:
        self._polls.stop(key)
        manifest = await self._api.find(MODEL_DEPLOYMENT.path(key.namespace, key.name))
        if self._on_mesh.handles(key, manifest):  # A resource cannot move to or from ModelMesh.
            self._forget(key)  # An earlier resource of this name may have been ours.
            return await self._on_mesh.reconcile(key, manifest)
        if manifest is None or manifest["metadata"].get("deletionTimestamp"):
            self._forget(key)  # The garbage collector removes the children.
            return None
        return await self._reconcile(key, manifest, self._memory(key, manifest))

    async def _reconcile(self, key: Key, manifest: Json, memory: Memory) -> float:
        observed = await self._observer.observe(key, manifest, memory.children, memory.records)
        if (pools := self._board.tables(key, membership.pools_of(observed))) is None:
            return WAIT
        observed, now = membership.with_copies(observed, pools), datetime.now(UTC)
        rollout, step, obstacle = as_it_stands(observed), UpgradeStep(), None
        if not observed.request.suspended:
            rollout, step = self._decide(key, observed, now)
            try:
                await self._apply(memory, observed, rollout)
            except BlockedError as obstruction:
                obstacle = obstruction.blocker
        claims = await _keep_companions(memory.companions, observed, rollout, pools, now)
        self._turns.note(key, step.need)
        # A pool hears only of what is written, so that no restart of the operator takes a verdict back.
        wishes = membership.wishes_of(observed, as_it_stands(observed) if obstacle else rollout, pools)
        self._board.post(key, observed.owner.uid, wishes)
        observed = membership.with_shortfall(observed, rollout, pools, wishes)
        status = status_of(observed, rollout, now, obstacle, claims | step.conditions)
        await report(self._api, MODEL_DEPLOYMENT, manifest, status)
        timings = {pod.name: pod.report.timings if pod.report else None for pod in observed.pods}
        metrics.note_timings(key, timings)
        if not observed.request.suspended:
            self._polls.start(key, observed.own_pods, poll_period(observed, rollout))
        wait = min(
            next_look(observed, rollout, now),
            UPGRADE_POLL if step.need is UpgradeNeed.UNDER_WAY else math.inf,
        )
        return min(wait, WAIT) if obstacle or memory.companions.is_blocked else wait

    def _decide(self, key: Key, observed: Observed, now: datetime) -> tuple[Rollout, UpgradeStep]:
        rollout = with_replacement(observed, decide(observed, self._defaults), now)
        step = upgrade_step(observed, rollout, self._turns.policy, self._turns.is_granted(key), now)
        return after(step, rollout, self._defaults.image_pull_secrets), step

    def _memory(self, key: Key, manifest: Json) -> Memory:
        if key not in self._memories or self._memories[key].uid != manifest["metadata"]["uid"]:
            owner = Metadata.model_validate(manifest["metadata"])
            children = Children(self._api, owner)
            find = partial(self._observer.companion, key, children)
            self._memories[key] = Memory(owner.uid, children, companions.Companions(find, children))
        return self._memories[key]

    def _forget(self, key: Key) -> None:
        self._memories.pop(key, None)
        self._board.post(key, None, {})
        self._turns.note(key, UpgradeNeed.NONE)

    async def _apply(self, memory: Memory, observed: Observed, rollout: Rollout) -> None:
        owner, children = observed.owner, memory.children
        children.require_ours(DEPLOYMENT, observed.deployment)
        children.require_ours(SERVICE, observed.service)
        # Verdicts are written first. If a refused pod went before its verdict, a crash would retry it.
        unwanted = dict(observed.config_maps)
        records = {revision: config_map(owner, stored) for revision, stored in rollout.records.items()}
        for record in records.values():
            await children.apply(CONFIG_MAP, record, unwanted.pop(record["metadata"]["name"], None))
        in_use = {each.revision for each in (*observed.pods, rollout.attempted, rollout.deployed) if each}
        memory.records = {revision: json.dumps(records[revision]) for revision in in_use & records.keys()}
        for pod, awaited in stale_mounts(observed, rollout):
            await refresh_mount(self._api, owner.namespace, pod.name, awaited.config_hash)
        await children.apply(SERVICE, desired_service(observed, rollout), observed.service)
        if desired := desired_deployment(observed, rollout, self._defaults):
            await children.apply(DEPLOYMENT, desired, observed.deployment)
        elif observed.deployment and front(observed, rollout):
            await children.delete(DEPLOYMENT, observed.deployment)
        mounted = {record_name(owner.name, pod.revision) for pod in observed.pods}
        for name in unwanted.keys() - mounted:
            await children.delete(CONFIG_MAP, unwanted[name])


async def _keep_companions(
    keeper: companions.Companions,
    observed: Observed,
    rollout: Rollout,
    pools: membership.Tables,
    now: datetime,
) -> dict[str, ConditionValue]:
    """Return the companions' conditions. A route that may not exist goes even from a suspended resource."""
    withheld = withheld_routes(observed, rollout, {name: table.spec for name, table in pools.items()})
    desired = None if observed.request.suspended else desired_companions(observed, rollout, now)
    if desired is None:
        await keeper.remove(observed.owner, withheld)
        claims = companions.as_they_stood(observed.previous)
    else:
        claims = await keeper.keep(observed.owner, [each for each in desired if each["kind"] not in withheld])
    return claims | ({companions.ROUTES_READY: next(iter(withheld.values()))} if withheld else {})
