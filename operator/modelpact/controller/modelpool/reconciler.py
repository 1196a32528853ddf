"""One reconcile of a ModelPool."""

import secrets
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from pydantic import ValidationError

from modelpact.agentapi.assignments import Assignment, PodAssignments, PoolFallback
from modelpact.agentapi.report import Phase
from modelpact.api.deployment import Metadata
from modelpact.api.names import POOL_LABEL, SERVES_PREFIX
from modelpact.api.pool import ModelPool, PoolSpec
from modelpact.api.schema import Json
from modelpact.contract.catalogue import INVALID_SPEC
from modelpact.contract.validation import violations_in
from modelpact.controller.agents import Agents
from modelpact.controller.companions import BUDGET
from modelpact.controller.empty_fields import empty_switches
from modelpact.controller.modelpool import fallback, names
from modelpact.controller.modelpool.cache import PlacementCache
from modelpact.controller.modelpool.fleet import Fleet, arrange, stuck_pods
from modelpact.controller.modelpool.members import placement_statuses
from modelpact.controller.modelpool.observation import Observed, PoolPod, observe
from modelpact.controller.modelpool.plan import Plan, as_seated, decide
from modelpact.controller.modelpool.requests import PlacementRequest, PlacementStatus
from modelpact.controller.modelpool.status import status_of
from modelpact.controller.modelpool.upgrade import as_rollout, with_mark
from modelpact.controller.pod_patches import UPGRADE_ANNOTATION, mark, refresh_mount
from modelpact.controller.pods import is_alive
from modelpact.controller.reporting import previous_status, report
from modelpact.controller.upgrades.limiter import UpgradeLimiter
from modelpact.controller.upgrades.progress import UPGRADE_POLL, UpgradeNeed, UpgradeStep
from modelpact.controller.watches import Watch
from modelpact.kube.blockers import Blocker
from modelpact.kube.children import BlockedError, Children
from modelpact.kube.client import Api
from modelpact.kube.conditions import advice
from modelpact.kube.kinds import CONFIG_MAP, MODEL_POOL, POD
from modelpact.kube.workqueue import Key
from modelpact.render.assignments import assignments_hash, pages
from modelpact.render.defaults import Defaults
from modelpact.render.pool import budget_name, pool_budget, pool_pod, pool_revision

WATCHES = tuple(Watch(kind, POOL_LABEL, MODEL_POOL) for kind in (POD, CONFIG_MAP))
# What an agent finds raises no event, so even a quiet pool is looked at.
POLL, WAIT, IDLE = 0.5, 2.0, 15.0
# A kubelet may turn every pod down at once. One that it has is kept this long, and not replaced until then.
COOLING = timedelta(seconds=30)


@dataclass
class Memory:
    """Only a convenience. A new operator starts without it, and finds all that it needs in the cluster."""

    uid: str
    children: Children
    # To put back if somebody deletes or edits their ConfigMaps: by pod, and by served name.
    seatings: dict[str, PodAssignments] = field(default_factory=dict)
    owners: Mapping[str, str] | None = None
    # Why the API server did not take the last pod.
    refusal: Blocker | None = None


class Reconciler:
    def __init__(
        self, api: Api, agents: Agents, defaults: Defaults, board: PlacementCache, turns: UpgradeLimiter
    ) -> None:
        self._turns = turns
        self._api, self._agents, self._defaults, self._board = api, agents, defaults, board
        self._memories: dict[Key, Memory] = {}

    async def reconcile(self, key: Key) -> float | None:
        manifest = await self._api.find(MODEL_POOL.path(key.namespace, key.name))
        if manifest is None or manifest["metadata"].get("deletionTimestamp"):
            self._memories.pop(key, None)  # The garbage collector removes the children.
            self._board.publish(key, None, {})
            self._turns.note(key, UpgradeNeed.NONE)
            return None
        pool = Metadata.model_validate(manifest["metadata"])
        if key not in self._memories or self._memories[key].uid != pool.uid:
            self._memories[key] = Memory(pool.uid, Children(self._api, pool))
        memory, (spec, obstacle) = self._memories[key], _read(manifest)
        observed = await observe(self._api, self._agents, pool, memory.seatings)
        pods, wishes, now = observed.pods, self._board.wishes(key), datetime.now(UTC)
        owners = names.owners_in(pool.name, observed.config_maps) if memory.owners is None else memory.owners
        stored = fallback.fallback_in(pool.name, observed.config_maps)
        if spec and (faults := list(empty_switches(manifest))):
            obstacle = Blocker(INVALID_SPEC.name, advice(faults), stalls=True)
            spec = fallback.spec_as_it_ran(spec, pods, stored)
        if spec:
            last_ready = fallback.next_fallback(stored, spec, pods, memory.refusal, now)
            running = fallback.spec_to_run(spec, last_ready)
            pods, step = with_mark(running, pods, self._turns.policy, self._turns.is_granted(key), now)
            if await self._mark(observed, pods):
                return 0  # What was read of those pods is out of date.
            strategy, pods = as_rollout(running, pods)
            rolling = running.replace(update_strategy=strategy)
            fleet = arrange(rolling, pool_revision(running), pods, observed.evicting, now)
            plan = decide(rolling, pods, fleet, wishes, owners, now)
        else:
            step, fleet, plan = UpgradeStep(), None, Plan(as_seated(pods, {}, now), {}, owners)
        self._turns.note(key, step.need)
        members = placement_statuses(pool.name, pods, plan, wishes)
        self._board.publish(key, spec, members)
        if spec and fleet:
            try:
                await self._seat(memory, pool, observed, plan, wishes)
                await self._keep_fallback(memory.children, pool, observed, last_ready)
                defaults = fallback.defaults_for(running, observed.pods, last_ready, self._defaults)
                await self._scale(memory.children, pool, running, observed, fleet, defaults, now)
                await self._keep_budget(memory.children, pool, spec, stuck_pods(spec, pods, now))
            except BlockedError as obstruction:
                obstacle = obstruction.blocker
            memory.refusal, obstacle = obstacle, fallback.update_obstacle(last_ready, pods, obstacle)
        status = status_of(
            pool, spec, pods, fleet, plan, members, previous_status(manifest), obstacle, now, step.conditions
        )
        await report(self._api, MODEL_POOL, manifest, status)
        return min(
            next_look(pods, members, memory.seatings),
            UPGRADE_POLL if step.need is UpgradeNeed.UNDER_WAY else IDLE,
        )

    async def _mark(self, observed: Observed, pods: Sequence[PoolPod]) -> bool:
        """Whether any pod's mark had to change."""
        changed = [new for old, new in zip(observed.pods, pods, strict=True) if old.upgrade != new.upgrade]
        for pod in changed:
            text = pod.upgrade.model_dump_json(exclude_none=True) if pod.upgrade else None
            await mark(self._api, observed.manifests[pod.name], annotations={UPGRADE_ANNOTATION: text})
        return bool(changed)

    async def _seat(
        self,
        memory: Memory,
        pool: Metadata,
        observed: Observed,
        plan: Plan,
        wishes: Mapping[str, PlacementRequest | None],
    ) -> None:
        orders = {
            each.order.name: each.order.text for wish in wishes.values() if wish for each in wish.versions
        }
        seats, unwanted = plan.by_pod(), dict(observed.config_maps)
        unwanted.pop(fallback.config_map_name(pool.name), None)
        # Owners go first: no pod is given a name that the next operator could give to another member.
        for page in names.config_maps_for(pool, plan.owners):
            await memory.children.apply(CONFIG_MAP, page, unwanted.pop(page["metadata"]["name"], None))
        memory.owners = plan.owners
        memory.seatings = {
            pod.name: memory.seatings.get(pod.name) or PodAssignments(assignments=dict(pod.assignments))
            for pod in observed.pods
        }
        for pod in observed.pods:
            # Labels go first: no agent is told to unload what a Service still selects it for.
            if changes := label_changes(pool.name, pod, seats[pod.name], wishes.keys()):
                await mark(self._api, observed.manifests[pod.name], labels=changes)
            seating = PodAssignments(assignments=seats[pod.name])
            complete = all(file in orders for seat in seating.assignments.values() for file in seat.manifests)
            for page in pages(
                pool, pod.name, seating, orders if complete else observed.orders_of(pod.name) | orders
            ):
                await memory.children.apply(CONFIG_MAP, page, unwanted.pop(page["metadata"]["name"], None))
            memory.seatings[pod.name] = seating
            if pod.report and pod.report.config_hash != (edition := assignments_hash(seating)):
                await refresh_mount(self._api, pool.namespace, pod.name, edition)
        for page in unwanted.values():
            await memory.children.delete(CONFIG_MAP, page)

    async def _keep_fallback(
        self, children: Children, pool: Metadata, observed: Observed, last_ready: PoolFallback | None
    ) -> None:
        if last_ready:
            live = observed.config_maps.get(fallback.config_map_name(pool.name))
            await children.apply(CONFIG_MAP, fallback.config_map_for(pool, last_ready), live)

    async def _scale(
        self,
        children: Children,
        pool: Metadata,
        spec: PoolSpec,
        observed: Observed,
        fleet: Fleet,
        defaults: Defaults,
        now: datetime,
    ) -> None:
        missing = fleet.missing
        for pod in observed.pods:
            # It was empty before this reconcile, so it has no client to wait for.
            if pod.name in fleet.retiring and not pod.assignments and not pod.labelled:
                await children.delete(POD, observed.manifests[pod.name], grace=1)
        for manifest in observed.manifests.values():
            if not is_alive(manifest) and not manifest["metadata"].get("deletionTimestamp"):
                if now - datetime.fromisoformat(manifest["metadata"]["creationTimestamp"]) < COOLING:
                    missing -= 1
                else:
                    await children.delete(POD, manifest)
        for _ in range(missing):
            await children.apply(POD, pool_pod(pool, spec, secrets.token_hex(3), defaults), None)

    async def _keep_budget(self, children: Children, pool: Metadata, spec: PoolSpec, stuck: int) -> None:
        live = await self._api.find(BUDGET.path(pool.namespace, budget_name(pool.name)))
        if spec.disruption_budget.enabled:
            await children.apply(BUDGET, pool_budget(pool, spec, stuck), live)
        elif live:
            await children.delete(BUDGET, live)


def _read(manifest: Json) -> tuple[PoolSpec | None, Blocker | None]:
    try:
        return ModelPool.model_validate(manifest | {"status": {}}).spec, None
    except ValidationError as error:
        return None, Blocker(INVALID_SPEC.name, advice(list(violations_in(error, ModelPool))), stalls=True)


def label_changes(
    pool: str, pod: PoolPod, seats: Mapping[str, Assignment], spoken: Set[str]
) -> dict[str, str | None]:
    wanted = {name for name, seat in seats.items() if not seat.leaving and pod.has_loaded(name, seat.uid)}
    # The operator before this one may have taken a label off, and died before it wrote down why.
    wanted &= spoken | pod.labelled
    return {SERVES_PREFIX + name: pool if name in wanted else None for name in wanted ^ pod.labelled}


def next_look(
    pods: tuple[PoolPod, ...], members: Mapping[str, PlacementStatus], seatings: Mapping[str, PodAssignments]
) -> float:
    """Seconds until something may have changed without an event."""
    waits = [IDLE if pods else WAIT]
    for pod in pods:
        seating = seatings.get(pod.name)
        if pod.report and seating and pod.report.config_hash != assignments_hash(seating):
            waits.append(POLL)
        elif not pod.pod.ready or not pod.report or any(seat.leaving for seat in pod.assignments.values()):
            waits.append(WAIT)
    for copy in (copy for each in members.values() for copy in each.copies if copy.report):
        assert copy.report
        if not copy.ready or copy.report.phase is not Phase.SERVING:
            waits.append(WAIT if copy.report.blockers else POLL)
    if any(version.awaited for each in members.values() if each.wish for version in each.wish.versions):
        waits.append(POLL)
    return min(waits)
