"""Each file's faults befall one deployed model, under an operator of the file's own."""

import logging
import random

import pytest

from tests.chaos.operators import relayed
from tests.chaos.runs import SEED
from tests.chaos.subject import Subject
from tests.scenarios.invariants import watched
from tests.scenarios.pools import Pool
from tests.scenarios.tenant import Tenant

# It warns of every call that is made while the API server is away.
logging.getLogger("urllib3").setLevel(logging.ERROR)


@pytest.fixture
def chance(request):
    """A test's choices depend on the seed and its name alone, so it can be replayed by itself."""
    print(f"The seed is {SEED}")
    return random.Random(f"{SEED} {request.node.name}")


@pytest.fixture(scope="module")
def tenant(cluster, bucket_server, tmp_path_factory):
    """A team on a cluster that has no operator."""
    with cluster.operator_stopped():
        team = Tenant(cluster, bucket_server, tmp_path_factory.mktemp("chaos"))
        with watched(cluster, team.namespace) as team.breaches:
            yield team
        team.leave()


@pytest.fixture(scope="module")
def operator(tenant):
    with relayed(tenant, "--allow-host=127.0.0.1") as running:
        yield running


@pytest.fixture(scope="module")
def deployed(request, tenant, operator):
    """On pods of its own, or with the parameter "pool" in one."""
    if getattr(request, "param", None) == "pool":
        # The clients need a moment to follow the labels, as kube-proxy does.
        Pool(tenant, replicas=2, drainTime="5s")
        subject = Subject(tenant, "member", pool={"name": "shared"}, replicas=2)
    else:
        subject = Subject(tenant)
    with subject.clients.running():
        subject.improve()
        subject.settle()
        yield subject
    tenant.kubectl("delete", "modelpact", "--all", "--wait=false")


@pytest.fixture
def model(deployed):
    yield deployed
    deployed.require_promises()
    assert deployed.team.breaches == []
