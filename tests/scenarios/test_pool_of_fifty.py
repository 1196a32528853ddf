import pytest

from tests.scenarios.cluster import eventually
from tests.scenarios.pools import Pool
from tests.scenarios.tenant import CONTRACT, GROUP, condition

FACTORS = {f"times-{factor}": factor for factor in range(1, 51)}


def test_fifty_models_run_on_a_pool_that_names_only_its_two_pods(team):
    if team.cluster.has_services:
        pytest.skip("the kubelet adds nothing to it but four gigabytes of load")
    pool = Pool(team, plain=True, replicas=2)
    pool.wait()

    def member(name, factor):
        team.multiplier(factor)
        model = {"uri": (team.folder / "model.onnx").rename(team.folder / f"{name}.onnx").as_uri()}
        spec = {"model": model, "contract": CONTRACT, "pool": {"name": pool.name}}
        return team.manifest("modelpact.dev/v1alpha1", "ModelDeployment", name, spec=spec)

    def ready():
        return sum(
            condition(each, "Ready").get("status") == "True" for each in team.list("modeldeployments", GROUP)
        )

    team.cluster.apply(*(member(*each) for each in FACTORS.items()))
    eventually(lambda: pool.wait()["models"]["serving"] == 50, "fifty models to serve", patience=480)
    eventually(lambda: ready() == 50, "all to be Ready")

    assert {name: team.ask(name) for name in FACTORS} == FACTORS
    served = [sum(key.startswith("serves.") for key in pod["metadata"]["labels"]) for pod in pool.pods()]
    assert served == [25, 25]
    assert list(pool.restarts().values()) == [{"triton": 0, "agent": 0}] * 2
    assert pool.wait()["memory"]["used"] == "3.13Gi"
    team.kubectl("delete", "modelpool", pool.name)
    team.kubectl("delete", "pods", "--all", "--now", "--wait=false")  # Or they would drain for a minute.
    team.wait("Reconciling", reason="PoolNotFound", name="times-1")
