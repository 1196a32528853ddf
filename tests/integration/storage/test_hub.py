import json
import os

import pytest

from modelpact.contract.catalogue import ViolationError
from modelpact.storage.fetching import StorageUnavailableError, fetch_beside
from tests.servers.hub import hub_server
from tests.servers.web import Reply
from tests.unit.storage.trees import MODEL, WEIGHTS, digest, read, sha256, shown


@pytest.fixture
def hub():
    with hub_server(token="hf_the_right_token") as server:
        server.first = server.push(MODEL)
        yield server


async def test_a_repository_arrives_and_its_token_stays_at_the_hub(fetch, hub):
    fetched = await fetch("hf://acme/model", hub.environ)
    assert (read(fetched.root), fetched.digest) == (MODEL, digest(MODEL))
    assert {request.headers["Authorization"] for request in hub.cdn.requests} == {None}


async def test_a_path_names_a_file_or_a_folder(fetch, hub, tmp_path):
    assert read((await fetch("hf://acme/model/1/weights.bin", hub.environ)).root) == {"weights.bin": WEIGHTS}
    assert set(read((await fetch("hf://acme/model/1", hub.environ)).root)) == {
        "weights.bin",
        "deep/a b+é%20.txt",
    }
    assert (
        await fetch_beside("hf://acme/model/config.json", "1/weights.bin", tmp_path, hub.environ)
    ).read_bytes() == WEIGHTS


@pytest.mark.parametrize(
    ("revision", "written"), [("v2", "@v2"), ("v2", ":v2"), ("refs/pr/7", "@refs/pr/7"), ("a/b", "@a%2Fb")]
)
async def test_a_revision_is_honoured(fetch, hub, revision, written):
    hub.push({"m.pt": b"second"}, revision)
    assert (await fetch(f"hf://acme/model{written}/m.pt", hub.environ)).digest == sha256(b"second")
    assert (await fetch(f"hf://acme/model@{hub.first}", hub.environ)).digest == digest(MODEL)


async def test_a_push_during_the_fetch_changes_nothing(fetch, hub):
    fetched = await fetch("hf://acme/model", hub.environ, lambda *_: hub.push(dict.fromkeys(MODEL, b"new")))
    assert read(fetched.root) == MODEL


async def test_bytes_that_are_not_those_of_the_commit_are_corrupt(fetch, hub):
    hub.blobs[sha256(WEIGHTS).removeprefix("sha256:")] = WEIGHTS[::-1]
    with pytest.raises(ViolationError, match="should have the SHA-256") as failure:
        await fetch("hf://acme/model", hub.environ)
    assert failure.value.violation.code == "ArtifactCorrupt"


@pytest.mark.parametrize(
    ("uri", "change", "cause"),
    [
        ("hf://acme/model", {"HF_TOKEN": "hf_the_wrong_token"}, "or is private"),
        ("hf://acme/model@absent/m.pt", {}, "no such revision"),
        ("hf://acme/model/absent.pt", {}, "no such file or folder"),
        ("hf://acme", {}, "names no repository"),
    ],
)
async def test_what_is_missing_or_denied_is_refused(fetch, hub, uri, change, cause):
    with pytest.raises(ViolationError, match=cause) as failure:
        await fetch(uri, hub.environ | change)
    assert "hf_the" not in shown(failure)


@pytest.mark.parametrize("body", [b"<html>", b"[]", b'{"sha": 1}'])
async def test_an_endpoint_that_is_no_hub_is_refused(fetch, hub, body):
    hub.site.handle = lambda _: Reply(200, body)
    with pytest.raises(ViolationError) as failure:
        await fetch("hf://acme/model", hub.environ)
    assert "endpoint" in failure.value.violation.fix


async def test_a_file_comes_from_the_real_hub(fetch):
    try:
        fetched = await fetch("hf://Xenova/all-MiniLM-L6-v2/config.json", os.environ)
    except StorageUnavailableError as outage:
        pytest.skip(str(outage))
    assert json.loads((fetched.root / "config.json").read_text())["hidden_size"] == 384
