"""A stage holds exactly the model's files, and a sweep removes only stages."""

import uuid
from pathlib import Path

import pytest

from modelpact.artifacts import staging
from tests.servers.web import Reply, forward, web_server
from tests.unit.storage.trees import WEIGHTS, read, write

FILES = {"config.pbtxt": b"max_batch_size: 8", "1/model.onnx": WEIGHTS}


@pytest.fixture
def source(tmp_path):
    return write(tmp_path / "source", FILES)


@pytest.fixture(params=["s3", "pvc"])
def storage(request, minio, tmp_path):
    """A folder of stages, the variables that open it, and a function that writes a file at an address."""
    if request.param == "s3":
        minio.put(f"{(bucket := f'b{uuid.uuid4().hex}')}/exists", b"")
        return (
            f"s3://{bucket}/staged",
            minio.environ,
            lambda uri, data: minio.put(uri.removeprefix("s3://"), data),
        )
    environ = dict.fromkeys(("MODELPACT_STAGING_DIR", "MODELPACT_CLAIM_DIR"), str(tmp_path / "claim"))
    return (
        "pvc://claim/staged",
        environ,
        lambda uri, data: write(tmp_path, {uri.removeprefix("pvc://"): data}),
    )


@pytest.mark.parametrize("name", ["1/model.onnx", "2/model.onnx"], ids=["same size", "stray"])
async def test_a_stage_with_other_content_is_put_right(fetch, source, storage, name):
    folder, environ, put = storage
    uri = await staging.upload_stage(source, folder, environ)
    put(f"{uri}/{name}", WEIGHTS[::-1])

    assert await staging.upload_stage(source, folder, environ) == uri
    assert read((await fetch(uri, environ)).root) == FILES


@pytest.mark.parametrize(("may_read", "uploads"), [(True, 0), (False, 2)])
async def test_a_file_is_uploaded_again_only_if_it_cannot_be_compared(source, minio, may_read, uploads):
    def handle(request):
        is_read = request.method == "GET" and "list-type" not in request.query
        return Reply(403) if is_read and not may_read else forward(request, minio.port)

    minio.put("stages/exists", b"")
    await staging.upload_stage(source, "s3://stages/again", minio.environ)
    with web_server(handle) as gateway:
        await staging.upload_stage(
            source, "s3://stages/again", minio.environ | {"AWS_ENDPOINT_URL": gateway.url}
        )
    assert [request.method for request in gateway.requests].count("PUT") == uploads


async def test_a_sweep_leaves_a_file_that_is_only_named_like_a_stage(fetch, source, storage):
    folder, environ, put = storage
    kept = await staging.upload_stage(source, folder, environ)
    put(f"{folder}/{'0' * 32}", b"not ours")
    put(f"{folder}/{'1' * 32}/config.pbtxt", b"an unused stage")

    await staging.remove_unused_stages(folder, [Path(kept).name], environ)

    left = read((await fetch(folder, environ)).root)
    assert {name.partition("/")[0] for name in left} == {Path(kept).name, "0" * 32}
