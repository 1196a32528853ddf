"""A resource's Deployment and pods as they are, and the Deployment that a plan calls for. No I/O."""

from dataclasses import dataclass

from modelpact.agentapi.record import Record, ReplacementPhase, State
from modelpact.api.schema import Json
from modelpact.api.targets import UpdateStrategy
from modelpact.controller.pods import Pod
from modelpact.render import children
from modelpact.render.defaults import Defaults
from modelpact.render.pod import with_agent
from modelpact.revisions.location import Location
from modelpact.revisions.replacement import is_in
from modelpact.revisions.state import Observed, Plan, RolloutRole

OWN_PODS = Location()


@dataclass(frozen=True)
class Workload:
    deployment: Json | None = None
    # The oldest first.
    pods: tuple[Pod, ...] = ()
    # Pods that are being deleted, and hold their GPUs until they have stopped.
    terminating: tuple[Pod, ...] = ()


def desired_deployment(observed: Observed, plan: Plan, defaults: Defaults) -> Json | None:
    """Render the Deployment of the newest revision. Kubernetes keeps old pods until new ones are ready."""
    owner = observed.owner
    if desired := plan.find(
        RolloutRole.CANDIDATE, RolloutRole.STABLE, RolloutRole.DRAINING, location=OWN_PODS
    ):
        record = plan.history[desired.revision]
        if record.upgrade and record.upgrade.on_trial:
            # No pod is stopped for an agent that has yet to become ready once.
            template = with_agent(record.template, record.upgrade.image, defaults.image_pull_secrets)
            return children.deployment(owner, template, desired.replicas, UpdateStrategy.SURGE)
        return children.deployment(owner, record.template, desired.replicas, _strategy(observed, record))
    # Nothing is fit to run, so the GPUs are given back. Pods that serve without a record are left alone.
    newest, serves = plan.history.newest, any(replica.ready for replica in observed.replicas)
    if newest and Location.of(newest.spec) == OWN_PODS and not plan.desired and not serves:
        return children.deployment(owner, newest.template, 0)
    return None


def _strategy(observed: Observed, record: Record) -> UpdateStrategy:
    if is_in(record.replacement, ReplacementPhase.RESTORED):
        return UpdateStrategy.SURGE
    own = (replica for replica in observed.replicas if replica.location == OWN_PODS)
    others = [replica for replica in own if replica.revision != record.revision]
    admitted = {old.revision for old in observed.history if old.state is State.ADMITTED}
    # Surge would keep pods that can never serve, and their GPUs, until a new one is ready.
    if others and not any(replica.ready or replica.revision in admitted for replica in others):
        return UpdateStrategy.REPLACE
    return observed.request.triton.update_strategy
