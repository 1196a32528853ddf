"""What only a real node shows. `make e2e` provides the cluster."""

import os

import pytest

from tests.e2e.helm import Release
from tests.scenarios.tenant import Tenant

collect_ignore_glob = [] if "MODELPACT_TEST_KUBECONFIG" in os.environ else ["test_*.py"]


@pytest.fixture
def neighbour(team):
    """A second team."""
    tenant = Tenant(team.cluster, team.s3, team.folder)
    yield tenant
    tenant.kubectl("delete", "namespace", tenant.namespace, "--wait=false")


@pytest.fixture
def release():
    """The installed chart, which is put back as it was."""
    installed = Release(os.environ["MODELPACT_TEST_KUBECONFIG"])
    values = installed.values()
    yield installed
    installed.apply(values)
