"""Two operators, and the leader is frozen or cut off with a write on its way."""

from types import SimpleNamespace

import pytest

from modelpact.controller.pod_patches import REFRESH_ANNOTATION
from modelpact.kube.lease import RENEW_DEADLINE
from tests.chaos.operators import relayed
from tests.chaos.runs import in_pools_too, some
from tests.scenarios.cluster import SYSTEM, eventually

pytestmark = in_pools_too

TAKEOVER = 20
RBAC = "rbac.authorization.k8s.io"


@pytest.fixture(scope="module")
def operator(tenant):
    rule = {
        "apiGroups": ["coordination.k8s.io"],
        "resources": ["leases"],
        "verbs": ["get", "create", "patch"],
    }
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": "leader"},
        "subjects": [{"kind": "ServiceAccount", "name": "modelpact", "namespace": SYSTEM}],
    }
    tenant.cluster.apply(
        tenant.manifest(f"{RBAC}/v1", "Role", "leader", rules=[rule]),
        tenant.manifest(f"{RBAC}/v1", "RoleBinding", "leader", **binding),
    )
    flag = f"--lease={tenant.namespace}/leader"
    with relayed(tenant, flag) as leader:
        eventually(lambda: claims(leader), "the first operator to lead")
        with relayed(tenant, flag) as standby:
            yield SimpleNamespace(leader=leader, standby=standby)


def claims(operator):
    return [call for call in operator.relay.lease_calls if call.method != "GET" and call.status < 300]


def test_a_standby_takes_over_in_time_and_no_stale_write_lands_over_a_newer_one(model, operator, chance):
    for frozen in some(chance, [True, False], short=1):
        old, new = operator.leader, operator.standby
        eventually(lambda new=new: new.relay.lease_calls, "the standby to watch the Lease")
        assert new.relay.writes == []

        lose_leader(model, old, frozen, chance)
        require_takeover(model, old, new)
        model.improve()
        model.settle()

        landed = landing(model.team, old.relay, new.relay)
        assert not landed, f"stale writes landed over newer ones: {landed}"
        require_exit(old, frozen)
        model.settle()

        old.relay.mend()
        old.relay.writes.clear()
        old.relay.lease_calls.clear()
        old.start()
        operator.leader, operator.standby = new, old


def lose_leader(model, leader, frozen, chance):
    """At one of the writes that follow a broken revision, which then stays on its way."""
    left = [chance.randint(1, 3)]

    def strike(write):
        left[0] -= 1
        if left[0] == 0:
            leader.relay.cut()
            if frozen:
                leader.freeze()

    leader.relay.before = strike
    model.spoil()
    model.wait(lambda: leader.relay.held, "the leader to be lost")


def require_takeover(model, old, new):
    """From the last renewal to the new leader's first write, less what the machine kept it waiting."""
    starved = new.starved()
    model.improve()
    first = model.wait(lambda: new.relay.writes[0], "the standby to get to work")
    renewal, claim = claims(old)[-1], claims(new)[0]
    # Between the poll that sees the last renewal and the one before the claim, a slow call delays nothing.
    polls = [call for call in new.relay.lease_calls if renewal.began <= call.ended <= claim.began]
    waits = ((renewal.ended, polls[0].ended), (polls[-2].began, first.began))
    excused = new.starved() - starved + sum(new.relay.waited(*span) for span in waits)
    took = first.began - renewal.ended
    print(f"The takeover took {took:.1f} s, of which the machine caused {excused:.1f}")
    assert took - excused < TAKEOVER
    assert claim.began - renewal.began > RENEW_DEADLINE, "two operators led at once"


def landing(team, old, new):
    """Delivers the held writes, and all earlier ones again, which tries every kind. Gives those that harm."""
    landed = []
    for write in [*old.held, *old.writes]:
        if REFRESH_ANNOTATION.encode() in write.body and write.resource == "pods":
            continue  # Any change of it makes the kubelet read the record again, and nothing reads its value.
        rewritten = write.status or any(other.path == write.path and other.had_effect for other in new.writes)
        if rewritten and team.cluster.get(write.path) and (late := old.deliver(write)).had_effect:
            landed.append(late.kind)
    old.held.clear()
    return landed


def require_exit(old, frozen):
    """Woken, it believes that it leads. It must find out before it writes."""
    written = len(old.relay.writes)
    if frozen:
        old.relay.mend()
        old.thaw()
    assert old.process.wait(60) != 0
    assert [write.kind for write in old.relay.writes[written:] if write.had_effect] == []
    old.kill()
