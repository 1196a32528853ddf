"""Where credentials go, and whose files they open."""

import pytest

from modelpact.contract.catalogue import ViolationError
from modelpact.storage import azure
from modelpact.storage.settings import StorageSettings
from tests.servers.hub import hub_server
from tests.servers.web import Reply, content, files, redirect, web_server
from tests.unit.storage.trees import MODEL, WEIGHTS, sha256, shown

SECRET = "hunter2hunter2"


def seen(server):
    return "".join(f"{request.target}{request.headers}" for request in server.requests)


@pytest.mark.parametrize(
    "environ",
    [{"HTTP_AUTHORIZATION": f"Bearer {SECRET}"}, {"HTTP_SECRET_QUERY": f"token={SECRET}"}],
    ids=["header", "query"],
)
async def test_a_server_that_redirects_to_https_gets_no_credential_in_plain_text(fetch, private_ca, environ):
    with (
        web_server(files({"m.pt": WEIGHTS}), private_ca.context) as secure,
        web_server(lambda request: redirect(secure.url + request.target)) as plain,
    ):
        fetched = await fetch(f"{plain.url}/m.pt", environ | {"MODELPACT_CA_BUNDLE": private_ca.pem})
    assert fetched.digest == sha256(WEIGHTS)
    assert SECRET not in seen(plain)


async def test_a_hub_that_redirects_to_https_gets_no_token_in_plain_text(fetch, private_ca):
    with (
        hub_server() as hub,
        web_server(hub.answer, private_ca.context) as secure,
        web_server(lambda request: redirect(secure.url + request.target)) as plain,
    ):
        hub.push(MODEL)
        environ = {"HF_ENDPOINT": plain.url, "HF_TOKEN": SECRET, "MODELPACT_CA_BUNDLE": private_ca.pem}
        assert (await fetch("hf://acme/model/config.json", environ)).digest == sha256(b"{}")
    assert SECRET not in seen(plain)


async def test_a_plain_server_that_shows_strangers_a_login_page_still_gets_the_credential(fetch):
    def site(request):
        return content(request, WEIGHTS if request.headers["Authorization"] else b"<html>Sign in</html>")

    with web_server(site) as server:
        fetched = await fetch(f"{server.url}/m.pt", {"HTTP_AUTHORIZATION": f"Bearer {SECRET}"})
    assert fetched.digest == sha256(WEIGHTS)


async def test_a_token_for_the_query_may_be_kept_in_the_secret(fetch):
    def site(request):
        return content(request, WEIGHTS) if request.target == f"/m.pt?id=7&sig={SECRET}%2F" else Reply(403)

    with web_server(site) as server:
        fetched = await fetch(f"{server.url}/m.pt?id=7", {"HTTP_SECRET_QUERY": f"?sig={SECRET}%2F\n"})
        with pytest.raises(ViolationError, match="403") as failure:
            await fetch(f"{server.url}/m.pt", {"HTTP_SECRET_QUERY": f"sig={SECRET}"})
    assert fetched.digest == sha256(WEIGHTS)
    assert SECRET not in shown(failure)


@pytest.mark.parametrize(
    ("host", "is_another"),
    [("staging.blob", True), ("models.blob", False), ("models.privatelink.blob", False)],
)
def test_a_connection_string_for_another_azure_account_is_objected_to(host, is_another):
    """Only a client is made. Nothing is sent."""
    text = f"BlobEndpoint=https://{host}.core.windows.net/;SharedAccessSignature=sig={SECRET}"
    bucket = azure.connect(
        "https://models.blob.core.windows.net/c/m", StorageSettings({"AZURE_STORAGE_CONNECTION_STRING": text})
    )
    assert ("names the account models" in str(bucket.deferred_error)) == is_another
