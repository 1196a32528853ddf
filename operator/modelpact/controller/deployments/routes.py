"""The routes that a resource may not have, since they would leak a model or split a sequence. No I/O."""

from collections.abc import Mapping

from modelpact.api.pool import PoolSpec
from modelpact.controller.companions import GRPC_ROUTE, HTTP_ROUTE
from modelpact.controller.conditions import Claim, advice
from modelpact.controller.deployments.desired import serves_sequences
from modelpact.controller.deployments.moves import front
from modelpact.controller.deployments.observation import Observed
from modelpact.controller.deployments.rollout import Rollout
from modelpact.render.exposure import shared_grpc_route_fault, split_sequence_fault


def withheld_routes(
    observed: Observed, rollout: Rollout, pools: Mapping[str, PoolSpec | None]
) -> dict[str, Claim]:
    """Return, by kind, the routes that must not exist, each with the RoutesReady condition that says why."""
    if (resource := observed.request.written) is None:
        return {}
    faults = {}
    # A route goes before a move into a pool, and comes back only after a move out of it.
    for pool in filter(None, (front(observed, rollout), rollout.deployed.pool if rollout.deployed else None)):
        if fault := shared_grpc_route_fault(resource.spec, pool, pools.get(pool)):
            faults[GRPC_ROUTE.name] = Claim(False, "GrpcRoutesNotAllowed", advice([fault]))
    if serves_sequences(observed, rollout) and (fault := split_sequence_fault(resource.spec)):
        claim = Claim(False, "SequenceNeedsOnePod", advice([fault]))
        faults |= {HTTP_ROUTE.name: claim, GRPC_ROUTE.name: claim}
    return faults
