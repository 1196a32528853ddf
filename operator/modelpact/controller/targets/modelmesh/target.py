"""Running revisions as InferenceServices: a Job stages the files, and the operator probes a candidate."""

import logging
from dataclasses import replace
from datetime import UTC, datetime

from modelpact.agentapi.record import State
from modelpact.api.schema import Json
from modelpact.controller.targets.base import Target
from modelpact.controller.targets.modelmesh import objects
from modelpact.controller.targets.modelmesh.objects import MeshObjects
from modelpact.controller.targets.modelmesh.observation import read_objects
from modelpact.controller.targets.modelmesh.probing import RETRIES
from modelpact.controller.targets.modelmesh.reports import (
    with_answer,
    with_progress,
    with_replicas,
    with_switch,
)
from modelpact.controller.targets.modelmesh.stages import is_confirmed, needs_job, unswept
from modelpact.controller.targets.modelmesh.status import mesh_details
from modelpact.controller.upgrades.progress import UpgradeNeed
from modelpact.kube.client import JSON_PATCH, ApiError
from modelpact.kube.kinds import INFERENCE_SERVICE, JOB, SERVING_RUNTIME
from modelpact.kube.ownership import is_owned
from modelpact.render.mesh.storage import model_in
from modelpact.revisions.details import StatusDetails
from modelpact.revisions.state import Observed, Plan
from modelpact.revisions.summary import RESYNC, SOON

logger = logging.getLogger(__name__)

# Seconds between reconciles while ModelMesh or a Job is awaited.
ROLLOUT_POLL = 3.0


class ModelMeshTarget(Target):
    _live = MeshObjects()

    async def observe(self, observed: Observed) -> Observed:
        key, prober = self.context.key, self.context.shared.mesh_prober
        live = self._live = await read_objects(self.context)
        blocker = objects.name_conflict(observed, live) or live.blocker
        history, verdicts, now = observed.history, {}, datetime.now(UTC)
        if blocker or observed.request.suspended:
            prober.forget(key)
        else:
            history = with_progress(observed, live)
            ours = {
                name: found for name, found in live.services.items() if is_owned(found, observed.owner.uid)
            }
            if answered := prober.poll(key, history, ours):
                probe, answer = answered
                history = with_answer(history, probe, answer)
                if probe.purpose.is_full and not isinstance(answer, str):
                    verdicts[probe.revision] = answer
        observed = replace(observed, history=with_switch(history, history, now), blocker=blocker)
        return with_replicas(observed, live, verdicts, now)

    def annotate(self, observed: Observed, plan: Plan, now: datetime) -> Plan:
        return replace(plan, history=with_switch(plan.history, observed.history, now))

    async def apply(self, observed: Observed, plan: Plan) -> None:
        self.context.shared.limiter.note(self.context.key, UpgradeNeed.NONE)  # It has no agent to upgrade.
        if plan.frozen:
            return
        owner, children, live = observed.owner, self.context.children, self._live
        runtimes, services = (
            objects.desired_runtimes(owner, plan),
            objects.desired_services(owner, plan, live),
        )
        for runtime in runtimes:
            await children.apply(SERVING_RUNTIME, runtime, live.runtimes.get(_name(runtime)))
        for service in services:
            await self._apply_service(service)
        job = objects.desired_job(owner, plan, live)
        if job and not (live.jobs or live.job_pods):
            await children.apply(JOB, job, None)
        # What serves without a record is left alone, and so is its runtime.
        loaded_on = [model_in(service).get("runtime") for service in live.services.values()]
        for kind, found, kept in (
            (INFERENCE_SERVICE, live.services, [owner.name, *map(_name, services)]),
            (SERVING_RUNTIME, live.runtimes, [*loaded_on, *map(_name, runtimes)]),
            (JOB, live.jobs, [_name(job)] if job else []),
        ):
            for name in found.keys() - kept:
                await children.delete(kind, found[name])

    def details(self, observed: Observed, plan: Plan, now: datetime) -> StatusDetails:
        details = mesh_details(observed, plan, self._live, now)
        return replace(details, requeue_after=RESYNC if plan.frozen else self._requeue_after(plan, details))

    async def cleanup(self) -> bool:
        """Delete the stages, once nothing reads them."""
        context, shared = self.context, self.context.shared
        shared.mesh_prober.forget(context.key)
        sweeps = objects.last_sweep_jobs(context.owner, context.records.read())
        if not (sweeps and await shared.kinds.is_served(INFERENCE_SERVICE)):
            return True
        services = await context.select(INFERENCE_SERVICE)
        if any(is_owned(service, context.owner.uid) for service in services):
            return False
        for folder, job in sweeps.items():
            if any(objects.storage_uri(service).startswith(folder) for service in services):
                continue  # It was orphaned, and goes on serving.
            try:
                await shared.api.create(JOB.path(context.key.namespace), job)
            except ApiError as error:
                if error.status not in (403, 404, 409):  # The namespace is going too, or the Job exists.
                    raise
                logger.info("the stages in %s stay: %s", folder, error)
        return True

    async def _apply_service(self, desired: Json) -> None:
        owner, live = self.context.owner, self._live.services.get(_name(desired))
        if live and not is_owned(live, owner.uid):  # `name_conflict` has found that it may be adopted.
            path = INFERENCE_SERVICE.path(owner.namespace, owner.name)
            live = await self.context.shared.api.patch(
                path, objects.adoption_patch(live, desired), JSON_PATCH
            )
        await self.context.children.apply(INFERENCE_SERVICE, desired, live)

    def _requeue_after(self, plan: Plan, details: StatusDetails) -> float:
        attempted, stable = plan.attempted, plan.history.stable
        if attempted and needs_job(attempted):
            is_running = any(not pod.blocker for pods in self._live.job_pods.values() for pod in pods)
            return SOON if is_running else ROLLOUT_POLL
        is_rolling_out = attempted and attempted.state is not State.REFUSED and details.blocker
        if is_rolling_out or (stable and (stable.mesh_state.unreachable or not is_confirmed(stable))):
            return ROLLOUT_POLL
        due_in = self.context.shared.mesh_prober.seconds_until_due(self.context.key)
        # Past its time, a check is under way or the model is on standby, and either ends with an event.
        return min(
            due_in if stable and due_in > 0 else RESYNC, RETRIES.limit if unswept(plan.history) else RESYNC
        )


def _name(manifest: Json) -> str:
    return str(manifest["metadata"]["name"])
