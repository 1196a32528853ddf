import base64

import pytest

from modelpact.artifacts import staging
from modelpact.contract.catalogue import ViolationError
from modelpact.storage.fetching import StorageUnavailableError
from tests.servers.azurite import ACCOUNT, azurite_server
from tests.servers.processes import free_port
from tests.servers.web import Reply, forward, json, web_server
from tests.unit.storage.trees import MODEL, WEIGHTS, digest, read, sha256, shown

# Every test sets an endpoint, so this host is never dialled.
SITE = f"https://{ACCOUNT}.blob.core.windows.net"


@pytest.fixture(scope="module")
def azure(tmp_path_factory):
    with azurite_server(tmp_path_factory.mktemp("azurite")) as server:
        server.create("public", public=True)
        for name, data in MODEL.items():
            server.put(f"private/m/{name}", data)
            server.put(f"public/m/{name}", data)
        server.anonymous = {"AZURE_STORAGE_ENDPOINT": server.endpoint}
        yield server


@pytest.mark.parametrize("uri", ["az://private/m", f"{SITE}/private/m/"])
async def test_both_spellings_fetch_a_folder_with_the_account_s_key(fetch, azure, uri):
    fetched = await fetch(uri, azure.environ)
    assert (read(fetched.root), fetched.digest) == (MODEL, digest(MODEL))


async def test_a_stage_is_written_whole_and_swept_away(fetch, azure, tmp_path):
    source, folder = tmp_path / "model", f"{SITE}/private/staged"
    source.mkdir()
    (source / "model.onnx").write_bytes(WEIGHTS)

    uri = await staging.upload_stage(source, folder, azure.environ)
    assert read((await fetch(uri, azure.environ)).root) == {"model.onnx": WEIGHTS}

    await staging.remove_unused_stages(folder, (), azure.environ)
    with pytest.raises(ViolationError):
        await fetch(uri, azure.environ)


async def test_a_connection_string_is_enough(fetch, azure):
    text = f"AccountName={ACCOUNT};AccountKey={azure.key};BlobEndpoint={azure.endpoint};"
    fetched = await fetch("az://private/m/1/weights.bin", {"AZURE_STORAGE_CONNECTION_STRING": text})
    assert fetched.digest == sha256(WEIGHTS)


async def test_a_sas_token_may_be_in_the_address_or_in_a_variable(fetch, azure):
    assert (await fetch(f"{SITE}/private/m?{azure.sas()}", azure.anonymous)).digest == digest(MODEL)
    environ = azure.anonymous | {"AZURE_STORAGE_SAS_TOKEN": f"?{azure.sas('r')}\n"}
    assert (await fetch(f"{SITE}/private/m/1/deep/a%20b+é%2520.txt", environ)).digest == sha256(b"odd name")


async def test_a_public_container_needs_no_key(fetch, azure):
    assert (await fetch(f"{SITE}/public/m", azure.anonymous)).digest == digest(MODEL)


async def test_the_empty_blobs_that_stand_for_folders_are_not_files(fetch, azure):
    for name, data in {"lake": b"", "lake/1": b"", "lake/1/m.pt": b"m"}.items():
        azure.put(f"private/{name}", data)
    assert read((await fetch("az://private/lake", azure.environ)).root) == {"1/m.pt": b"m"}


@pytest.mark.parametrize(
    ("uri", "change", "cause"),
    [
        ("az://private/absent", {}, "404"),
        ("az://absent/m", {}, "ContainerNotFound"),
        ("az://private/m", {"AZURE_STORAGE_ACCOUNT_KEY": base64.b64encode(b"wrong").decode()}, "403"),
        ("az://private/m", {"AZURE_STORAGE_ACCOUNT_KEY": "the-wrong key"}, "cannot be read"),
        ("az://private/m", {"AZURE_STORAGE_ACCOUNT_KEY": ""}, "403"),
        ("az://private/m", {"AZURE_STORAGE_ACCOUNT_NAME": ""}, "which account"),
        (f"{SITE}/private/m?sv=2019-12-12&sig=the-wrong", {}, "403"),
        (f"{SITE}/private/m?versionid=1", {}, "version or snapshot"),
    ],
)
async def test_what_will_not_pass_is_refused_and_shows_no_key(fetch, azure, uri, change, cause):
    with pytest.raises(ViolationError, match=cause) as failure:
        await fetch(uri, azure.environ | change)
    assert not any(secret in shown(failure) for secret in (azure.key, "the-wrong"))


async def test_an_outage_shows_no_signature(fetch):
    environ = {"AZURE_STORAGE_ENDPOINT": f"http://127.0.0.1:{free_port()}"}
    with pytest.raises(StorageUnavailableError) as failure:
        await fetch(f"{SITE}/private/m?sig=very-secret", environ)
    assert "very-secret" not in shown(failure)


@pytest.mark.parametrize("way", ["AZURE_FEDERATED_TOKEN_FILE", "AZURE_CLIENT_SECRET", "AZURE_MSI_ENDPOINT"])
async def test_an_identity_is_exchanged_for_a_token(fetch, azure, tmp_path, way):
    (tmp_path / "token").write_text("proof")

    def entra(request):
        proof = request.form.get("client_assertion") or request.form.get("client_secret")
        if request.form["client_id"] == "app" and (proof == "proof" or request.headers["Metadata"]):
            return json({"access_token": "granted", "expires_in": 3600, "expires_on": "32472144000"})
        return json({"error": "invalid_client"}, 401)

    def storage(request):
        if request.headers["Authorization"] != "Bearer granted":
            return Reply(401)
        return forward(request, azure.port, without=["authorization"])

    with web_server(entra) as authority, web_server(storage) as gateway:
        ways = {
            "AZURE_FEDERATED_TOKEN_FILE": str(tmp_path / "token"),
            "AZURE_CLIENT_SECRET": "proof",
            "AZURE_MSI_ENDPOINT": authority.url,
        }
        environ = {
            "AZURE_STORAGE_ENDPOINT": f"{gateway.url}/{ACCOUNT}",
            "AZURE_AUTHORITY_HOST": f"{authority.url}/",
            "AZURE_CLIENT_ID": "app",
            "AZURE_TENANT_ID": "tenant",
            way: ways[way],
        }
        assert (await fetch(f"{SITE}/public/m", environ)).digest == digest(MODEL)
        with pytest.raises(ViolationError, match="invalid_client"):
            await fetch(f"{SITE}/public/m", environ | {"AZURE_CLIENT_ID": "other"})
