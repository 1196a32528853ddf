import json
import ssl
from contextlib import contextmanager

import pytest

from modelpact.sandbox.triton import local_triton
from tests import models
from tests.scenarios.cluster import fetch
from tests.scenarios.tenant import CONTRACT
from tests.servers import web
from tests.servers.certificates import authority
from tests.servers.mlserver import mlserver
from tests.servers.processes import free_port

CONFIG = """backend: "python" max_batch_size: 4 dynamic_batching { max_queue_delay_microseconds: 20000 }
input [{ name: "features" data_type: TYPE_FP32 dims: [4] }]
output [{ name: "scores" data_type: TYPE_FP32 dims: [4] }]"""
WIDER = models.contract([("features", "FP32", ["batch", 4])], [("scores", "FP64", ["batch", 4])])
NAME = "models.team.svc"


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    issued = authority(folder, NAME)
    for name, text in (("ca", issued.pem), ("cert", issued.certificate), ("key", issued.key)):
        (folder / name).write_text(text)
    issued.context.verify_mode = ssl.CERT_REQUIRED
    issued.context.load_verify_locations(cadata=issued.pem)
    issued.folder, issued.identity = folder, ("--cert-file", folder / "cert", "--key-file", folder / "key")
    issued.trust = {"tls": {"caBundle": issued.pem, "serverName": NAME}}
    return issued


@contextmanager
def serving(folder, *flags):
    for name, answer in (("doubler", "2 * x"), ("mixer", "x - x.mean(0)")):
        models.python_model(
            folder / name / "1/model.py", f"x = inputs['features']\nreturn {{'scores': {answer}}}"
        )
        (folder / name / "config.pbtxt").write_text(CONFIG)
    with local_triton(folder, ["--load-model=*", *flags]) as server:
        yield server


@pytest.fixture(scope="module")
def triton(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("models")) as server:
        yield server


@pytest.fixture(scope="module")
def seldon(tmp_path_factory):
    with mlserver(tmp_path_factory.mktemp("mlserver")) as server:
        yield server


def requests_served(triton):
    (stats,) = json.loads(fetch(f"{triton.http}/v2/models/doubler/stats"))["model_stats"]
    return stats["inference_stats"]["success"]["count"]


@pytest.mark.parametrize("transport", ["grpc", "http"])
def test_triton_passes_with_proof_of_merging_and_a_wrong_dtype_or_limit_is_named(verify, triton, transport):
    url = triton.http if transport == "http" else f"grpc://{triton.grpc}"

    healthy = verify(url, batching={"maxBatchSize": 4, "dynamic": {}})

    assert (healthy.exit, healthy.codes, healthy.results["DynamicBatching"]) == (0, [], "Passed")
    assert verify(url, contract=WIDER).codes == ["DtypeMismatch"]
    assert verify(url, batching={"maxBatchSize": 8}, suite="Light").codes == ["BatchLimitMismatch"]


def test_the_light_suite_sends_one_request_and_says_what_it_left_out(verify, triton):
    before = requests_served(triton)

    light = verify(triton.http, suite=None)

    assert (light.exit, requests_served(triton) - before) == (0, 1)
    assert light.results["RowIndependence"] == "Skipped"
    assert "only the full suite" in light.messages["RowIndependence"]


def test_batching_that_nobody_promised_is_no_fault_but_its_crosstalk_is(verify, triton):
    assert verify(triton.http).codes == []
    assert verify(triton.http, endpoint={"model": "mixer"}).codes == ["BatchCrosstalk"]


def test_a_missing_model_or_version_breaks_an_endpoint_contract_and_leaves_a_deployment_unchecked(
    verify, triton
):
    assert verify(triton.http, "--model-name", "absent").codes == ["ModelNotFound"]
    assert verify(triton.http, endpoint={"version": 7}, contract=None).codes == ["ModelNotFound"]
    assert verify(triton.http, "--model-name", "absent", kind="ModelDeployment").exit == 3


@pytest.mark.parametrize("transport", ["grpc", "http"])
def test_mlserver_passes_without_tritons_extensions_and_its_faults_are_found(verify, seldon, transport):
    url = getattr(seldon, transport)

    healthy = verify(url)

    assert (healthy.exit, healthy.codes) == (0, [])
    assert (healthy.results["Metadata"], healthy.results["Repeatability"]) == ("Passed", "Passed")
    assert verify(url, contract=None).exit == 0
    assert verify(url, contract=WIDER).codes == ["DtypeMismatch"]
    assert verify(url, endpoint={"model": "absent"}).codes == ["ModelNotFound"]


@pytest.mark.parametrize("transport", ["grpc", "http"])
def test_init_writes_what_triton_and_mlserver_state(init, triton, seldon, transport):
    url = triton.http if transport == "http" else f"grpc://{triton.grpc}"

    unnamed, named, lone = init(url), init(url, "--model-name", "doubler"), init(getattr(seldon, transport))

    assert (unnamed.exit, "doubler\n  mixer" in unnamed.stderr) == (2, True)
    assert named.spec["endpoint"] == {"url": url, "protocol": f"V2{transport.title()}", "model": "doubler"}
    assert named.spec["batching"]["maxBatchSize"] == 4
    assert named.spec["batching"]["dynamic"]["maxQueueDelay"] == "20ms"
    assert named.spec["contract"] == lone.spec["contract"] == CONTRACT
    named.assert_passes("--suite", "Full")
    lone.assert_passes()
    assert "ModelNotFound" in init(url, "--model-name", "absent").stderr


def test_grpc_with_mutual_tls_and_a_header_reaches_a_triton_that_asks_for_both(verify, tls, tmp_path):
    files = {"server-cert": "cert", "server-key": "key", "root-cert": "ca"}
    flags = [f"--grpc-{flag}={tls.folder / name}" for flag, name in files.items()]
    flags += [
        "--grpc-use-ssl=1",
        "--grpc-use-ssl-mutual=1",
        "--grpc-restricted-protocol=inference:key=sesame",
    ]
    header = ("--header", "Triton-Grpc-Protocol-Key: sesame")
    with serving(tmp_path / "models", *flags) as server:
        url = f"grpcs://{server.grpc}"

        assert verify(url, *tls.identity, *header, endpoint=tls.trust, suite=None).exit == 0
        for lacking in (
            verify(url, *tls.identity, endpoint=tls.trust),
            verify(url, *header, endpoint=tls.trust),
            verify(url, *tls.identity, *header),
        ):
            assert (lacking.exit, lacking.codes) == (3, [])


def test_https_with_mutual_tls_and_a_header_and_a_refusal_never_quotes_the_token(verify, triton, tls):
    def gateway(request):
        if request.headers["Authorization"] != "Bearer sesame" or request.headers["Host"] != NAME:
            return web.json({"error": f"bad token {request.headers['Authorization']}"}, 401)
        host, port = triton.http.removeprefix("http://").split(":")
        return web.forward(request, int(port), host=host)

    with web.web_server(gateway, tls.context) as server:
        right = verify(
            server.url, *tls.identity, "--header", "Authorization: Bearer sesame", endpoint=tls.trust
        )
        wrong = verify(
            server.url, *tls.identity, "--header", "Authorization: Bearer barley", endpoint=tls.trust
        )
        nameless = verify(server.url, *tls.identity, "--ca-file", tls.folder / "ca")

    assert (right.exit, wrong.exit, wrong.codes, nameless.exit) == (0, 3, [], 3)
    assert "bad token [redacted]" in wrong.text
    assert "barley" not in wrong.text


def test_a_sample_beside_a_model_that_is_not_there_is_refused(verify):
    result = verify(
        f"http://127.0.0.1:{free_port()}", verification={"samples": [{"name": "a", "file": "a.npz"}]}
    )

    assert [violation["field"] for violation in result.violations] == ["spec.verification.samples"]


def test_a_redirect_is_not_followed_and_like_silence_is_no_violation(verify):
    with (
        web.web_server(lambda _: web.Reply(200)) as elsewhere,
        web.web_server(lambda _: web.Reply(307, headers={"Location": elsewhere.url})) as server,
    ):
        redirected = verify(server.url)

    assert (redirected.exit, redirected.codes, elsewhere.requests) == (3, [], [])
    assert "redirects are not followed" in redirected.text
    assert verify(f"grpc://127.0.0.1:{free_port()}").exit == 3


@pytest.mark.parametrize(
    ("options", "fields", "words"),
    [
        (("--protocol", "V2Grpc"), {}, "starts with grpc://"),
        (("--protocol", "PaddleServing"), {"contract": None}, "must declare spec.contract"),
        (("--header", "no colon"), {}, "NAME: VALUE"),
        (("--ca-file", __file__), {}, "not a PEM certificate"),
    ],
)
def test_options_that_cannot_work_are_bad_usage(verify, options, fields, words):
    result = verify(f"http://127.0.0.1:{free_port()}", *options, kind="ModelDeployment", **fields)

    assert result.exit == 2
    assert words in result.text


@pytest.mark.parametrize(
    ("scheme", "port", "words"),
    [
        ("http", "grpc", "speaks gRPC, not HTTP; use grpc://"),
        ("grpc", "http", "use http:// (V2Http)"),
        ("https", "http", "TLS"),
        ("https", "grpc", "does not speak TLS"),
        ("grpcs", "grpc", "does not speak TLS; use grpc://"),
    ],
)
def test_the_wrong_one_of_tritons_ports_is_named_as_that(verify, triton, scheme, port, words):
    result = verify(f"{scheme}://{getattr(triton, port).removeprefix('http://')}")

    assert (result.exit, result.codes) == (3, [])
    assert words in result.messages["Load"]


def test_a_resource_claim_asks_for_a_gpu_as_it_does_in_a_pod(verify, triton):
    claims = {"pod": {"resourceClaims": [{"name": "gpu", "resourceClaimName": "a100"}]}}

    result = verify(triton.http, "--suite", "Light", kind="ModelDeployment", triton=claims)

    assert "GpuUnavailable" in result.codes
