"""The operator dies at the worst moment, or is not there when a pod needs it."""

import pytest

from modelpact.controller.permissions import RULES
from tests.chaos.runs import LONG, long_only, some
from tests.scenarios.pools import Pool
from tests.scenarios.tenant import is_ready, restarts

# The sandbox has none of their controllers. The operator writes them as it does any other child.
FOREIGN = {"serving.kserve.io", "batch", "keda.sh", "gateway.networking.k8s.io"}


@pytest.fixture
def killed(operator):
    """The kinds of write that the operator died after. In the long run it dies after every write."""
    kinds = []

    def kill(write):
        if LONG or write.kind not in kinds:
            kinds.append(write.kind)
            operator.restart()

    operator.relay.after = kill
    yield kinds
    operator.relay.after = lambda write: None
    print(f"The operator was killed {len(kinds)} times, after: {', '.join(dict.fromkeys(kinds))}")


def test_an_operator_killed_after_each_kind_of_write_loses_no_verdict_and_no_request(model, killed, chance):
    before = model.verdicts()

    for step in chance.sample([model.improve, model.spoil], 2):
        step()
        model.settle()

    assert model.verdicts() == sorted([*before, "BatchCrosstalk", "Verified"])
    assert {"patch configmaps Admitted", "patch configmaps Refused", "patch deployments"} <= set(killed)


@long_only
def test_an_operator_killed_after_every_write_that_it_may_make_still_moves_a_model_about(model, killed):
    team = model.team
    model.alarms.add("MetricUnavailable")  # The sandbox has no metrics for an HPA.
    model.improve(replicas=2, triton={"autoscaling": {"maxReplicas": 2}})
    model.settle()
    team.kubectl("set", "env", "deployment/model", "SURPRISE=1")
    team.kubectl("delete", "service/model")
    model.apply(triton={"autoscaling": {"maxReplicas": 3}, "disruptionBudget": {"maxUnavailable": 2}})
    model.settle()

    pool = Pool(team, drainTime="5s")
    model.improve(replicas=1, triton=None, pool={"name": "shared"})
    model.settle()
    model.spoil()
    model.settle()
    model.improve(pool=None)
    model.settle()
    pool.change(replicas=0)

    def config_maps():
        found = team.list("configmaps", label="modelpact.dev/pool=shared")
        return {config_map["metadata"]["name"] for config_map in found}

    model.wait(lambda: config_maps() == {"shared.fallback"}, "the pool to empty")
    team.kubectl("delete", "modelpool", "shared")

    allowed = {
        f"{verb} {resource}"
        for rule in RULES
        for verb in {"create", "patch", "delete"} & {*rule["verbs"]}
        for resource in rule["resources"]
        if not FOREIGN & {*rule["apiGroups"]}
    }
    # It never deletes a Service, and writes nothing for an EndpointContract but its status.
    untried = allowed - {" ".join(kind.split()[:2]) for kind in killed}
    assert untried == {"delete services", "patch endpointcontracts/status"}


def test_with_the_operator_down_a_deployment_scales_and_its_pods_and_containers_come_back(
    model, operator, chance
):
    team = model.team

    def both_serve():
        pods = team.pods()
        return len(pods) == 2 and all(map(is_ready, pods)) and pods

    operator.kill()
    try:
        team.kubectl("scale", "deployment/model", "--replicas=2")
        for part in some(chance, ["pod", "triton", "agent"], short=1):
            pod = chance.choice(model.wait(both_serve, "two pods to serve"))
            name = pod["metadata"]["name"]
            model.clients.resume()
            if part == "pod":
                team.kubectl("delete", "pod", name, "--wait=false")
                continue
            if part == "triton":
                model.clients.excuse(pod)
            team.cluster.kill(pod, part)
            count = restarts(pod)[part] + 1
            model.wait(
                lambda name=name, part=part, count=count: restarts(team.find("pods", name))[part] == count,
                f"{part} to start again",
            )
        model.wait(both_serve, "two pods to serve")
        model.clients.resume()
    finally:
        operator.start()
    model.settle()
