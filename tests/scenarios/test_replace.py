"""`Replace` stops an old pod first. If the new one cannot start, the old one must come back by itself."""

from tests.scenarios.cluster import eventually
from tests.scenarios.pools import Pool
from tests.scenarios.tenant import condition

# A quota of GPUs acts alike, but these pods can also run.
RESOURCE = "requests.ephemeral-storage"


def allow(team, amount):
    team.cluster.apply(team.manifest("v1", "ResourceQuota", "limit", spec={"hard": {RESOURCE: amount}}))
    eventually(lambda: team.find("resourcequotas", "limit")["status"]["hard"] == {RESOURCE: amount})


def asking(amount):
    return {"updateStrategy": "Replace", "resources": {"requests": {"ephemeral-storage": amount}}}


def were_brought_back(resource):
    return "were brought back" in condition(resource, "Stalled")["message"]


def test_a_model_comes_back_when_its_new_pod_exceeds_the_quota_and_updates_once_there_is_room(team):
    allow(team, "1Mi")
    team.deploy(team.multiplier(2), triton=asking("1Mi"))
    old = team.wait("Ready")["status"]["servingRevision"]

    team.deploy(team.multiplier(3), triton=asking("2Mi"))
    stalled = team.wait("Stalled", reason="PodRefused", also=were_brought_back)
    assert (stalled["status"]["servingRevision"], team.answers(2)) == (old, True)
    assert "exceeded quota" in condition(stalled, "Stalled")["message"]

    with team.traffic() as outcomes:
        allow(team, "3Mi")
        team.wait("Ready")
        team.answers(3)
    assert set(outcomes) <= {2, 3}


def test_a_pool_comes_back_when_its_new_pod_exceeds_the_quota_and_rolls_once_there_is_room(team):
    allow(team, "1Mi")
    pool = Pool(team, **asking("1Mi"))
    pool.deploy(team.multiplier(2))
    team.wait("Ready")
    pool.wait()

    pool.change(**asking("2Mi"))
    pool.wait("Stalled", reason="ApplyRefused", also=were_brought_back)
    team.answers(2)

    with team.traffic() as outcomes:
        allow(team, "3Mi")
        pool.wait()
    [pod] = pool.pods()
    assert pod["spec"]["containers"][0]["resources"]["requests"] == {"ephemeral-storage": "2Mi"}
    assert set(outcomes) == {2}
