"""Specs that the cluster must not act on, and their nearest sound neighbours."""

import json
from contextlib import nullcontext
from functools import partial

import pytest
import yaml

from modelpact.api.deployment import Spec
from modelpact.render.spec_checks import check_spec
from tests.scenarios.outsiders import allowing, contract, holds
from tests.scenarios.pools import Pool
from tests.scenarios.tenant import condition
from tests.scenarios.test_endpoints import scores, v2
from tests.servers import web
from tests.unit.generation import specs as openai
from tests.unit.operations.amounts import IMPOSSIBLE, SOUND, SUSPICIOUS

MODEL = {"model": {"uri": "pvc://models/model.onnx"}, "suspend": True}
SERVICE = {"serviceRef": {"name": "theirs"}, "protocol": "V2Http"}
SWITCHES = {
    "triton.gpu": ("ModelDeployment", MODEL | {"triton": {"gpu": "VALUE"}}),
    "batching.dynamic": ("ModelDeployment", MODEL | {"batching": {"maxBatchSize": 2, "dynamic": "VALUE"}}),
    "modelMesh": ("ModelDeployment", MODEL | {"modelMesh": "VALUE"}),
    "modelMesh.tls": ("ModelDeployment", MODEL | {"modelMesh": {"tls": "VALUE"}}),
    "modelMesh.runtime.gpu": ("ModelDeployment", MODEL | {"modelMesh": {"runtime": {"gpu": "VALUE"}}}),
    "gpu": ("ModelPool", {"replicas": 0, "gpu": "VALUE"}),
    "endpoint.tls": ("EndpointContract", {"suspend": True, "endpoint": SERVICE | {"tls": "VALUE"}}),
}


@pytest.mark.parametrize("field", SWITCHES)
def test_the_api_server_refuses_an_empty_switch(team, field):
    kind, spec = SWITCHES[field]
    text = yaml.safe_dump(team.manifest("modelpact.dev/v1alpha1", kind, "model", spec=spec))

    for command in (["create"], ["apply", "--server-side"]):
        tried = (*command, "--dry-run=server", "-f", "-")
        refused = team.kubectl(*tried, input=text.replace("VALUE", ""), check=False)
        assert f"spec.{field}" in refused.stderr
        assert "to turn it on, or remove the line" in refused.stderr
        team.kubectl(*tried, input=text.replace("VALUE", "{}"))


def test_null_still_removes_a_switch_in_a_patch_and_stands_for_any_other_absent_field(team):
    spec = MODEL | {"pool": None, "contract": None, "triton": {"gpu": {}, "autoscaling": None}}
    manifest = team.manifest("modelpact.dev/v1alpha1", "ModelDeployment", "model", spec=spec)
    team.kubectl("create", "-f", "-", input=json.dumps(manifest))

    team.kubectl(
        "patch", "modeldeployment/model", "--type=merge", "-p", '{"spec": {"triton": {"gpu": null}}}'
    )

    assert "gpu" not in team.resource()["spec"]["triton"]


def test_the_spec_check_refuses_just_those_resources_that_the_api_server_does(team):
    for resources in [*SOUND, *(given for given, _ in (*IMPOSSIBLE, *SUSPICIOUS))]:
        labels, container = {"app": "a"}, {"name": "a", "image": "a", "resources": resources}
        template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
        spec = {"selector": {"matchLabels": labels}, "template": template}
        deployment = json.dumps(team.manifest("apps/v1", "Deployment", "a", spec=spec))

        answer = team.kubectl("create", "--dry-run=server", "-f", "-", input=deployment, check=False)

        review = check_spec(Spec.model_validate(MODEL | {"triton": {"resources": resources}}))
        assert (review.check.result == "Failed") == bool(answer.returncode), (resources, answer.stderr)


def test_a_secret_is_sent_without_tls_only_once_that_is_allowed(team):
    team.cluster.apply(team.manifest("v1", "Secret", "token", stringData={"Authorization": "Bearer sesame"}))
    with web.web_server(v2(scores)) as server, allowing(team, server.url):
        team.kubectl("annotate", "secret", "token", "modelpact.dev/send-to=127.0.0.1")
        team.kubectl("create", "role", "lend", "--verb=get", "--resource=secret")
        team.kubectl(
            "create", "rolebinding", "lend", "--role=lend", "--serviceaccount=modelpact-system:modelpact"
        )
        alias = {"type": "ExternalName", "externalName": "127.0.0.1"}
        team.cluster.apply(team.manifest("v1", "Service", "alias", spec=alias))
        service = {"serviceRef": {"name": "alias", "port": server.port}}
        for name, endpoint in (
            ("url", {"url": server.url}),
            ("grpc", service | {"protocol": "V2Grpc"}),
            ("http", service | {"protocol": "V2Http"}),
            ("http", service | {"protocol": "V2Http", "tls": None}),
        ):
            contract(team, name, endpoint | {"secretRef": {"name": "token"}})
            stalled = holds(team, name, "Stalled", reason="CredentialsUnusable")
            assert "spec.endpoint.allowPlaintextCredentials: true" in condition(stalled, "Stalled")["message"]
        assert server.requests == []

        allowed = json.dumps({"spec": {"endpoint": {"allowPlaintextCredentials": True}}})
        team.kubectl("patch", "endpointcontract/http", "--type=merge", "-p", allowed)

        holds(team, "http", "Ready")
        assert {request.headers["Authorization"] for request in server.requests} == {"Bearer sesame"}


@pytest.mark.parametrize(("axis", "is_refused"), [(0, True), (-1, False), (4, False), ("batch", False)])
def test_the_api_server_refuses_an_axis_of_size_zero(team, axis, is_refused):
    tensors = [{"name": "x", "dtype": "FP32", "shape": [axis]}]
    spec = MODEL | {"contract": {"inputs": tensors, "outputs": tensors}}
    manifest = json.dumps(team.manifest("modelpact.dev/v1alpha1", "ModelDeployment", "model", spec=spec))

    answer = team.kubectl("create", "--dry-run=server", "-f", "-", input=manifest, check=False)

    assert (bool(answer.returncode), "a size of 1 or more" in answer.stderr) == (is_refused, is_refused)


def test_the_api_server_refuses_the_fields_that_mean_nothing_with_the_protocol_openai(team):
    def refusal_of(spec):
        manifest = json.dumps(team.manifest("modelpact.dev/v1alpha1", "EndpointContract", "llm", spec=spec))
        return team.kubectl("create", "--dry-run=server", "-f", "-", input=manifest, check=False).stderr

    assert [refusal_of(spec) for spec in openai.SOUND] == [""] * len(openai.SOUND)
    for field, spec in openai.REFUSED.items():
        assert f"spec.{field}" in refusal_of(spec)


def test_an_empty_gpu_under_client_side_apply_starts_no_pod_and_stops_none(team):
    uri = team.multiplier(2)
    # kubectl 1.30 leaves the null in a new resource, which the API server then refuses.
    keeps_null = "Client Version: v1.30." in team.kubectl("version", "--client")
    creating = partial(pytest.raises, AssertionError, match="gpu is empty") if keeps_null else nullcontext

    with creating():
        team.deploy(uri, triton={"gpu": None})
        stalled = team.wait("Stalled", reason="InvalidSpec")
        assert [violation["field"] for violation in stalled["status"]["violations"]] == ["spec.triton.gpu"]
    assert team.list("pods") == []
    team.deploy(uri, triton={})
    team.wait("Ready")

    with creating():
        pool = Pool(team, gpu=None)
        pool.wait("Stalled", reason="InvalidSpec")
        assert pool.pods() == []
    pool = Pool(team)
    pool.wait()
    pods = pool.restarts()
    pool.change(gpu=None, instances=2)
    pool.wait("Stalled", reason="InvalidSpec")
    assert pool.restarts() == pods
