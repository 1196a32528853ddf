"""The installed chart: its replicas, its roles, upgrading and uninstalling."""

import pytest

from tests.e2e.helm import NAMESPACE, RELEASE
from tests.scenarios.cluster import eventually
from tests.scenarios.tenant import restarts

OPERATOR = f"system:serviceaccount:{NAMESPACE}:{RELEASE}"

pytestmark = pytest.mark.alone


def operators(cluster):
    return {pod["metadata"]["name"] for pod in cluster.get(f"/api/v1/namespaces/{NAMESPACE}/pods")["items"]}


def leader(cluster):
    """The pod that holds the Lease, if it still exists."""
    lease = cluster.get(f"/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/{RELEASE}")
    holder = lease["spec"].get("holderIdentity", "") if lease else ""
    return next((pod for pod in operators(cluster) if holder.startswith(pod)), None)


def upgrade(release, cluster, **values):
    before = operators(cluster)
    release.apply(release.values() | values)
    eventually(lambda: before.isdisjoint(operators(cluster)), "the old operator to end")


def may(team, user, *action):
    return team.kubectl("auth", "can-i", f"--as={user}", *action, check=False).stdout.strip() == "yes"


def processes(team):
    """What changes when a model's pod is replaced, or one of its containers restarts."""
    return {pod["metadata"]["name"]: restarts(pod) for pod in team.pods()}


def test_the_operator_meets_the_restricted_standard(cluster):
    label = "pod-security.kubernetes.io/enforce=restricted"
    # The API server warns of each running pod that the label would forbid.
    result = cluster.kubectl("label", "namespace", NAMESPACE, label, "--dry-run=server", check=False)
    assert (result.returncode, result.stderr) == (0, "")


def test_the_standby_takes_over_from_a_leader_that_leaves(cluster, team):
    eventually(lambda: len(operators(cluster)) == 2, "two replicas")
    first = eventually(lambda: leader(cluster), "a leader")
    [standby] = operators(cluster) - {first}
    # Scaling down makes no new pod that could compete with the standby.
    system = f"--namespace={NAMESPACE}"
    cluster.kubectl(system, "annotate", "pod", first, "controller.kubernetes.io/pod-deletion-cost=-1")
    cluster.kubectl(system, "scale", f"deployment/{RELEASE}", "--replicas=1")
    try:
        eventually(lambda: leader(cluster) == standby, "the standby to lead")
        team.deploy(team.multiplier(2))
        assert team.wait("Ready")["status"]["readyReplicas"] == 1
    finally:
        cluster.kubectl(system, "scale", f"deployment/{RELEASE}", "--replicas=2")


@pytest.mark.parametrize("role", ["view", "edit", "admin"])
def test_the_built_in_roles_cover_models(team, role):
    team.kubectl("create", "rolebinding", role, f"--clusterrole={role}", "--user=someone")
    eventually(lambda: may(team, "someone", "list", "modeldeployments"), "the binding to count")
    assert may(team, "someone", "create", "modeldeployments") == (role != "view")
    assert may(team, "someone", "patch", "modeldeployments", "--subresource=scale") == (role != "view")
    assert not may(team, "someone", "patch", "modeldeployments", "--subresource=status")


def test_an_operator_for_chosen_namespaces_serves_those_alone(cluster, team, neighbour, release):
    upgrade(release, cluster, namespaces=[team.namespace])
    for tenant in (neighbour, team):
        tenant.deploy(tenant.multiplier(2))
    team.wait("Ready")
    assert neighbour.resource()["status"] == {"observedGeneration": -1}
    assert may(team, OPERATOR, "list", "modeldeployments")
    assert not may(team, OPERATOR, "get", "secrets")
    assert not may(neighbour, OPERATOR, "list", "modeldeployments")


def test_an_upgrade_with_new_default_images_rolls_no_model_pod_until_agents_are_to_be_upgraded(
    cluster, team, release
):
    uri = team.multiplier(2)
    team.deploy(uri)
    revision, before = team.wait("Ready")["status"]["servingRevision"], processes(team)

    # The same bytes under another name, which the node has.
    [image] = (
        status["imageID"]
        for status in team.pods()[0]["status"]["containerStatuses"]
        if status["name"] == "agent"
    )
    upgrade(release, cluster, defaults={"agentImage": image, "tritonImage": "localhost/triton:next"})
    # A new generation shows that the new operator has been over this model.
    team.deploy(uri, verification={"interval": "20m"})
    assert team.wait("Ready")["status"]["servingRevision"] == revision
    assert len(team.list("replicasets", "/apis/apps/v1")) == 1
    assert processes(team) == before

    with team.traffic() as outcomes:
        upgrade(release, cluster, agentUpgrade={"enabled": True, "pause": "1s"})
        eventually(lambda: [pod["spec"]["containers"][1]["image"] for pod in team.list("pods")] == [image])
    assert set(outcomes) == {2}
    assert team.wait("Ready")["status"]["servingRevision"] == revision


def test_models_outlive_uninstalling_and_a_new_release_takes_them_up(cluster, team, release):
    team.deploy(team.multiplier(2))
    team.wait("Ready")
    values, before = release.values(), processes(team)

    release.uninstall()
    eventually(lambda: not operators(cluster), "the operator to end")
    assert team.resource()
    assert processes(team) == before
    # Not even a new pod needs the operator.
    team.kubectl("delete", "pod", *before)
    team.answers(2)

    release.apply(values)
    team.deploy(team.multiplier(3))
    team.wait("Ready")
    team.answers(3)
