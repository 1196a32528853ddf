"""The routes that a resource may not have, since they would leak a model or split a sequence. No I/O."""

from collections.abc import Mapping

from modelpact.api.pool import PoolSpec
from modelpact.controller.deployments.desired import serves_sequences
from modelpact.controller.deployments.moves import front
from modelpact.controller.deployments.observation import Observed
from modelpact.controller.deployments.rollout import Rollout
from modelpact.kube.conditions import ConditionValue, advice
from modelpact.render import exposure


def withheld_routes(
    observed: Observed, rollout: Rollout, pools: Mapping[str, PoolSpec | None]
) -> dict[str, ConditionValue]:
    """Return, by kind, the routes that must not exist, each with the RoutesReady condition that says why."""
    if (resource := observed.request.written) is None:
        return {}
    # A route goes before a move into a pool, and comes back only after a move out of it.
    names = (front(observed, rollout), rollout.deployed.pool if rollout.deployed else None)
    concerned = {name: pools.get(name) for name in names if name}
    withheld = exposure.withheld_routes(
        resource.spec, concerned, sequential=serves_sequences(observed, rollout)
    )
    return {
        kind: ConditionValue(False, reason, advice([fault])) for kind, (reason, fault) in withheld.items()
    }
