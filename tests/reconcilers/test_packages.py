"""The lock of a revision's packages, and the admin's settings, in its record."""

from datetime import timedelta

from modelpact.agentapi.packages import PackageIndex
from modelpact.render.defaults import Defaults
from modelpact.revisions.upgrades import TritonUpgradePolicy
from tests.fake.cluster import POOL
from tests.fake.storage import model_uri

A, B = model_uri("a"), model_uri("b")
NEEDS = {"requirements": ["lib"]}
NEXT = "tritonserver:next"


def resolve(cluster, version):
    """From now on, every verification reports this version, for the Python of the pod's image."""

    def edit(pod, report):
        python = "3.13" if pod["spec"]["containers"][0]["image"] == NEXT else "3.12"
        lock = {"python": python, "platform": "any", "installed": {"lib": version}}

        def with_lock(value):
            if not isinstance(value, dict):
                return value
            found = {"examination": value["examination"] | {"lock": lock}} if value.get("examination") else {}
            return {key: with_lock(item) for key, item in value.items()} | found

        return with_lock(report)

    cluster.node.edit_report = edit


def locks(record):
    return [(lock["python"], lock["installed"]["lib"]) for lock in record.get("packages", ())]


def served(cluster, name="model"):
    """The record that the model's one pod runs."""
    cluster.wait_for(name)
    cluster.run(minutes=2)
    (pod,) = cluster.endpoints(name)
    return cluster.models_on(pod)[name]


def upgrade_triton(cluster):
    policy = TritonUpgradePolicy(pause=timedelta(0))
    cluster.restart_operator(defaults=Defaults(triton_image=NEXT), triton_upgrade=policy)
    cluster.wait(lambda: cluster.status("model").get("tritonImage") == NEXT, minutes=10)


def test_the_first_verdicts_lock_outlasts_a_new_verification_and_a_rollback(cluster):
    resolve(cluster, "1")
    cluster.deploy("model", A, NEEDS)
    assert locks(served(cluster)) == [("3.12", "1")]

    resolve(cluster, "2")
    cluster.verify_at("model", "again")
    assert locks(served(cluster)) == [("3.12", "1")]
    cluster.deploy("model", B, NEEDS)
    assert locks(served(cluster)) == [("3.12", "2")]
    cluster.deploy("model", A, NEEDS)
    assert locks(served(cluster)) == [("3.12", "1")]


def test_a_revision_that_keeps_the_files_is_given_their_lock_and_other_requirements_start_afresh(cluster):
    resolve(cluster, "1")
    cluster.deploy("model", A, NEEDS)
    digest = served(cluster)["digest"]

    resolve(cluster, "2")
    cluster.deploy("model", A, NEEDS, batching={"maxBatchSize": 2})
    assert ("3.12", "1") in locks(served(cluster))
    cluster.deploy("model", A, {"requirements": ["lib>1"], "digest": digest}, batching={"maxBatchSize": 2})
    assert locks(served(cluster)) == [("3.12", "2")]


def test_a_triton_upgrade_adds_the_lock_of_its_trial(cluster):
    resolve(cluster, "1")
    cluster.deploy("model", A, NEEDS)
    served(cluster)
    upgrade_triton(cluster)
    assert locks(served(cluster)) == [("3.13", "1"), ("3.12", "1")]


def test_a_pools_triton_upgrade_adds_the_lock_of_a_members_trial(cluster):
    resolve(cluster, "1")
    cluster.pool("shared", replicas=1, maxConnectionAge="1s")
    cluster.deploy("model", A, NEEDS, pool={"name": "shared", "memory": "100Mi"})
    served(cluster)
    upgrade_triton(cluster)
    assert locks(served(cluster)) == [("3.13", "1"), ("3.12", "1")]


def test_the_admins_settings_reach_running_pods_and_only_new_pods_mount_the_secret(cluster):
    cluster.deploy("plain", A)
    untouched = served(cluster, "plain")
    resolve(cluster, "1")
    cluster.pool("shared", replicas=1)
    cluster.deploy("model", A, NEEDS)
    cluster.deploy("member", A, NEEDS, pool={"name": "shared", "memory": "100Mi"})
    cluster.wait_for("member")
    served(cluster)
    before = {pod["metadata"]["uid"] for pod in cluster.server.list("Pod")}

    index = PackageIndex(url="https://index.example/simple", secret="index")
    cluster.restart_operator(defaults=Defaults(package_index=index))

    assert [served(cluster, name)["packageIndex"] for name in ("model", "member")] == [index.dump()] * 2
    assert served(cluster, "plain") == untouched
    assert {pod["metadata"]["uid"] for pod in cluster.server.list("Pod")} == before

    cluster.deploy("model", B, NEEDS)
    triton, agent = served(cluster)["template"]["spec"]["containers"]
    mounts = [[mount["name"] for mount in container["volumeMounts"]] for container in (triton, agent)]
    assert ["modelpact-package-index" in names for names in mounts] == [False, True]


def test_a_pool_may_not_mount_the_indexs_secret(cluster):
    cluster.restart_operator(defaults=Defaults(package_index=PackageIndex(secret="index")))
    cluster.pool("shared", pod={"volumes": [{"name": "mine", "secret": {"secretName": "index"}}]})
    cluster.wait_for("shared", "Stalled", "InvalidSpec", kind=POOL)
    assert cluster.server.list("Pod") == []
