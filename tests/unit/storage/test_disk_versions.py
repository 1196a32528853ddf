import json
import os

import pytest
from pydantic import ValidationError

from modelpact.agentapi.record import SourceVersion
from modelpact.contract.catalogue import ViolationError
from modelpact.storage.fetching import fetch, read_local
from tests.unit.storage.trees import MODEL, digest, onnx_model, onnx_weights, read, write


@pytest.fixture
def claim(tmp_path):
    return write(tmp_path / "claim/v1", MODEL).parent


@pytest.fixture
def from_claim(claim, tmp_path):
    environ = {"MODELPACT_CLAIM_DIR": str(claim)}
    return lambda path, **more: fetch(f"pvc://claim/{path}", tmp_path / "into", environ, **more)


async def test_a_file_that_was_added_to_the_folder_is_left_out(claim, from_claim):
    first = await from_claim("v1")
    write(claim, {"v1/train.log": b"added"})
    assert read((await from_claim("v1", version=first.version)).root) == MODEL


@pytest.mark.parametrize("path", ["latest", "latest/1/weights.bin"])
async def test_a_link_that_has_moved_on_is_read_where_it_led(claim, from_claim, path):
    (claim / "latest").symlink_to("v1")
    first = await from_claim(path)
    write(claim / "v2", {"1/weights.bin": b"new"})
    (claim / "latest").unlink()
    (claim / "latest").symlink_to("v2")
    assert (await from_claim(path, version=first.version)).digest == first.digest
    assert (await from_claim(path)).digest != first.digest


@pytest.mark.parametrize(
    "files", [{"../../secret": ""}, {"a": "../secret"}, {"a": "link"}, {"": ""}, {}], ids=str
)
async def test_a_version_cannot_lead_out_of_the_claim(claim, from_claim, tmp_path, files):
    (claim / "link").symlink_to(write(tmp_path, {"secret": b"secret"}) / "secret")
    fetched = await from_claim("v1", version=SourceVersion(is_folder=True, files=files))
    assert read(fetched.root) == MODEL


async def test_a_version_stays_within_its_bounds_whatever_the_files_are_called(claim, from_claim):
    write(claim / "v1", {f"data/{'é' * 100}{number}": b"row" for number in range(100)})
    write(claim / "v1", {os.fsdecode(b"latin-\xe9"): b"text"})
    first = await from_claim("v1")
    version = SourceVersion.model_validate_json(first.version.model_dump_json())
    added = write(claim, {"v1/added": b"later"}) / "v1/added"
    os.utime(added, (0, added.stat().st_mtime + 60))

    assert len(json.dumps(version.dump())) <= 32 * 2**10
    assert (await from_claim("v1", version=version)).digest == first.digest


def test_a_version_that_is_too_large_is_not_valid():
    with pytest.raises(ValidationError, match="at most 32,768 bytes"):
        SourceVersion(files={str(number): "x" * 100 for number in range(400)})


@pytest.mark.parametrize("path", ["v2", "v2/m.onnx"])
async def test_files_of_two_uploads_are_not_mixed(claim, from_claim, path):
    old, new = ({"m.onnx": onnx_model(factor, "w"), "w": onnx_weights(factor)} for factor in (2, 3))
    # In the folder an upload has just begun, and for the file it begins once the graph has been read.
    write(claim / "v2", {"m.onnx": new["m.onnx"]} if path == "v2" else old)
    uploads = [{"w": new["w"]} if path == "v2" else new]

    def upload(done, total):
        if done == total and uploads:
            write(claim / "uploading", contents := uploads.pop())
            for name in contents:
                (claim / "uploading" / name).replace(claim / "v2" / name)

    assert read((await from_claim(path, progress=upload)).root) == new


@pytest.mark.parametrize("name", ["2", "2/model.onnx", "config.pbtxt"])
async def test_a_broken_link_to_a_model_is_refused_unless_the_files_were_admitted(
    claim, from_claim, tmp_path, name
):
    (claim / "v1" / name).parent.mkdir(exist_ok=True)
    (claim / "v1" / name).symlink_to("gone")
    with pytest.raises(ViolationError, match=f"{name} is a link"):
        await from_claim("v1")
    with pytest.raises(ViolationError, match=f"{name} is a link"):
        read_local(claim / "v1", tmp_path)
    assert read((await from_claim("v1", version=SourceVersion(digest=digest(MODEL)))).root) == MODEL


async def test_another_broken_link_is_passed_over(claim, from_claim):
    (claim / "v1/best.pt").symlink_to("gone")
    assert (await from_claim("v1")).digest == digest(MODEL)
