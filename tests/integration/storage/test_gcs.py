"""Google's XML API follows S3's, so MinIO answers it, behind a gateway that checks Google's bearer tokens."""

import base64
import json

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from modelpact.contract.catalogue import ViolationError
from modelpact.storage.fetching import StorageUnavailableError
from tests.servers import web
from tests.unit.storage.trees import MODEL, WEIGHTS, digest, read, sha256, shown

URI = "gs://google/m"


@pytest.fixture(scope="module")
def bucket(minio):
    for name, data in MODEL.items():
        minio.put(f"google/m/{name}", data)
    minio.publish("google")

    def serve(admits):
        def handle(request):
            if not admits(request.headers.get("Authorization", "").removeprefix("Bearer").strip()):
                return web.Reply(403, b"<Error><Code>AccessDenied</Code></Error>")
            return web.forward(request, minio.port, without=["authorization"])

        return web.web_server(handle)

    return serve


@pytest.fixture(autouse=True)
def metadata(monkeypatch, tmp_path):
    """GKE's metadata server. obstore takes its name, and the address to fall back on, from the process."""
    with web.web_server(lambda _: web.json({"access_token": "pod-token", "expires_in": 3600})) as server:
        server.environ = dict.fromkeys(("GCE_METADATA_HOST", "GCE_METADATA_IP"), f"127.0.0.1:{server.port}")
        for name, value in (server.environ | {"HOME": str(tmp_path)}).items():
            monkeypatch.setenv(name, value)
        yield server


async def test_a_public_bucket_is_read_without_asking_for_an_identity(fetch, bucket, metadata):
    with bucket(lambda token: not token) as server:
        fetched = await fetch(URI, {"GOOGLE_BASE_URL": server.url} | metadata.environ)
    assert (read(fetched.root), fetched.digest) == (MODEL, digest(MODEL))
    assert not metadata.requests


async def test_a_private_bucket_is_read_as_the_pod(fetch, bucket, metadata):
    with bucket(lambda token: token == "pod-token") as server:
        assert (await fetch(URI, {"GOOGLE_BASE_URL": server.url} | metadata.environ)).digest == digest(MODEL)


async def test_a_metadata_server_that_is_not_up_is_an_outage_that_names_the_other_way(
    fetch, bucket, metadata
):
    metadata.handle = lambda _: web.Reply(503)
    with (
        bucket(lambda _: False) as server,
        pytest.raises(StorageUnavailableError, match="not public") as failure,
    ):
        await fetch(URI, {"GOOGLE_BASE_URL": server.url} | metadata.environ)
    assert "GOOGLE_SERVICE_ACCOUNT_KEY" in failure.value.violation.fix


async def test_the_pod_s_token_does_not_go_to_a_custom_endpoint_unasked(fetch, bucket, metadata):
    with bucket(bool) as server, pytest.raises(ViolationError, match="AccessDenied"):
        await fetch(URI, {"GOOGLE_BASE_URL": server.url, "KUBERNETES_SERVICE_HOST": "127.0.0.1"})
    assert not metadata.requests


async def test_an_access_token_is_sent_as_it_is(fetch, bucket):
    with bucket(lambda token: token == "given") as server:
        environ = {"GOOGLE_BASE_URL": server.url, "GOOGLE_BEARER_TOKEN": "given\n"}
        assert (await fetch(f"{URI}/1/weights.bin", environ)).digest == sha256(WEIGHTS)


@pytest.mark.parametrize("as_file", [False, True])
async def test_a_service_account_s_key_signs_the_requests(fetch, bucket, tmp_path, as_file):
    key = rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
    account = {
        "type": "service_account",
        "private_key": pem,
        "private_key_id": "1",
        "client_email": "a@b.test",
    }
    (tmp_path / "key.json").write_text(text := json.dumps(account, indent=2))

    def signed(token):
        claims, _, signature = token.rpartition(".")
        return base64.urlsafe_b64decode(f"{signature}==") == key.sign(
            claims.encode(), padding.PKCS1v15(), hashes.SHA256()
        )

    with bucket(signed) as server:
        given = str(tmp_path / "key.json") if as_file else text
        environ = {"GOOGLE_BASE_URL": server.url, "GOOGLE_APPLICATION_CREDENTIALS": given}
        assert (await fetch(URI, environ)).digest == digest(MODEL)


@pytest.mark.parametrize("key", ['{"private_key": "very-secret"}', "very-secret-base64"])
async def test_a_key_that_cannot_be_read_is_refused_without_being_shown(fetch, bucket, key):
    with bucket(bool) as server, pytest.raises(ViolationError, match="cannot be read") as failure:
        await fetch(URI, {"GOOGLE_BASE_URL": server.url, "GOOGLE_SERVICE_ACCOUNT_KEY": key})
    assert "very-secret" not in shown(failure)
