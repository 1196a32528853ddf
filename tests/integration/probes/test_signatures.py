"""A contract against a server that someone else has configured, and against what clients send."""

import json

import pytest

from modelpact.probes.verification import LoadedModel, VerificationInput, verify_model
from modelpact.protocols.endpoints import connect
from modelpact.protocols.v2_grpc import ModelControl
from tests import models
from tests.integration.probes.lab import Outcome, X, Y
from tests.servers import web

W, Z = ("w", "FP32", ["batch", 4]), ("z", "FP32", ["batch", 4])
BATCHING = {"maxBatchSize": 8}


@pytest.fixture(scope="module")
def served(triton):
    server, repository = triton
    nodes = [models.node("Add", ["x", "w"], ["y"]), models.node("Neg", ["x"], ["z"])]
    models.onnx_model(repository / "theirs/1/model.onnx", nodes, [X, W], [Y, Z])
    tensors = (f'{side} {{ name: "{name}" data_type: TYPE_FP32 dims: 4 }}' for side, names in
               (("input", "xw"), ("output", "yz")) for name in names)  # fmt: skip
    (repository / "theirs/config.pbtxt").write_text(
        f'backend: "onnxruntime" max_batch_size: 8 {" ".join(tensors)}'
    )
    return server


async def check(server, inputs=(X, W), outputs=(Y, Z), urls=None, batching=BATCHING, **spec):
    control = ModelControl(server.grpc)
    await control.load("theirs")
    await control.close()
    resource = models.resource("theirs", contract=models.contract(inputs, outputs), batching=batching, **spec)
    async with connect(*urls or (f"grpc://{server.grpc}", server.http), model="theirs") as client:

        async def present():
            return LoadedModel(client)

        return Outcome((await verify_model(VerificationInput(resource), present)).report)


@pytest.mark.parametrize(
    ("inputs", "outputs", "code"),
    [
        ([X, W, ("v", "FP32", ["batch", 4])], [Y, Z], "InputMissing"),
        ([X], [Y, Z], "InputUndeclared"),
        ([X, W], [Y, Z, ("v", "FP32", ["batch", 4])], "OutputMissing"),
        ([X, ("w", "FP64", ["batch", 4])], [Y, Z], "DtypeMismatch"),
        ([X, ("w", "FP32", ["batch", 2, 2])], [Y, Z], "RankMismatch"),
        ([X, ("w", "FP32", ["batch", -1])], [Y, Z], "ShapeMismatch"),
    ],
)
async def test_the_servers_metadata_is_held_to_the_contract(served, inputs, outputs, code):
    outcome = await check(served, inputs, outputs)
    assert (outcome.errors[0], outcome.report.errors[0].stage) == (code, "Metadata")


async def test_an_output_that_the_contract_leaves_out_is_only_a_warning(served):
    outcome = await check(served, outputs=[Y])
    assert outcome.passed("Metadata")
    assert [(found.code, found.tensor) for found in outcome.report.violations] == [("OutputUndeclared", "z")]
    assert (await check(served)).report.violations == []


async def test_batching_that_the_resource_does_not_declare_is_a_mismatch(served):
    assert (await check(served, batching=None)).errors == ["ConfigMismatch"]


async def test_an_encoding_that_the_address_does_not_speak_is_not_called_passed(served):
    outcome = await check(served, urls=[served.http])
    assert (outcome.verdict, outcome.results["Encodings"]) == ("Pass", "Inconclusive")


def recorded(encoding, **changes):
    contents = (
        {"contents": {"fp32Contents": [1, 2, 3, 4]}} if encoding == "GrpcTyped" else {"data": [1, 2, 3, 4]}
    )
    inputs = [{"name": name, "datatype": "FP32", "shape": [1, 4], **contents} for name in "xw"]
    inputs[0] |= changes
    return {"requests": [{"name": "web", "encoding": encoding, "body": json.dumps({"inputs": inputs})}]}


async def test_a_recorded_request_is_checked_and_then_replayed(served):
    for encoding in ("GrpcTyped", "HttpJson"):
        assert (await check(served, verification=recorded(encoding))).passed("Clients")
    wrong = recorded("GrpcTyped", contents={"fp64_contents": [1, 2, 3, 4]})
    outcome = await check(served, verification=wrong)
    assert (outcome.errors, outcome.results["Inference"]) == (["WrongContentsField"], "Passed")


def gateway(server, damage):
    """Triton behind a proxy that does something to JSON answers."""

    def handle(request):
        reply = web.forward(request, server.http.rpartition(":")[2], host=server.http[7:].rpartition(":")[0])
        if (
            request.path.endswith("/infer")
            and reply.status == 200
            and request.headers["Content-Type"].endswith("json")
        ):
            return damage(json.loads(reply.body))
        return reply

    return web.web_server(handle)


def each_output(change):
    return lambda answer: web.json({"outputs": [output | change(output) for output in answer["outputs"]]})


@pytest.mark.parametrize(
    ("damage", "errors"),
    [
        (
            each_output(lambda output: {"data": [round(value, 1) for value in output["data"]]}),
            ["EncodingMismatch"],
        ),
        (each_output(lambda output: {"data": [round(value, 6) for value in output["data"]]}), []),
        (lambda _: web.json({"error": "JSON is not served here"}, 415), ["EncodingMismatch"]),
        (each_output(lambda output: {"data": output["data"][1:]}), ["MalformedResponse"]),
        (lambda _: web.Reply(200, b"<html>"), ["MalformedResponse"]),
    ],
)
async def test_a_gateway_that_spoils_one_encoding_is_caught(served, damage, errors):
    with gateway(served, damage) as proxy:
        assert (await check(served, urls=[f"grpc://{served.grpc}", proxy.url])).errors == errors


@pytest.mark.parametrize(
    ("where", "path"),
    [
        ({}, "spec.triton"),
        ({"modelMesh": {"runtime": {}}}, "spec.modelMesh.runtime"),
        ({"pool": {"name": "shared"}}, "the ModelPool's spec"),
        ({"options": {"pooled": True}}, "the ModelPool's spec"),
    ],
)
async def test_a_failed_load_names_the_image_field_of_its_target(lab, where, path):
    outcome = await lab.python("x", members="import no_such_package", **where)
    assert f"in {path}.image" in outcome.report.errors[0].fix


@pytest.mark.parametrize(("pooled", "field"), [(False, "spec.triton.gpu"), (True, "spec.pool")])
async def test_a_missing_gpu_is_reported_at_a_field_that_the_resource_has(lab, pooled, field):
    (error,) = (await lab.python("x", options={"gpu": True, "pooled": pooled})).report.errors
    assert (error.code, error.field) == ("GpuUnavailable", field)
