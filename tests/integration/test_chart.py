"""The Helm chart, rendered by Helm. tests/e2e installs it."""

import json

import pytest
import yaml

from modelpact import __version__
from modelpact.api import crd, names
from modelpact.api.labels import RESERVED_KEYS
from modelpact.controller.permissions import RULES
from modelpact.render.defaults import Defaults
from tests.e2e.helm import CHART, HelmError, helm

PEER = {"namespaceSelector": {"matchLabels": {"team": "web"}}}
DIGEST = "sha256:" + "ab" * 32


def render(release="modelpact", **values):
    text = helm("template", release, CHART, "--namespace=ops", values=values)
    return [document for document in yaml.load_all(text, yaml.CSafeLoader) if document]


def of_kind(objects, kind):
    return [manifest for manifest in objects if manifest["kind"] == kind]


def named(objects, kind, name="modelpact"):
    [found] = [manifest for manifest in of_kind(objects, kind) if manifest["metadata"]["name"] == name]
    return found


def pod(objects):
    return named(objects, "Deployment")["spec"]["template"]


def container(objects):
    [operator] = pod(objects)["spec"]["containers"]
    return operator


def flag(objects, name):
    options = (argument.partition("=") for argument in container(objects)["args"])
    return [value for option, _, value in options if option == name]


def grants(objects):
    """The rules bound to the operator's account, by namespace. None is the whole cluster."""
    found = {}
    for binding in of_kind(objects, "RoleBinding") + of_kind(objects, "ClusterRoleBinding"):
        account = pod(objects)["spec"]["serviceAccountName"]
        assert binding["subjects"] == [{"kind": "ServiceAccount", "name": account, "namespace": "ops"}]
        namespace, reference = binding["metadata"].get("namespace"), binding["roleRef"]
        here = [manifest for manifest in objects if manifest["metadata"].get("namespace") == namespace]
        found.setdefault(namespace, []).extend(named(here, reference["kind"], reference["name"])["rules"])
    return found


def verbs(rules, resource):
    return {verb for rule in rules if resource in rule["resources"] for verb in rule["verbs"]}


@pytest.fixture(scope="module")
def default():
    return render()


def test_the_chart_passes_strict_linting():
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART)


def test_the_chart_has_the_version_and_the_default_images_of_the_code(default):
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == __version__
    assert flag(default, "--agent-image") == [container(default)["image"]] == [Defaults().agent_image]
    assert flag(default, "--triton-image") == [Defaults().triton_image]


def test_any_user_id_leaves_the_user_of_every_pod_to_the_cluster(default):
    objects = render(anyUserId=True)
    assert pod(objects)["spec"]["securityContext"].keys() == {"runAsNonRoot", "seccompProfile"}
    assert pod(default)["spec"]["securityContext"]["runAsUser"] == 65532
    assert ["--any-user-id" in container(found)["args"] for found in (objects, default)] == [True, False]


def test_crds_come_through_unchanged_and_survive_uninstalling(default):
    rendered = of_kind(default, "CustomResourceDefinition")
    assert {manifest["metadata"]["name"]: manifest["spec"] for manifest in rendered} == {
        definition["metadata"]["name"]: json.loads(json.dumps(definition["spec"]))
        for definition in crd.definitions()
    }
    assert {manifest["metadata"]["annotations"]["helm.sh/resource-policy"] for manifest in rendered} == {
        "keep"
    }


def test_each_crd_fits_in_the_annotation_of_client_side_apply(default):
    assert (
        max(len(json.dumps(definition)) for definition in of_kind(default, "CustomResourceDefinition"))
        < 256 * 1024
    )


def test_the_operator_gets_its_rules_everywhere_and_its_lease_at_home(default):
    granted = grants(default)
    assert granted.keys() == {None, "ops"}
    assert granted[None] == RULES
    assert {resource for rule in granted["ops"] for resource in rule["resources"]} == {"leases"}
    assert [rule["verbs"] for rule in granted["ops"] if rule.get("resourceNames") != ["modelpact"]] == [
        ["create"]
    ]
    assert flag(default, "--lease") == ["ops/modelpact"]
    assert flag(default, "--namespace") == []


def test_chosen_namespaces_need_nothing_cluster_wide():
    objects = render(namespaces=["ml", "2024"], crds={"install": False}, userRoles={"create": False})
    assert {manifest["metadata"].get("namespace") for manifest in objects} == {"ops", "ml", "2024"}
    assert grants(objects)["ml"] == grants(objects)["2024"] == RULES
    assert flag(objects, "--namespace") == ["ml", "2024"]


def test_two_releases_share_no_name():
    def identities(release):
        objects = render(release, crds={"install": False})
        return {(manifest["kind"], manifest["metadata"]["name"]) for manifest in objects}

    assert identities("red").isdisjoint(identities("blue"))


def test_viewers_read_and_editors_also_scale_but_nobody_writes_status(default):
    view, edit = (named(default, "ClusterRole", f"modelpact-{role}") for role in ("view", "edit"))
    assert view["metadata"]["labels"]["rbac.authorization.k8s.io/aggregate-to-view"] == "true"
    assert edit["metadata"]["labels"]["rbac.authorization.k8s.io/aggregate-to-edit"] == "true"
    for plural in (definition["spec"]["names"]["plural"] for definition in crd.definitions()):
        assert verbs(view["rules"], plural) == {"get", "list", "watch"}
        assert verbs(edit["rules"], plural) >= {"create", "patch", "delete"}
        assert not verbs(edit["rules"], f"{plural}/status")
    for plural in ("modeldeployments", "modelpools"):
        assert verbs(edit["rules"], f"{plural}/scale") == {"get", "update", "patch"}
    assert (verbs(view["rules"], "configmaps"), verbs(edit["rules"], "configmaps")) == (set(), {"list"})


def test_two_replicas_are_spread_and_leave_one_at_a_time(default):
    deployment, budget = (named(default, kind)["spec"] for kind in ("Deployment", "PodDisruptionBudget"))
    assert (deployment["replicas"], budget["maxUnavailable"]) == (2, 1)
    assert budget["selector"] == deployment["selector"]
    spread = pod(default)["spec"]["topologySpreadConstraints"]
    assert [constraint["labelSelector"] for constraint in spread] == [deployment["selector"]] * 2


def test_the_replica_count_and_the_budget_can_be_changed():
    objects = render(replicas=1, podDisruptionBudget={"enabled": False})
    assert named(objects, "Deployment")["spec"]["replicas"] == 1
    assert not of_kind(objects, "PodDisruptionBudget")


@pytest.mark.parametrize(
    ("image", "expected"),
    [({"tag": "7"}, "r.test/mp:7"), ({"tag": "7", "digest": DIGEST}, f"r.test/mp@{DIGEST}")],
)
def test_the_agent_follows_the_operators_image(image, expected):
    objects = render(image={"repository": "r.test/mp", **image})
    assert [container(objects)["image"]] == flag(objects, "--agent-image") == [expected]


def test_defaults_and_logging_become_flags():
    defaults = {
        "tritonImage": "triton:1",
        "agentImage": "agent:1",
        "registryMirror": "mirror.test/nvcr",
        "imagePullSecrets": ["one", "two"],
    }
    assert set(container(render(defaults=defaults, log={"format": "text", "level": "debug"}))["args"]) >= {
        "--triton-image=triton:1",
        "--agent-image=agent:1",
        "--registry-mirror=mirror.test/nvcr",
        "--image-pull-secret=one",
        "--image-pull-secret=two",
        "--log-format=text",
        "--log-level=debug",
    }


def test_agents_are_upgraded_only_on_request(default):
    def flags(objects):
        return [argument for argument in container(objects)["args"] if argument.startswith("--upgrade")]

    assert flags(default) == []
    assert flags(render(agentUpgrade={"enabled": True, "atOnce": 5, "pause": "30s"})) == [
        "--upgrade-agents",
        "--upgrade-at-once=5",
        "--upgrade-pause=30s",
        "--upgrade-patience=10m",
    ]


def test_triton_is_upgraded_only_on_request(default):
    def flags(objects):
        return [flag for flag in container(objects)["args"] if "triton" in flag and "upgrade" in flag]

    assert flags(default) == flags(render(tritonUpgrade={"dryRun": True})) == []
    assert flags(render(tritonUpgrade={"enabled": True, "dryRun": True, "atOnce": 5, "pause": "30s"})) == [
        "--upgrade-triton",
        "--triton-upgrade-dry-run",
        "--triton-upgrade-at-once=5",
        "--triton-upgrade-pause=30s",
    ]


def test_labels_are_propagated_only_if_listed(default):
    arguments = container(render(propagateLabels=["team", "example.com/cost-center"]))["args"]
    assert {"--propagate-label=team", "--propagate-label=example.com/cost-center"} <= set(arguments)
    assert not any("propagate" in argument for argument in container(default)["args"])


def test_the_package_settings_become_flags_only_if_given(default):
    given = {"install": False, "index": "https://a.example/simple", "proxy": "http://b:1", "secretName": "c"}
    assert [argument for argument in container(render(packages=given))["args"] if "package" in argument] == [
        "--no-package-installs",
        "--package-index=https://a.example/simple",
        "--package-proxy=http://b:1",
        "--package-secret=c",
    ]
    assert not any("package" in argument for argument in container(default)["args"])


def test_the_chart_refuses_the_labels_that_the_operator_does():
    keys = json.loads((CHART / "values.schema.json").read_text())["properties"]["propagateLabels"]["items"]
    assert keys["not"]["pattern"] == f"^({'|'.join(RESERVED_KEYS)})$"


def test_no_host_is_allowed_unless_listed(default):
    def allowed(objects):
        return [argument for argument in container(objects)["args"] if argument.startswith("--allow-host")]

    hosts = ["*.ml.example:443", "fd00::/8"]
    assert allowed(default) == []
    assert allowed(render(endpoints={"allowedHosts": hosts})) == [f"--allow-host={host}" for host in hosts]


def test_pod_settings_reach_the_pod():
    fields = {
        "nodeSelector": {"pool": "system"},
        "tolerations": [{"key": "system", "operator": "Exists"}],
        "affinity": {"podAntiAffinity": {}},
        "priorityClassName": "system-cluster-critical",
        "topologySpreadConstraints": [{"topologyKey": "rack", "maxSkew": 2}],
    }
    objects = render(
        **fields,
        image={"pullPolicy": "Always", "pullSecrets": ["registry"]},
        podLabels={"team": "ml", "app.kubernetes.io/name": "other"},
        podAnnotations={"note": "yes"},
        podSecurityContext={"runAsUser": None},
        env=[{"name": "TZ", "value": "UTC"}],
        resources={"limits": {"memory": "1Gi"}},
    )
    metadata, spec, operator = pod(objects)["metadata"], pod(objects)["spec"], container(objects)
    assert {name: spec[name] for name in fields} == fields
    assert spec["imagePullSecrets"] == [{"name": "registry"}]
    assert "runAsUser" not in spec["securityContext"]
    assert (metadata["labels"]["team"], metadata["labels"]["app.kubernetes.io/name"]) == ("ml", "modelpact")
    assert metadata["annotations"] == {"note": "yes"}
    assert [variable["name"] for variable in operator["env"]] == ["POD_NAME", "TZ"]
    assert (operator["imagePullPolicy"], operator["resources"]["limits"]) == ("Always", {"memory": "1Gi"})


def test_there_is_no_network_policy_unless_asked_for(default):
    assert not of_kind(default, "NetworkPolicy")


def test_the_operators_policy_lets_nothing_in_by_default():
    policy = named(render(networkPolicy={"operator": {"enabled": True}}), "NetworkPolicy")["spec"]
    assert policy["policyTypes"] == ["Ingress"]
    assert "ingress" not in policy


def test_the_operators_policy_opens_metrics_and_limits_egress():
    settings = {"enabled": True, "metricsFrom": [PEER], "egress": [{"to": [PEER]}]}
    policy = named(render(networkPolicy={"operator": settings}), "NetworkPolicy")["spec"]
    assert policy["policyTypes"] == ["Ingress", "Egress"]
    assert policy["ingress"] == [{"ports": [{"port": "metrics"}], "from": [PEER]}]
    assert policy["egress"] == [{"to": [PEER]}]


@pytest.mark.parametrize("clients", [[{"podSelector": {}}], [PEER, {"ipBlock": {"cidr": "10.0.0.0/8"}}]])
def test_only_the_operator_and_the_namespaces_model_pods_reach_an_agent(clients):
    objects = render(networkPolicy={"models": {"namespaces": ["ml"], "clientsFrom": clients}})
    policy = named(objects, "NetworkPolicy", "modelpact-models")
    assert policy["metadata"]["namespace"] == "ml"
    assert policy["spec"]["podSelector"] == {"matchLabels": {names.MANAGED_BY_LABEL: names.MANAGER}}
    operator = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "ops"}},
        "podSelector": named(objects, "Deployment")["spec"]["selector"],
    }
    models = {"podSelector": policy["spec"]["podSelector"]}
    rules = [([port["port"] for port in rule["ports"]], rule["from"]) for rule in policy["spec"]["ingress"]]
    assert rules == [
        ([names.HTTP_PORT, names.GRPC_PORT, names.METRICS_PORT], clients),
        ([names.AGENT_PORT], [operator]),
        ([names.GRPC_PORT, names.AGENT_PORT], [models]),
    ]


def models_policy(**settings):
    return {"networkPolicy": {"models": {"namespaces": ["ml"], **settings}}}


def operator_policy(**settings):
    return {"networkPolicy": {"operator": {"enabled": True, **settings}}}


@pytest.mark.parametrize(
    ("values", "culprit"),
    [
        ({"replicaCount": 1}, "replicaCount"),
        ({"namespaces": "ml"}, "/namespaces"),
        ({"namespaces": [""]}, "/namespaces/0"),
        ({"image": {"digest": "latest"}}, "/image/digest"),
        ({"defaults": {"tritonImage": ""}}, "/defaults/tritonImage"),
        ({"packages": {"index": "https://user:password@a.example/simple"}}, "/packages/index"),
        ({"log": {"format": "xml"}}, "/log/format"),
        ({"propagateLabels": ["team", "app.kubernetes.io/instance"]}, "/propagateLabels/1"),
        ({"propagateLabels": ["team=ml"]}, "/propagateLabels/0"),
        (models_policy(), "networkPolicy.models.clientsFrom is empty"),
        (models_policy(clientsFrom=[]), "networkPolicy.models.clientsFrom is empty"),
        (models_policy(namespaces=[], clientsFrom=[PEER]), "networkPolicy.models.namespaces is empty"),
        (models_policy(clientsFrom=[{}]), "/clientsFrom/0"),
        (models_policy(clientsFrom=[{"namespaceSelector": {"team": "web"}}]), "/clientsFrom/0"),
        (models_policy(clientsFrom=[{"namespaceSelector": {"matchLabels": None}}]), "/clientsFrom/0"),
        (operator_policy(metricsFrom=[{"namespaceSelector": {"matchLabel": {"a": "b"}}}]), "/metricsFrom/0"),
        (operator_policy(egress=[{"to": []}]), "/egress/0/to"),
        (operator_policy(egress=[PEER]), "/egress/0"),
    ],
)
def test_a_wrong_value_is_refused_by_name(values, culprit):
    with pytest.raises(HelmError, match=culprit):
        render(**values)
