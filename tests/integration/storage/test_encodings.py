"""Files that are stored or sent with a Content-Encoding, and the names that web servers give files."""

import gzip
import zlib
from dataclasses import replace

import pytest

from modelpact.contract.catalogue import ViolationError
from modelpact.storage.fetching import fetch_beside
from tests.servers.azurite import azurite_server
from tests.servers.web import Reply, content, forward, redirect, web_server
from tests.unit.storage.trees import MODEL, digest, onnx_model, onnx_weights, read, sha256, tar

ONNX = onnx_model()
SPLIT = {"model.onnx": onnx_model(location="w"), "w": onnx_weights()}
CONFIG = b'output [{ name: "y", label_filename: "labels.txt" }]'
# A Python model that does not show what it is in its first lines.
PYTHON = b"# licence\n" * 2000 + b"class TritonPythonModel: ...\n"


def packed(data):
    return gzip.compress(data, mtime=0)


def transcoding(request, port):
    """Google decompresses an object for a client that does not ask for gzip, and sends no length or ETag."""
    reply = forward(request, port, without=["authorization", "accept-encoding"])
    if reply.headers.get("Content-Encoding") != "gzip" or "gzip" in request.headers.get(
        "Accept-Encoding", ""
    ):
        return reply
    whole = forward(replace(request, method="GET"), port, without=["authorization", "range"])
    return Reply(200, [gzip.decompress(whole.body)], {"Last-Modified": reply.headers["Last-Modified"]})


@pytest.fixture(scope="module", params=["s3", "gs", "az"])
def store(request, minio, tmp_path_factory):
    """A server to upload to, the address of its bucket `encoded`, and the variables that open it."""
    if request.param == "az":
        with azurite_server(tmp_path_factory.mktemp("azurite")) as azure:
            yield azure, "az://encoded", azure.environ
    elif request.param == "gs":
        minio.put("encoded/exists", b"")
        minio.publish("encoded")
        with web_server(lambda asked: transcoding(asked, minio.port)) as google:
            yield minio, "gs://encoded", {"GOOGLE_BASE_URL": google.url, "GOOGLE_BEARER_TOKEN": "given"}
    else:
        yield minio, "s3://encoded", minio.environ


def upload(server, folder, contents, encoded):
    """Returns the bytes as they are stored."""
    stored = {name: packed(data) if name in encoded else data for name, data in contents.items()}
    for name, data in stored.items():
        server.put(f"encoded/{folder}/{name}", data, "gzip" if name in encoded else None)
    return stored


@pytest.mark.parametrize("path", ["", "model.onnx"])
async def test_an_encoded_model_has_the_files_and_digest_of_a_plain_one(fetch, store, path):
    server, bucket, environ = store
    upload(server, "all", SPLIT, encoded=SPLIT)
    fetched = await fetch(f"{bucket}/all/{path}", environ)
    assert (read(fetched.root), fetched.digest) == (SPLIT, digest(SPLIT))


async def test_an_encoded_model_beside_a_plain_config_is_decoded(fetch, store):
    server, bucket, environ = store
    contents = {"config.pbtxt": CONFIG, "1/model.onnx": ONNX}
    upload(server, "some", contents, encoded=["1/model.onnx"])
    assert read((await fetch(f"{bucket}/some", environ)).root) == contents


async def test_beside_a_plain_model_what_triton_reads_is_decoded(fetch, store):
    server, bucket, environ = store
    contents = {
        "config.pbtxt": CONFIG,
        "labels.txt": b"cat\n",
        **{f"1/{name}": data for name, data in SPLIT.items()},
    }
    stored = upload(server, "needed", contents, encoded=["config.pbtxt", "labels.txt", "1/w"])
    fetched = await fetch(f"{bucket}/needed", environ)
    assert (read(fetched.root), fetched.digest) == (contents, digest(stored))


async def test_a_model_that_loads_as_it_is_stored_keeps_its_files_and_digest(fetch, minio):
    contents = {"model.py": PYTHON, "vocabulary.json": b"{}", "table.csv.gz": b"a,b"}
    stored = upload(minio, "kept", contents, encoded=["vocabulary.json", "table.csv.gz"])
    fetched = await fetch("s3://encoded/kept", minio.environ)
    assert (read(fetched.root), fetched.digest) == (stored, digest(stored))


async def test_an_encoded_sample_is_decoded(store, tmp_path):
    server, bucket, environ = store
    upload(server, "samples", {"model.onnx": ONNX, "a.json": b"{}"}, encoded=["a.json"])
    path = await fetch_beside(f"{bucket}/samples/model.onnx", "a.json", tmp_path, environ)
    assert path.read_bytes() == b"{}"


def sending(data, **headers):
    def handle(request):
        reply = content(request, data)
        return replace(
            reply, headers=reply.headers | {name.replace("_", "-"): value for name, value in headers.items()}
        )

    return web_server(handle)


@pytest.mark.parametrize(
    ("header", "data"),
    [
        ("gzip", packed(ONNX)),
        ("X-Gzip", packed(ONNX)),
        ("deflate", zlib.compress(ONNX)),
        ("gzip", ONNX),
        ("br", ONNX),
        ("UTF-8", ONNX),
    ],
    ids=["gzip", "x-gzip", "deflate", "false gzip", "false br", "nonsense"],
)
async def test_a_web_server_s_encoding_is_undone_if_the_bytes_have_it(fetch, header, data):
    with sending(data, Content_Encoding=header) as server:
        fetched = await fetch(f"{server.url}/model.onnx")
    assert (read(fetched.root), fetched.digest) == ({"model.onnx": ONNX}, sha256(ONNX))


@pytest.mark.parametrize("name", ["m.tar", "m.tgz", "download"])
async def test_an_encoded_tar_keeps_the_digest_of_the_bytes_sent(fetch, name):
    with sending(data := packed(tar(MODEL)), Content_Encoding="gzip") as server:
        fetched = await fetch(f"{server.url}/{name}")
    assert (read(fetched.root), fetched.digest) == (MODEL, sha256(data))


@pytest.mark.parametrize(
    ("header", "data", "cause"),
    [("br", b"\x1b\xff\xfe" * 9, "Brotli"), ("deflate", zlib.compress(ONNX)[:-9], "cut short")],
    ids=["br", "cut deflate"],
)
async def test_an_encoding_that_cannot_be_undone_is_named(fetch, header, data, cause):
    with sending(data, Content_Encoding=header) as server, pytest.raises(ViolationError, match=cause):
        await fetch(f"{server.url}/model.onnx")


@pytest.mark.parametrize("path", ["get?id=7", "scale/1.0.0", "download.php?id=7"])
@pytest.mark.parametrize(
    "offer", ['filename="model.py"', "filename*=UTF-8''model%2Epy", 'filename="C:\\\\out\\\\model.py"']
)
async def test_the_server_s_name_is_used_where_the_address_and_the_bytes_say_nothing(fetch, path, offer):
    with sending(PYTHON, Content_Disposition=f"attachment; {offer}") as server:
        assert read((await fetch(f"{server.url}/{path}")).root) == {"model.py": PYTHON}


async def test_a_model_that_its_bytes_show_keeps_the_address_s_name(fetch):
    with sending(ONNX, Content_Disposition='attachment; filename="other.onnx"') as server:
        assert read((await fetch(f"{server.url}/scale/1.0.0")).root) == {"1.0.0": ONNX}


async def test_a_redirect_on_the_way_may_give_the_name(fetch):
    redirects = {"/scale/1.0": "/files/model.py", "/files/model.py": "/blobs/7f3a"}

    def site(request):
        return redirect(redirects[request.path]) if request.path in redirects else content(request, PYTHON)

    with web_server(site) as server:
        assert read((await fetch(f"{server.url}/scale/1.0")).root) == {"model.py": PYTHON}
