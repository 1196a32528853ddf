"""One reconcile of a ModelDeployment on ModelMesh."""

import logging
import random
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime

from modelpact.agentapi.record import State
from modelpact.api.deployment import Metadata
from modelpact.api.names import MODEL_LABEL
from modelpact.api.scalars import seconds
from modelpact.api.schema import Json
from modelpact.controller.agents import Agents
from modelpact.controller.modelmesh.inquiries import Inquirer
from modelpact.controller.modelmesh.observation import Observed, observe
from modelpact.controller.modelmesh.plan import (
    adoption,
    last_sweeps,
    name_conflict,
    plan_of,
    storage_uri,
    swept,
)
from modelpact.controller.modelmesh.rollout import Rollout, as_it_stands, asking_for, is_confirmed
from modelpact.controller.modelmesh.status import status_of
from modelpact.controller.modelmesh.verdicts import needs_job, next_inquiry, with_answer, with_news
from modelpact.controller.reporting import report
from modelpact.controller.watches import Watch
from modelpact.kube.children import BlockedError, Children
from modelpact.kube.client import JSON_PATCH, Api, ApiError
from modelpact.kube.conditions import READY, timestamp
from modelpact.kube.discovery import OptionalKinds
from modelpact.kube.kinds import CONFIG_MAP, INFERENCE_SERVICE, JOB, MODEL_DEPLOYMENT, SERVING_RUNTIME
from modelpact.kube.ownership import is_owned
from modelpact.kube.workqueue import Key
from modelpact.render.defaults import Defaults
from modelpact.render.mesh.objects import mesh_of
from modelpact.render.mesh.storage import model_in
from modelpact.render.metadata import labels
from modelpact.render.record import StoredRecord, config_map

logger = logging.getLogger(__name__)

WATCHES = tuple(
    Watch(kind, MODEL_LABEL, MODEL_DEPLOYMENT) for kind in (INFERENCE_SERVICE, SERVING_RUNTIME, JOB)
)
POLL, WAIT, RESYNC = 0.5, 3.0, 300.0
FIRST_RETRY, LAST_RETRY = 0.5, 30.0


@dataclass
class Memory:
    """Only a convenience. A new operator starts without it, and finds all that it needs in the cluster."""

    owner: Metadata
    children: Children
    records: dict[str, StoredRecord] = field(default_factory=dict)
    # By the monotonic clock: when the next routine check is due, and before when nothing is asked again.
    due: float | None = None
    resting_until: float = 0.0
    retry: float = FIRST_RETRY


class Reconciler:
    def __init__(
        self, api: Api, agents: Agents, kinds: OptionalKinds, inquirer: Inquirer, defaults: Defaults
    ) -> None:
        self._api, self._agents, self._kinds = api, agents, kinds
        self._inquirer, self._prober, self._defaults = inquirer, inquirer.prober, defaults
        self._memories: dict[Key, Memory] = {}

    def handles(self, key: Key, manifest: Json | None) -> bool:
        return key in self._memories or bool(manifest and "modelMesh" in manifest["spec"])

    async def reconcile(self, key: Key, manifest: Json | None) -> float | None:
        alive = manifest if manifest and not manifest["metadata"].get("deletionTimestamp") else None
        memory = self._memories.get(key)
        if memory and (alive is None or alive["metadata"]["uid"] != memory.owner.uid):
            self._prober.forget(key)
            if not await self._cleared_away(memory):
                return WAIT
            del self._memories[key]
            return 0 if alive else None
        if alive is None:
            return None
        if memory is None:
            owner = Metadata.model_validate(alive["metadata"])
            memory = self._memories[key] = Memory(owner, Children(self._api, owner))
        return await self._reconcile(key, alive, memory)

    async def _reconcile(self, key: Key, manifest: Json, memory: Memory) -> float:
        observed = await observe(self._api, self._kinds, self._agents, manifest, memory.records)
        request, now = observed.request, datetime.now(UTC)
        rollout, obstacle = as_it_stands(observed.records, request.resource), name_conflict(observed)
        if request.suspended or obstacle or observed.blocker:
            self._prober.forget(key)
        else:
            if request.resource:
                rollout = asking_for(
                    rollout,
                    request.resource,
                    request.samples,
                    self._defaults,
                    timestamp(now),
                    observed.previous.serving_revision,
                )
            rollout = swept(with_news(rollout, observed), observed)
            rollout = self._probed(key, memory, observed, rollout, timestamp(now)).pruned()
            try:
                await self._apply(memory, observed, rollout)
            except BlockedError as obstruction:
                obstacle = obstruction.blocker
        status = status_of(observed, rollout, now, obstacle)
        await report(self._api, MODEL_DEPLOYMENT, manifest, status)
        ready = status.condition(READY)
        refused = request.faults or (rollout.attempted and rollout.attempted.state is State.REFUSED)
        return _next_look(memory, observed, rollout, bool(refused or (ready and ready.status == "True")))

    def _probed(self, key: Key, memory: Memory, observed: Observed, rollout: Rollout, now: str) -> Rollout:
        """Starts the probe that is called for, or takes in its answer."""
        clock, deployed = time.monotonic(), rollout.deployed
        interval = max(seconds(deployed.spec.verification.interval), 1) if deployed else RESYNC
        # A new operator spreads the checks of what is already serving over their intervals.
        memory.due = min(memory.due or clock + random.uniform(0, interval), clock + interval)
        inquiry = next_inquiry(rollout, observed, due=clock >= memory.due)
        if inquiry is None or clock < memory.resting_until:
            self._prober.forget(key)
            return rollout
        stored, service = rollout.records[inquiry.revision], observed.services[inquiry.name]
        tls = mesh_of(rollout.attempted or stored.record).tls
        answer = self._prober.outcome(
            key, inquiry, lambda: self._inquirer.ask(key, inquiry.purpose, stored, service, tls)
        )
        if answer is None:
            return rollout
        # A verdict stays with the prober until its record is written, and the next inquiry differs.
        if isinstance(answer, str) or not inquiry.purpose.is_full:
            self._prober.forget(key)
        if isinstance(answer, str):
            memory.resting_until, memory.retry = clock + memory.retry, min(2 * memory.retry, LAST_RETRY)
        else:
            memory.due, memory.retry = clock + interval, FIRST_RETRY
        return with_answer(rollout, inquiry, answer, now)

    async def _apply(self, memory: Memory, observed: Observed, rollout: Rollout) -> None:
        owner, children, plan = observed.owner, memory.children, plan_of(observed, rollout)
        # Verdicts are written first. If a candidate went before its verdict, a crash would retry it.
        records = [config_map(owner, stored) for stored in rollout.records.values()]
        for record in records:
            await children.apply(CONFIG_MAP, record, observed.config_maps.get(_name(record)))
        memory.records = dict(rollout.records)
        for runtime in plan.runtimes:
            await children.apply(SERVING_RUNTIME, runtime, observed.runtimes.get(_name(runtime)))
        for service in plan.services:
            live = observed.services.get(_name(service))
            if live and not is_owned(live, owner.uid):  # It was found to be ours to take.
                path = INFERENCE_SERVICE.path(owner.namespace, owner.name)
                live = await self._api.patch(path, adoption(live, service), JSON_PATCH)
            await children.apply(INFERENCE_SERVICE, service, live)
        if plan.job and not (observed.jobs or observed.pods):
            await children.apply(JOB, plan.job, None)
        # What serves without a record is left alone, and so is its runtime.
        in_use = [model_in(each).get("runtime") for each in observed.services.values()]
        for kind, found, kept in (
            (INFERENCE_SERVICE, observed.services, [owner.name, *map(_name, plan.services)]),
            (SERVING_RUNTIME, observed.runtimes, [*in_use, *map(_name, plan.runtimes)]),
            (JOB, observed.jobs, [_name(plan.job)] if plan.job else []),
            (CONFIG_MAP, observed.config_maps, list(map(_name, records))),
        ):
            for name in found.keys() - kept:
                await children.delete(kind, found[name])

    async def _cleared_away(self, memory: Memory) -> bool:
        """Removes the stages of a resource that is gone, once nothing reads them. False until then."""
        owner = memory.owner
        sweeps = last_sweeps(owner, (each.record for each in memory.records.values()))
        if not (sweeps and await self._kinds.is_served(INFERENCE_SERVICE)):
            return True
        services = await self._api.select(INFERENCE_SERVICE.path(owner.namespace), labels(owner.name))
        if any(is_owned(each, owner.uid) for each in services):
            return False
        for folder, job in sweeps.items():
            if any(storage_uri(each).startswith(folder) for each in services):
                continue  # It was orphaned, and goes on serving.
            try:
                await self._api.create(JOB.path(owner.namespace), job)
            except ApiError as error:
                if error.status not in (403, 404, 409):  # The namespace is going too, or the Job exists.
                    raise
                logger.info("the stages in %s stay: %s", folder, error)
        return True


def _name(manifest: Json) -> str:
    return str(manifest["metadata"]["name"])


def _next_look(memory: Memory, observed: Observed, rollout: Rollout, settled: bool) -> float:
    """Seconds until something may have changed without an event."""
    attempted, deployed = rollout.attempted, rollout.deployed
    if observed.request.suspended:
        return RESYNC
    if attempted and needs_job(attempted) and not observed.blocker:
        return POLL if any(not pod.blocker for pods in observed.pods.values() for pod in pods) else WAIT
    if not settled or (deployed and (deployed.mesh_state.unreachable or not is_confirmed(deployed))):
        return WAIT
    wait = (memory.due or 0) - time.monotonic()
    # Past its time, a check is under way or the model is on standby, and either ends with an event.
    return min(wait if deployed and wait > 0 else RESYNC, LAST_RETRY if rollout.littering else RESYNC)
