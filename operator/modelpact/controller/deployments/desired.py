"""The children that a rollout calls for. No I/O."""

from datetime import datetime

from modelpact.agentapi.record import Record, State
from modelpact.agentapi.replacement import ReplacementPhase
from modelpact.api.operation import UpdateStrategy
from modelpact.api.schema import Json
from modelpact.controller.deployments.capacity import stuck_pods
from modelpact.controller.deployments.moves import front, settled_on
from modelpact.controller.deployments.observation import Observed
from modelpact.controller.deployments.rollout import Rollout
from modelpact.controller.deployments.upgrade import trial_template
from modelpact.controller.replacement import is_in
from modelpact.kube.ownership import is_owned
from modelpact.render import workload
from modelpact.render.children import companions_of
from modelpact.render.defaults import Defaults


def desired_deployment(observed: Observed, rollout: Rollout, defaults: Defaults) -> Json | None:
    owner, request = observed.owner, observed.request
    deployed = rollout.deployed
    if running := settled_on(None, observed, rollout) if deployed and deployed.pool else deployed:
        if trial := trial_template(running, defaults.image_pull_secrets):
            # No pod is stopped for an agent that has yet to prove itself.
            return workload.deployment(owner, trial, request.replicas, UpdateStrategy.SURGE)
        return workload.deployment(owner, running.template, request.replicas, _strategy(observed, running))
    # Nothing is fit to run, so the GPUs are given back. Pods that serve without a record are left alone.
    latest = next(iter(rollout.records.values()), None)
    if latest and not latest.record.pool and not deployed and not any(pod.ready for pod in observed.pods):
        return workload.deployment(owner, latest.record.template, 0)
    return None


def _strategy(observed: Observed, running: Record) -> UpdateStrategy:
    if is_in(running.replacement, ReplacementPhase.RESTORED):
        return UpdateStrategy.SURGE
    others = [pod for pod in observed.own_pods if pod.revision != running.revision]
    admitted = {
        revision for revision, stored in observed.records.items() if stored.record.state is State.ADMITTED
    }
    # Surge would keep pods that can never serve, and their GPUs, until a new one is ready.
    if others and not any(pod.ready or pod.revision in admitted for pod in others):
        return UpdateStrategy.REPLACE
    return observed.request.target.update_strategy


def serves_sequences(observed: Observed, rollout: Rollout) -> bool:
    """Whether a revision that runs, or is about to, keeps state between a client's requests."""
    running = (rollout.records.get(pod.revision) for pod in observed.pods)
    records = (rollout.deployed, *(stored.record for stored in running if stored))
    return any(record.is_sequential for record in records if record)


def desired_service(observed: Observed, rollout: Rollout) -> Json:
    sequential = serves_sequences(observed, rollout)
    return workload.service(observed.owner, front(observed, rollout), sequential=sequential)


def desired_companions(observed: Observed, rollout: Rollout, now: datetime) -> list[Json] | None:
    """None leaves them as they are. No route is made to a Service that is somebody else's."""
    resource, service = observed.request.written, observed.service
    if resource is None or (service and not is_owned(service, observed.owner.uid)):
        return None
    running = (observed.records.get(pod.revision) for pod in observed.pods)
    return companions_of(
        resource,
        desired_service(observed, rollout),
        served_as=[stored.record.resource.model_name for stored in running if stored],
        stuck=stuck_pods(observed, now),
    )
