"""A later fetch, given the first one's version, gets the same files after the address has moved on."""

import json
import uuid
from dataclasses import replace

import pytest

from modelpact.agentapi.record import SourceVersion
from modelpact.contract.catalogue import ViolationError
from modelpact.storage.fetching import StorageUnavailableError
from tests.servers.azurite import azurite_server
from tests.servers.hub import hub_server
from tests.servers.registry import registry_server
from tests.servers.web import Reply, content, files, forward, redirect, web_server
from tests.unit.storage.trees import (
    MODEL,
    WEIGHTS,
    digest,
    onnx_model,
    onnx_weights,
    read,
    sha256,
    tar,
    write,
)

NEW_WEIGHTS = WEIGHTS[::-1]


def stored(fetched):
    """The version as it comes back from a record."""
    return fetched.version and SourceVersion.model_validate_json(fetched.version.model_dump_json())


def upload(server, folder, contents):
    for name, data in contents.items():
        server.put(f"{folder}/{name}", data)


@pytest.fixture
def plain_bucket():
    return f"b{uuid.uuid4().hex}"


@pytest.fixture
def bucket(minio, plain_bucket):
    minio.keep_versions(plain_bucket)
    return plain_bucket


@pytest.mark.parametrize("change", ["nothing", "overwritten", "deleted", "added", "all deleted", "shadowed"])
async def test_a_folder_in_a_versioned_bucket_outlives_a_change(fetch, minio, bucket, change):
    upload(minio, f"{bucket}/m", MODEL)
    first = await fetch(f"s3://{bucket}/m", minio.environ)
    changes = {
        "overwritten": {"m/1/weights.bin": NEW_WEIGHTS, "m/empty": b"no longer"},
        "added": {"m/2/weights.bin": NEW_WEIGHTS},
        "shadowed": {"m": b"an object with the folder's name"},
    }
    upload(minio, bucket, changes.get(change, {}))
    for name in {"deleted": ["config.json"], "all deleted": MODEL}.get(change, ()):
        minio.remove(f"{bucket}/m/{name}")

    again = await fetch(f"s3://{bucket}/m", minio.environ, version=stored(first))

    assert (read(again.root), again.digest, again.version) == (MODEL, first.digest, first.version)


async def test_without_a_version_the_address_is_read_as_it_is_now(fetch, minio, bucket):
    minio.put(f"{bucket}/m.pt", WEIGHTS)
    minio.put(f"{bucket}/m.pt", NEW_WEIGHTS)
    assert (await fetch(f"s3://{bucket}/m.pt", minio.environ)).digest == sha256(NEW_WEIGHTS)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({"m.pt": WEIGHTS}, {"m.pt": NEW_WEIGHTS}, None),
        ({"m.tgz": tar(MODEL, "gz")}, {"m.tgz": tar({"a": b"a"}, "gz")}, MODEL),
        (
            {"m.onnx": onnx_model(2, "d/w"), "d/w": onnx_weights(2)},
            {"m.onnx": onnx_model(3, "d/w"), "d/w": onnx_weights(3)},
            None,
        ),
    ],
    ids=["file", "archive", "external data"],
)
async def test_one_object_outlives_being_overwritten(fetch, minio, bucket, old, new, expected):
    uri = f"s3://{bucket}/models/{next(iter(old))}"
    upload(minio, f"{bucket}/models", old)
    first = await fetch(uri, minio.environ)
    upload(minio, f"{bucket}/models", new)
    again = await fetch(uri, minio.environ, version=stored(first))
    assert (read(again.root), again.digest) == (expected or old, first.digest)


async def test_an_object_from_before_versioning_was_turned_on_is_found(fetch, minio, plain_bucket):
    uri = f"s3://{plain_bucket}/m.pt"
    minio.put(f"{plain_bucket}/m.pt", WEIGHTS)
    first = await fetch(uri, minio.environ)
    minio.keep_versions(plain_bucket)
    minio.put(f"{plain_bucket}/m.pt", NEW_WEIGHTS)
    assert (await fetch(uri, minio.environ, version=stored(first))).digest == sha256(WEIGHTS)


async def test_with_versioning_off_an_added_object_is_left_out(fetch, minio, plain_bucket):
    upload(minio, plain_bucket, MODEL)
    first = await fetch(f"s3://{plain_bucket}", minio.environ)
    upload(minio, plain_bucket, MODEL | {"README.md": b"added"})
    assert read((await fetch(f"s3://{plain_bucket}", minio.environ, version=stored(first))).root) == MODEL


@pytest.mark.parametrize("change", ["overwritten", "deleted"])
async def test_with_versioning_off_a_lost_object_gives_the_folder_as_it_is_now(
    fetch, minio, plain_bucket, change
):
    upload(minio, plain_bucket, MODEL)
    first = await fetch(f"s3://{plain_bucket}", minio.environ)
    now = MODEL | {"1/weights.bin": NEW_WEIGHTS, "README.md": b"added"}
    upload(minio, plain_bucket, now)
    if change == "deleted":
        minio.remove(f"{plain_bucket}/1/weights.bin")
        del now["1/weights.bin"]
    again = await fetch(f"s3://{plain_bucket}", minio.environ, version=stored(first))
    assert (read(again.root), again.digest) == (now, digest(now))


async def test_a_version_that_has_expired_gives_the_object_as_it_is_now(fetch, minio, bucket):
    minio.put(f"{bucket}/m.pt", WEIGHTS)
    first = await fetch(f"s3://{bucket}/m.pt", minio.environ)
    minio.put(f"{bucket}/m.pt", NEW_WEIGHTS)
    minio.remove_version(f"{bucket}/m.pt", first.version.files["m.pt"])
    again = await fetch(f"s3://{bucket}/m.pt", minio.environ, version=stored(first))
    assert again.digest == sha256(NEW_WEIGHTS)

    minio.remove(f"{bucket}/m.pt")
    with pytest.raises(ViolationError, match="404"):
        await fetch(f"s3://{bucket}/m.pt", minio.environ, version=stored(first))


def refusing_versions(minio, status):
    return web_server(
        lambda request: Reply(status) if "versionId" in request.query else forward(request, minio.port)
    )


@pytest.mark.parametrize("status", [400, 403, 501])
async def test_a_role_or_server_that_allows_no_versioned_read_still_works(fetch, minio, bucket, status):
    upload(minio, bucket, MODEL)
    with refusing_versions(minio, status) as gateway:
        environ = minio.environ | {"AWS_ENDPOINT_URL": gateway.url}
        first = await fetch(f"s3://{bucket}", environ)
        minio.put(f"{bucket}/README.md", b"added")
        assert (await fetch(f"s3://{bucket}", environ, version=stored(first))).digest == digest(MODEL)
        minio.put(f"{bucket}/config.json", b"[]")
        again = await fetch(f"s3://{bucket}", environ, version=stored(first))
    assert read(again.root) == MODEL | {"README.md": b"added", "config.json": b"[]"}


async def test_a_version_that_fails_for_a_while_is_an_outage_and_not_other_files(fetch, minio, bucket):
    uri = f"s3://{bucket}/m.pt"
    minio.put(f"{bucket}/m.pt", WEIGHTS)
    with refusing_versions(minio, 503) as gateway:
        environ = minio.environ | {"AWS_ENDPOINT_URL": gateway.url}
        first = await fetch(uri, environ)
        assert (await fetch(uri, environ, version=stored(first))).digest == first.digest
        minio.put(f"{bucket}/m.pt", NEW_WEIGHTS)
        with pytest.raises(StorageUnavailableError, match="503"):
            await fetch(uri, environ, version=stored(first))


async def test_of_a_folder_too_large_to_list_the_model_is_kept_and_later_files_are_left_out(
    fetch, minio, bucket
):
    contents = MODEL | {f"data/{'x' * 200}/{'y' * 200}/{number}": b"row" for number in range(100)}
    upload(minio, bucket, contents)
    first = await fetch(f"s3://{bucket}", minio.environ)
    upload(minio, bucket, {"1/weights.bin": NEW_WEIGHTS, "config.json": b"[]", "data/added": b"row"})

    assert read((await fetch(f"s3://{bucket}", minio.environ, version=stored(first))).root) == contents
    assert len(first.version.files) < 100
    assert len(json.dumps(first.version.dump())) <= 32 * 2**10


async def test_a_version_id_stays_text_in_the_request(fetch, minio, bucket):
    minio.put(f"{bucket}/m.pt", WEIGHTS)
    version = SourceVersion(files={"m.pt": "a&acl=#/../b"})
    with web_server(lambda request: forward(request, minio.port)) as gateway:
        environ = minio.environ | {"AWS_ENDPOINT_URL": gateway.url}
        assert (await fetch(f"s3://{bucket}/m.pt", environ, version=version)).digest == sha256(WEIGHTS)
    assert gateway.requests[0].query == {"versionId": "a&acl=#/../b"}


async def test_a_google_object_is_read_by_its_generation(fetch, minio, bucket):
    def google(request):
        target = request.target.replace("generation=", "versionId=")
        reply = forward(replace(request, target=target), minio.port, without=["authorization"])
        if generation := reply.headers.pop("X-Amz-Version-Id", None):
            reply.headers["x-goog-generation"] = generation
        return reply

    upload(minio, f"{bucket}/m", MODEL)
    minio.publish(bucket, "s3:GetObjectVersion")
    with web_server(google) as server:
        environ = {"GOOGLE_BASE_URL": server.url, "GOOGLE_BEARER_TOKEN": "given"}
        first = await fetch(f"gs://{bucket}/m", environ)
        upload(minio, f"{bucket}/m", {"1/weights.bin": NEW_WEIGHTS, "added": b"a"})
        assert read((await fetch(f"gs://{bucket}/m", environ, version=stored(first))).root) == MODEL


async def test_an_azure_blob_is_read_by_its_version_id(fetch, tmp_path):
    """Azurite keeps no versions, so a gateway answers for the first one from a copy."""
    version_id = "2026-01-02T03:04:05.0000006Z"

    def versioned(request):
        if request.query.get("versionid") == version_id:
            request = replace(
                request, target=request.target.partition("?")[0].replace("/current/", "/earlier/")
            )
        reply = forward(request, azure.port)
        return replace(reply, headers=reply.headers | {"x-ms-version-id": version_id})

    with azurite_server(tmp_path) as azure, web_server(versioned) as gateway:
        for container in ("current", "earlier"):
            azure.create(container, public=True)
            upload(azure, f"{container}/m", MODEL)
        environ = {
            "AZURE_STORAGE_ACCOUNT_NAME": "models",
            "AZURE_STORAGE_ENDPOINT": f"{gateway.url}/models",
            "AZURE_STORAGE_SAS_TOKEN": azure.sas(),
        }
        first = await fetch("az://current/m", environ)
        upload(azure, "current/m", {"1/weights.bin": NEW_WEIGHTS, "added": b"a"})
        assert read((await fetch("az://current/m", environ, version=stored(first))).root) == MODEL
    assert "sig" not in first.version.model_dump_json()


@pytest.mark.parametrize("path", ["", "/1", "/1/weights.bin"])
async def test_a_hub_s_commit_outlives_its_branch_until_it_is_squashed(fetch, path):
    uri = f"hf://acme/model{path}"
    with hub_server() as hub:
        commit = hub.push(MODEL)
        first = await fetch(uri, hub.environ)
        hub.push({"README.md": b"new", "1/weights.bin": NEW_WEIGHTS})
        now = await fetch(uri, hub.environ)
        assert (await fetch(uri, hub.environ, version=stored(first))).digest == first.digest != now.digest
        del hub.revisions[commit]
        assert (await fetch(uri, hub.environ, version=stored(first))).digest == now.digest


async def test_a_revision_that_is_no_commit_is_not_asked_for(fetch):
    with hub_server() as hub:
        hub.push(MODEL)
        fetched = await fetch("hf://acme/model", hub.environ, version=SourceVersion(revision="../../other?x"))
    assert fetched.digest == digest(MODEL)
    assert not any("other" in request.target for request in hub.site.requests)


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with registry_server(tmp_path_factory.mktemp("registry")) as server:
        yield server


async def test_a_manifest_outlives_its_tag_until_it_is_deleted(fetch, registry, tmp_path):
    uri = f"oci://{registry.host}/team/m:latest"
    registry.oras(write(tmp_path / "old", MODEL), "team/m:latest", *MODEL)
    manifest = registry.crane("digest", uri.removeprefix("oci://"))
    first = await fetch(uri, registry.environ)
    registry.oras(write(tmp_path / "new", {"m.pt": NEW_WEIGHTS}), "team/m:latest", "m.pt")
    assert read((await fetch(uri, registry.environ, version=stored(first))).root) == MODEL

    registry.crane("delete", f"{registry.host}/team/m@{manifest}")
    for version in (stored(first), SourceVersion(revision="../../other/manifests/latest")):
        assert (await fetch(uri, registry.environ, version=version)).digest == sha256(NEW_WEIGHTS)


async def test_a_node_of_another_platform_gets_the_admitted_image(fetch, registry, tmp_path, monkeypatch):
    members = []
    for machine in ("amd64", "arm64"):
        layer = write(tmp_path, {"layer.tar": tar({"models/m.pt": machine.encode()})}) / "layer.tar"
        registry.image(f"team/car:{machine}", layer)
        registry.crane("mutate", "--set-platform", f"linux/{machine}", f"{registry.host}/team/car:{machine}")
        members += ["--manifest", f"{registry.host}/team/car:{machine}"]
    registry.crane("index", "append", "--tag", f"{registry.host}/team/car:all", *members)
    uri = f"oci://{registry.host}/team/car:all"
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    first = await fetch(uri, registry.environ)
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    assert read((await fetch(uri, registry.environ, version=stored(first))).root) == {"m.pt": b"amd64"}


async def test_a_public_object_over_http_is_read_by_its_version(fetch, minio, bucket):
    uri = f"{minio.endpoint}/{bucket}/m.pt"
    minio.put(f"{bucket}/m.pt", WEIGHTS)
    minio.publish(bucket, "s3:GetObjectVersion")
    first = await fetch(uri)
    minio.put(f"{bucket}/m.pt", NEW_WEIGHTS)
    assert (await fetch(uri, version=stored(first))).digest == sha256(WEIGHTS)


async def test_a_redirect_to_the_latest_release_is_remembered_without_its_signature(fetch):
    latest, releases = ["v1.0"], {"v1.0": WEIGHTS, "v1.1": NEW_WEIGHTS}

    def site(request):
        if request.path == "/releases/latest/download/m.pt":
            return redirect(f"/releases/download/{latest[0]}/m.pt")
        return redirect(f"{cdn.url}/{request.path.split('/')[3]}?sig=very-secret")

    with web_server(files(releases)) as cdn, web_server(site) as server:
        uri = f"{server.url}/releases/latest/download/m.pt"
        first = await fetch(uri)
        latest[0] = "v1.1"
        assert read((await fetch(uri, version=stored(first))).root) == {"m.pt": WEIGHTS}
        del releases["v1.0"]
        assert (await fetch(uri, version=stored(first))).digest == sha256(NEW_WEIGHTS)
    assert "secret" not in first.version.model_dump_json()


async def test_a_hub_s_web_address_is_read_at_its_commit(fetch):
    commits = {"1" * 40: WEIGHTS}

    def site(request):
        revision = request.path.split("/")[4]
        commit = max(commits) if revision == "main" else revision
        reply = content(request, commits[commit])
        return replace(reply, headers=reply.headers | {"X-Repo-Commit": commit})

    with web_server(site) as server:
        uri = f"{server.url}/acme/model/resolve/main/m.pt?download=true"
        first = await fetch(uri)
        commits["2" * 40] = NEW_WEIGHTS
        assert (await fetch(uri, version=stored(first))).digest == sha256(WEIGHTS)


@pytest.mark.parametrize(
    "target", ["/v1/m.pt?token=7", "/f3a9c1d2e5/m.pt", "/very-secret/v1/m.pt", f"/{'1234567890' * 2}/m.pt"]
)
async def test_a_redirect_that_may_be_signed_is_not_remembered(fetch, target):
    def site(request):
        return redirect(target) if request.path == "/latest/m.pt" else content(request, WEIGHTS)

    with web_server(site) as server:
        fetched = await fetch(f"{server.url}/latest/m.pt")
    assert (fetched.digest, fetched.version) == (sha256(WEIGHTS), None)


@pytest.mark.parametrize(
    "permalink", ["path://1/m.pt", "path:/admin/1", "path:/1/../m.pt", "acl:1", "commit:../x"]
)
async def test_a_permalink_leads_only_to_a_version_of_the_address(fetch, permalink):
    with web_server(files({"m.pt": WEIGHTS})) as server:
        fetched = await fetch(f"{server.url}/m.pt", version=SourceVersion(files={"m.pt": permalink}))
    assert fetched.digest == sha256(WEIGHTS)
    assert {request.target for request in server.requests} == {"/m.pt"}
