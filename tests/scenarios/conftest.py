"""Scenarios run on a sandbox, or on the cluster that MODELPACT_TEST_KUBECONFIG names."""

import json
import os

import pytest

from tests.scenarios.cluster import Installed, eventually, sandbox
from tests.scenarios.invariants import watched
from tests.scenarios.tenant import Tenant
from tests.servers.s3 import s3_server


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "one_gpu" in item.fixturenames:  # On a shared cluster they take turns with it.
            item.add_marker(pytest.mark.xdist_group("gpu"))


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    if kubeconfig := os.environ.get("MODELPACT_TEST_KUBECONFIG"):
        kubectl = os.environ.get("MODELPACT_TEST_KUBECTL", "kubectl")
        yield Installed(kubeconfig, kubectl, os.environ["MODELPACT_TEST_HOST"])
        return
    with sandbox(tmp_path_factory.mktemp("sandbox")) as cluster:
        yield cluster
    assert "Traceback" not in (cluster.folder / "logs/operator.log").read_text()


@pytest.fixture(scope="session")
def bucket_server(cluster, tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3"), cluster.host) as server:
        yield server


@pytest.fixture
def team(cluster, bucket_server, tmp_path):
    tenant = Tenant(cluster, bucket_server, tmp_path)
    with watched(cluster, tenant.namespace) as breaches:
        yield tenant
    tenant.kubectl("delete", "modelpact", "--all", "--wait=false")
    cluster.kubectl("delete", "namespace", tenant.namespace, "--wait=false")
    assert breaches == []


@pytest.fixture
def one_gpu(cluster):
    """A resource that the scheduler honours, under a name that no real GPU has."""
    node, name = cluster.node(), "modelpact.dev/test-gpu"

    def offer(count):
        patch = json.dumps({"status": {"capacity": {name: count}}})
        cluster.kubectl("patch", "node", node, "--subresource=status", "--type=merge", "-p", patch)

    offer("1")
    eventually(lambda: cluster.get(f"/api/v1/nodes/{node}")["status"]["allocatable"][name] == "1")
    yield {"gpu": {"resourceName": name}}
    offer(None)
