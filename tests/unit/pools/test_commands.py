import cProfile
import json

import pytest
import yaml
from typer.testing import CliRunner

from modelpact.cli.main import app
from tests import models


def document(kind, name, **spec):
    return {"apiVersion": "modelpact.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def member(name="model", model=None, pool=None, **spec):
    model, pool = {"uri": "s3://a/b", **(model or {})}, {"name": "shared", **(pool or {})}
    return document("ModelDeployment", name, model=model, pool=pool, **spec)


def run(command, *documents):
    return CliRunner().invoke(
        app, [*command.split(), "-"], input=yaml.safe_dump_all(documents), catch_exceptions=False
    )


def fields(result):
    return [
        [found["field"] for found in json.loads(line)["violations"]] for line in result.stdout.splitlines()
    ]


POOL = document("ModelPool", "shared", replicas=2, secretRefs=[{"name": "s3"}])


@pytest.mark.parametrize(
    ("second", "faults"),
    [
        (member("b", {"secretRef": {"name": "s3"}}, {"memory": "2Gi"}, replicas=2), []),
        (member("b", {"secretRef": {"name": "other"}}), ["spec.model.secretRef"]),
        (member("b", {"uri": "pvc://disk/m"}), ["spec.model.uri"]),
        (member("b", {"name": "model"}), ["spec.model.name"]),
        (member("b", {"name": "model"}, {"name": "another"}), []),
        (member("b", pool={"memory": "2049Mi"}, replicas=3), ["spec.replicas", "spec.pool.memory"]),
        (member("b", routes={"http": {"parentRefs": [{"name": "edge"}]}}), []),
        (member("b", routes={"grpc": {"parentRefs": [{"name": "edge"}]}}), ["spec.routes.grpc"]),
        (document("ModelPool", "b", replica=1), ["spec.replica"]),
    ],
)
def test_lint_holds_members_to_the_pool_beside_them(second, faults):
    result = run("lint -o json", POOL, member(), second)
    assert (fields(result), result.exit_code) == ([[], [], faults], bool(faults))


def test_lint_does_not_pass_a_member_against_a_pool_that_it_has_not_seen():
    checks = json.loads(run("lint -o json", member()).stdout)["checks"]
    assert [check["result"] for check in checks if check["name"] == "Pool"] == ["Skipped"]


def test_what_cannot_share_a_triton_is_refused_before_the_cluster(tmp_path):
    path = models.linear_model(tmp_path / "model.onnx")
    cached = member(model={"config": "response_cache { enable: true }"})
    for command in ("lint", "verify"):
        assert fields(run(f"{command} -o json --model {path}", POOL, cached))[-1] == ["spec.pool"]


def test_render_gives_a_pool_its_pods_and_a_member_only_its_record_and_services():
    manifests = list(yaml.safe_load_all(run("render", POOL, member()).stdout))
    assert [manifest["kind"] for manifest in manifests] == [
        "Pod",
        "Pod",
        "PodDisruptionBudget",
        "ConfigMap",
        "Service",
        "Service",
    ]
    assert [service["spec"]["selector"] for service in manifests[-2:]] == [
        {"serves.modelpact.dev/model": "shared"}
    ] * 2


@pytest.mark.parametrize("allowed", [False, True])
def test_render_gives_a_member_a_grpc_route_only_if_its_pool_allows_it(allowed):
    pool = document("ModelPool", "shared", allowGrpcRoutes=allowed)
    routed = member(routes={"grpc": {"parentRefs": [{"name": "edge"}]}})
    assert ("kind: GRPCRoute" in run("render", pool, routed).stdout) is allowed
    assert run("lint", pool, routed).exit_code == (not allowed)


def test_a_python_model_that_calls_another_by_name_cannot_be_a_member(tmp_path):
    for name, code in (("model", "pb.InferenceRequest(model_name='inner')"), ("inner", "return {}")):
        models.python_model(tmp_path / name / "1/model.py", code)
        (tmp_path / name / "config.pbtxt").write_text('backend: "python"')
    result = run(f"lint --model {tmp_path}", member())
    assert (result.exit_code, "calls inner by name" in result.stdout) == (1, True)


@pytest.mark.parametrize("served_as", ["{name}", "same"])
def test_the_work_of_lint_grows_in_step_with_the_number_of_members(served_as):
    def calls(count):
        names = [f"m{number:03}" for number in range(count)]
        members = [member(name, {"name": served_as.format(name=name)}) for name in names]
        config_maps = [{"kind": "ConfigMap", "metadata": {"name": name}} for name in names]
        text = json.dumps({"kind": "List", "items": [*members, *config_maps, POOL]})
        with cProfile.Profile() as profile:
            result = CliRunner().invoke(app, ["lint", "-o", "json", "-"], input=text)
        assert len(result.stdout.splitlines()) == count + 1
        return sum(function.callcount for function in profile.getstats())

    calls(2)  # Imports and schemas are built once.
    few, more, most = map(calls, (20, 40, 60))

    assert most - more <= 1.01 * (more - few)
