import itertools
import os
from dataclasses import replace

import pytest

from modelpact.contract.catalogue import ViolationError
from modelpact.storage import tasks
from modelpact.storage.fetching import StorageUnavailableError, fetch_beside
from tests.servers.processes import free_port
from tests.servers.web import Reply, forward, json, web_server
from tests.unit.storage.trees import MODEL, WEIGHTS, digest, read, sha256, shown, zipped

FILE = "s3://private/m/1/weights.bin"
LATER = "2999-01-01T00:00:00Z"


@pytest.fixture(scope="module")
def s3(minio):
    for name, data in MODEL.items():
        minio.put(f"private/m/{name}", data)
        minio.put(f"public/{name}", data)
    for other in ("m-old/config.json", "m/marker/", "hollow/"):
        minio.put(f"private/{other}", b"")
    minio.publish("public")
    return minio


def through(gateway, s3, **more):
    return s3.environ | {"AWS_ENDPOINT_URL": gateway.url} | more


def error(status, code):
    return Reply(status, f"<Error><Code>{code}</Code></Error>".encode())


@pytest.mark.parametrize("uri", ["s3://private/m", "s3://private/m/"])
async def test_a_folder_comes_without_its_markers_or_its_neighbours(fetch, s3, uri):
    fetched = await fetch(uri, s3.environ)
    assert (read(fetched.root), fetched.digest) == (MODEL, digest(MODEL))


@pytest.mark.parametrize("name", MODEL)
async def test_one_object_is_one_file(fetch, s3, name):
    fetched = await fetch(f"s3://private/m/{name}", s3.environ)
    assert (read(fetched.root), fetched.digest) == (
        {name.rpartition("/")[2]: MODEL[name]},
        sha256(MODEL[name]),
    )


async def test_an_archive_is_unpacked_and_not_kept(fetch, s3, tmp_path):
    s3.put("private/m.zip", zipped(MODEL))
    fetched = await fetch("s3://private/m.zip", s3.environ)
    assert (read(fetched.root), fetched.digest) == (MODEL, sha256(zipped(MODEL)))
    assert len(read(tmp_path / "into")) == len(MODEL)


async def test_a_file_is_fetched_from_beside_the_model(s3, tmp_path):
    path = await fetch_beside("s3://private/m/config.json", "1/weights.bin", tmp_path, s3.environ)
    assert path.read_bytes() == WEIGHTS


async def test_a_public_bucket_needs_no_key(fetch, s3):
    assert (await fetch("s3://public", {"AWS_ENDPOINT": s3.endpoint})).digest == digest(MODEL)


async def test_values_may_end_in_a_newline(fetch, s3, monkeypatch):
    for name, value in (s3.environ | {"AWS_SESSION_TOKEN": ""}).items():
        monkeypatch.setenv(name, f"{value}\n")
    environ = {name: os.environ[name] for name in (*s3.environ, "AWS_SESSION_TOKEN")}
    assert (await fetch(FILE, environ)).digest == sha256(WEIGHTS)


async def test_the_process_s_own_variables_are_neither_used_nor_lost(fetch, s3, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "another")
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"http://127.0.0.1:{free_port()}")
    assert (await fetch(FILE, s3.environ)).digest == sha256(WEIGHTS)
    assert os.environ["AWS_SESSION_TOKEN"] == "another"


@pytest.mark.parametrize(
    ("uri", "change", "cause"),
    [
        ("s3://private/absent", {}, "404"),
        ("s3://private/hollow/", {}, "empty"),
        ("s3://absent/m", {}, "NoSuchBucket"),
        (FILE, {"AWS_SECRET_ACCESS_KEY": "the-wrong-secret"}, "SignatureDoesNotMatch"),
        (FILE, {"AWS_ACCESS_KEY_ID": "the-wrong-key"}, "InvalidAccessKeyId"),
        (FILE, {"AWS_SESSION_TOKEN": "the-wrong-token"}, "InvalidToken"),
        (FILE, {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "AccessDenied"),
        (FILE, {"AWS_SECRET_ACCESS_KEY": ""}, "one half"),
        (FILE, {"AWS_ENDPOINT_URL": "http://the-wrong:pass@127.0.0.1"}, "not an address"),
        (FILE, {"AWS_ENDPOINT_URL": "http://127.0.0.1:99999"}, "not an address"),
        ("s3://the-wrong:sec/ret@private/m", {}, "names no bucket"),
        ("s3://private/m", {"MODELPACT_MAX_FILES": "2"}, "limit of 2 files"),
        ("s3://private/m", {"MODELPACT_MAX_BYTES": "1Gi"}, "not a whole number"),
    ],
)
async def test_what_will_not_pass_is_refused_and_shows_no_key(fetch, s3, uri, change, cause):
    with pytest.raises(ViolationError, match=cause) as failure:
        await fetch(uri, s3.environ | change)
    assert failure.value.violation.code == "ArtifactUnavailable"
    assert not any(secret in shown(failure) for secret in (s3.key, s3.secret, "the-wrong"))


@pytest.mark.parametrize(
    ("reply", "kind", "cause"),
    [
        (error(503, "SlowDown"), StorageUnavailableError, "503"),
        (error(400, "ExpiredToken"), ViolationError, "ExpiredToken"),
        (error(301, "PermanentRedirect"), ViolationError, "another region"),
        (Reply(200, b"<html>Console</html>"), ViolationError, "s3://private/m"),
    ],
    ids=["busy", "expired", "region", "console"],
)
async def test_the_server_s_errors_are_explained(fetch, s3, reply, kind, cause):
    def handle(request):
        return Reply(404) if reply.status == 200 and request.method == "HEAD" else reply

    with web_server(handle) as gateway, pytest.raises(kind, match=cause):
        await fetch("s3://private/m", through(gateway, s3))


async def test_a_server_that_is_down_is_an_outage(fetch, s3):
    with pytest.raises(StorageUnavailableError, match="was refused"):
        await fetch(FILE, s3.environ | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}"})


async def test_a_download_that_is_cut_once_in_every_part_is_completed(fetch, s3):
    broken = set()

    def handle(request):
        reply, last = forward(request, s3.port), request.headers.get("Range", "").partition("-")[2]
        if last in broken:
            return reply
        broken.add(last)
        return replace(reply, cut=1000)

    with web_server(handle) as gateway:
        assert (await fetch(FILE, through(gateway, s3))).digest == sha256(WEIGHTS)


@pytest.mark.parametrize(("stall", "cause"), [(False, "cut short"), (True, "in time")])
async def test_a_stream_that_always_breaks_or_stalls_is_an_outage(fetch, s3, monkeypatch, stall, cause):
    monkeypatch.setattr(tasks, "MAX_RETRIES", 0)

    def handle(request):
        return replace(forward(request, s3.port), cut=0, stall=stall)

    with web_server(handle) as gateway, pytest.raises(StorageUnavailableError, match=cause):
        await fetch(FILE, through(gateway, s3, MODELPACT_STALL_SECONDS="1"))


async def test_an_object_that_is_replaced_meanwhile_arrives_as_one_version(fetch, s3):
    s3.put("private/moving.pt", WEIGHTS)
    count = itertools.count()

    def handle(request):
        if next(count) == 3:
            s3.put("private/moving.pt", WEIGHTS[::-1])
        return forward(request, s3.port)

    with web_server(handle) as gateway:
        fetched = await fetch("s3://private/moving.pt", through(gateway, s3))
    assert read(fetched.root) == {"moving.pt": WEIGHTS[::-1]}


async def test_a_role_that_may_read_only_under_the_folder_is_enough(fetch, s3):
    def handle(request):
        return Reply(403) if request.path == "/private/m" else forward(request, s3.port)

    with web_server(handle) as gateway:
        assert (await fetch("s3://private/m", through(gateway, s3))).digest == digest(MODEL)


@pytest.mark.parametrize("key", ["m/../../../escaped", "m//escaped", "m/a\\escaped"])
async def test_a_key_cannot_lead_out_of_the_folder(fetch, s3, tmp_path, key):
    item = f"<Key>{key}</Key><Size>1</Size><LastModified>{LATER}</LastModified>"
    listing = Reply(200, f"<ListBucketResult><Contents>{item}</Contents></ListBucketResult>".encode())
    with web_server(lambda _: listing) as gateway, pytest.raises(ViolationError) as failure:
        await fetch("s3://private/m/", through(gateway, s3))
    assert failure.value.violation.code == "ArtifactCorrupt"
    assert read(tmp_path) == {}


async def test_an_endpoint_with_a_private_authority_needs_its_certificate(fetch, s3, private_ca):
    with web_server(lambda request: forward(request, s3.port), private_ca.context) as gateway:
        with pytest.raises(ViolationError, match="not trusted"):
            await fetch(FILE, through(gateway, s3))
        assert (await fetch(FILE, through(gateway, s3, AWS_CA_BUNDLE=private_ca.pem))).digest == sha256(
            WEIGHTS
        )


async def test_https_to_a_plain_endpoint_says_so(fetch, s3):
    with pytest.raises(ViolationError, match="does not speak TLS"):
        await fetch(FILE, s3.environ | {"AWS_ENDPOINT_URL": f"127.0.0.1:{s3.port}"})


async def test_a_proxy_is_used(fetch, s3):
    with web_server(lambda request: forward(request, s3.port)) as proxy:
        assert (await fetch(FILE, s3.environ | {"HTTP_PROXY": proxy.url})).digest == sha256(WEIGHTS)
    assert proxy.requests


@pytest.mark.parametrize("way", ["web identity", "pod identity", "node role"])
async def test_an_identity_is_exchanged_for_a_key(fetch, s3, private_ca, tmp_path, way):
    (tmp_path / "token").write_text("projected-token")
    key = {"AccessKeyId": s3.key, "SecretAccessKey": s3.secret, "Expiration": LATER}

    def issue(request):
        if request.form.get("WebIdentityToken") == "projected-token":
            fields = "".join(
                f"<{name}>{value}</{name}>" for name, value in (key | {"SessionToken": ""}).items()
            )
            result = f"<AssumeRoleWithWebIdentityResult><Credentials>{fields}</Credentials>"
            return Reply(200, f"<Response>{result}</AssumeRoleWithWebIdentityResult></Response>".encode())
        if request.headers["Authorization"] == "projected-token" or request.path.endswith("/node"):
            return json(key | {"Token": ""})
        return Reply(200, b"node") if way == "node role" else Reply(403)

    with (
        web_server(issue, private_ca.context) as sts,
        web_server(issue) as agent,
        web_server(lambda request: forward(request, s3.port), private_ca.context) as gateway,
    ):
        ways = {
            "web identity": {
                "AWS_ROLE_ARN": "arn:aws:iam::1:role/reader",
                "AWS_WEB_IDENTITY_TOKEN_FILE": str(tmp_path / "token"),
                "AWS_ENDPOINT_URL_STS": sts.url,
            },
            "pod identity": {
                "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{agent.url}/v1/credentials",
                "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": str(tmp_path / "token"),
            },
            "node role": {},
        }
        environ = {"AWS_ENDPOINT_URL": gateway.url, "MODELPACT_CA_BUNDLE": private_ca.pem, **ways[way]}
        environ["AWS_EC2_METADATA_SERVICE_ENDPOINT"] = agent.url
        assert (await fetch(FILE, environ)).digest == sha256(WEIGHTS)
