"""Pods and a pool install each model's own packages, from the admin's index, and keep to the lock."""

import json
from contextlib import contextmanager

import pytest

from tests.scenarios.cluster import eventually
from tests.scenarios.pools import Pool
from tests.scenarios.tenant import codes, condition, is_ready
from tests.servers.index import package_index

pytestmark = pytest.mark.alone

PASSWORD = "the index's password"
# It multiplies by the version of `factor` that it has.
PREDICT = "import factor\nreturn {'scores': inputs['features'] * np.float32(factor.VERSION)}"


@contextmanager
def private_index(team):
    """An index with versions 2 and 3 of `factor`, whose credentials are in the Secret `index`."""
    with package_index(host=team.cluster.host) as index:
        index.credentials = "robot", PASSWORD
        for version in ("2", "3"):
            index.add("factor", version)
        keys = {"username": "robot", "password": PASSWORD}
        team.cluster.apply(team.manifest("v1", "Secret", "index", stringData=keys))
        yield index


@pytest.fixture
def index(team):
    with private_index(team) as index:
        yield index


def packages_check(resource):
    return next(check["message"] for check in resource["status"]["checks"] if check["name"] == "Packages")


def pod_names(team):
    return {pod["metadata"]["name"] for pod in team.list("pods") if is_ready(pod)}


def test_each_model_keeps_its_own_versions_and_the_admins_settings_restart_no_pod(team, index, restart):
    settings = f"--package-index={index.url}", "--package-secret=index"
    restart(*settings)
    uri, pool = team.python("model", PREDICT), Pool(team, replicas=1)
    team.deploy(uri, model={"requirements": ["factor"]})
    pool.deploy(uri, "old", model={"requirements": ["factor<3"]})
    pool.deploy(uri, "new", model={"requirements": ["factor"]})
    pool.deploy(uri, "absent", model={"requirements": ["factor==9"]})
    leak = {"name": "P", "valueFrom": {"secretKeyRef": {"name": "index", "key": "password"}}}
    team.deploy(uri, "prying", triton={"pod": {"env": [leak]}})

    for name, version in {"model": 3, "old": 2, "new": 3}.items():
        assert packages_check(team.wait("Ready", name=name)).endswith(f": factor {version}")
        team.answers(version, name)
    refused = team.wait("Stalled", reason="DependencyUnavailable", name="absent")
    assert "no version of factor==9" in condition(refused, "Stalled")["message"]
    assert codes(team.wait("Stalled", name="prying")) == ["InvalidSpec"]

    index.add("factor", "4")
    before = pod_names(team)
    team.kubectl("delete", "pod", *before, "--wait=false")
    eventually(lambda: not any(team.find("pods", name) for name in before), "the pods to go")
    eventually(lambda: len(pod_names(team)) == 2, "new pods")
    for name, version in {"model": 3, "old": 2, "new": 3}.items():
        assert eventually(lambda name=name: team.ask(name), f"{name} to answer") == version

    before = pod_names(team)
    restart(*settings, "--no-package-installs")
    pool.deploy(uri, "late", model={"requirements": ["factor"]})
    refused = team.wait("Stalled", reason="DependencyUnavailable", name="late")
    assert "installs are forbidden" in condition(refused, "Stalled")["message"]
    team.answers(3)
    assert pod_names(team) == before
    stored = [team.list("configmaps"), team.list("events"), team.list("pods")]
    assert PASSWORD not in json.dumps(stored)
