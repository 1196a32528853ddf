"""An install by the agent's image, under a read-only root, for a Triton in another container."""

import pytest

from tests.e2e.test_release import upgrade
from tests.scenarios.test_packages import PASSWORD, PREDICT, packages_check, private_index

pytestmark = pytest.mark.alone


@pytest.fixture
def index(team):
    with private_index(team) as index:
        yield index


def test_the_agent_installs_from_the_charts_index_and_triton_cannot_read_its_password(
    cluster, team, release, index
):
    upgrade(release, cluster, packages={"index": index.url, "secretName": "index"})

    team.deploy(team.python("model", PREDICT), model={"requirements": ["factor<3"]})

    assert packages_check(team.wait("Ready")).endswith(": factor 2")
    team.answers(2)
    (pod,) = team.pods()
    search = 'grep -rlsF "$0" /models /run /tmp /etc /proc/[0-9]*/environ; true'

    def holders(container):
        return team.kubectl(
            "exec", pod["metadata"]["name"], "-c", container, "--", "sh", "-c", search, PASSWORD
        )

    assert holders("triton") == ""
    assert "/run/modelpact-package-index" in holders("agent")
