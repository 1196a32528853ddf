"""A model is taken out of whatever it is packed in, and what cannot be read is named."""

import bz2
import gzip
import lzma
import sys
import zipfile

import pytest

from modelpact.contract.catalogue import ViolationError
from modelpact.storage.fetching import fetch, read_local
from tests.unit.storage.trees import (
    MODEL,
    digest,
    onnx_model,
    onnx_weights,
    read,
    sha256,
    tar,
    write,
    zipped,
)

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ONNX = onnx_model()
PAGE = b"<!DOCTYPE html><html><body>Sign in to continue</body></html>"
COMPRESSORS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstd.compress}


@pytest.fixture(params=["fetched", "local"])
def open_model(request, tmp_path):
    """Gives the files and the digest, for the first of `contents` or for their folder."""

    async def run(contents, *, as_folder=False):
        folder = write(tmp_path / "in", contents)
        path = folder if as_folder else folder / next(iter(contents))
        if request.param == "local":
            fetched = read_local(path, tmp_path / "out")
        else:
            fetched = await fetch(path.as_uri(), tmp_path / "out", {})
        assert read(folder) == contents
        return read(fetched.root if fetched.root.is_dir() else fetched.root.parent), fetched.digest

    return run


@pytest.mark.parametrize("suffix", COMPRESSORS)
@pytest.mark.parametrize("name", ["model.onnx.{}", "model.onnx"])
async def test_one_compressed_file_is_decompressed(open_model, name, suffix):
    data = COMPRESSORS[suffix](ONNX)
    assert await open_model({name.format(suffix): data}) == ({"model.onnx": ONNX}, sha256(data))


@pytest.mark.parametrize(("name", "pack"), [("m.onnx.gz", gzip.compress), ("1.0.0", bytes)])
async def test_external_data_comes_along_whatever_the_model_is_called(open_model, name, pack):
    model = onnx_model(location="w")
    contents = {name: pack(model), "w": onnx_weights()}
    assert await open_model(contents) == (
        {name.removesuffix(".gz"): model, "w": onnx_weights()},
        digest(contents),
    )


@pytest.mark.parametrize(
    "name", ["1.0.0", "download.php", "model.gz", "model.bin", "model.onnx", "m.tar.gz.1", "m.tar.zst"]
)
@pytest.mark.parametrize(
    "data",
    [tar(MODEL), tar(MODEL, "gz"), zstd.compress(tar(MODEL)), zipped(MODEL)],
    ids=["tar", "gz", "zst", "zip"],
)
async def test_an_archive_is_unpacked_under_any_name(open_model, name, data):
    assert await open_model({name: data}) == (MODEL, sha256(data))


@pytest.mark.parametrize(
    "data",
    [
        zipped({"model.tar.gz": tar(MODEL, "gz")}),
        tar({"output/model.zip": zipped(MODEL), "_SUCCESS": b""}),
        gzip.compress(tar(MODEL, "gz")),
        gzip.compress(zipped(MODEL)),
    ],
    ids=["tar in zip", "zip in tar", "gzip twice", "zip in gzip"],
)
async def test_an_archive_in_an_archive_is_unpacked(open_model, data):
    assert await open_model({"m.zip": data}) == (MODEL, sha256(data))


async def test_a_folder_that_holds_only_an_archive_is_unpacked(open_model):
    contents = {"output/model.tar.gz": tar(MODEL, "gz"), ".gitattributes": b"*"}
    assert await open_model(contents, as_folder=True) == (MODEL, digest(contents))


@pytest.mark.parametrize(
    "contents",
    [
        {"model.py": b"code", "env.tar.gz": tar(MODEL, "gz")},
        {"1/model.zip": zipped(MODEL)},
        {"1.0.0": zipped({"m/data.pkl": b"", "m/constants.pkl": b""})},
        {"m.pt2": zipped({"m/archive_format": b"pt2"})},
    ],
    ids=["beside a model", "in a version folder", "torchscript", "torch.export"],
)
async def test_an_archive_that_a_backend_may_read_stays_whole(open_model, contents):
    assert await open_model(contents, as_folder=True) == (contents, digest(contents))


@pytest.mark.parametrize("data", [ONNX, gzip.compress(ONNX)], ids=["plain", "gzip"])
async def test_a_model_that_is_only_named_as_an_archive_is_kept(open_model, data):
    contents, _ = await open_model({"model.tar.gz": data})
    assert list(contents.values()) == [ONNX]


def deflate64():
    data = bytearray(zipped({"a": b"a"}))
    data[data.index(zipfile.stringCentralDir) + 10] = 9
    return bytes(data)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ({"m.tar.gz": PAGE}, "HTML|web page"),
        ({"m.zip": b"version https://git-lfs.github.com/spec/v1\nsize 7\n"}, "Git LFS pointer"),
        ({"m.7z": b"7z\xbc\xaf\x27\x1c" + bytes(40)}, "7z archive"),
        ({"m.zip": deflate64()}, "compression method 9"),
        ({"m.onnx.gz": gzip.compress(ONNX)[:-9]}, "gzip data of m.onnx.gz is damaged or cut short"),
        (
            {"m.onnx.zst": zstd.compress(ONNX)[:4] + bytes(range(200, 250))},
            "zstd data of m.onnx.zst is damaged",
        ),
        (
            {
                "m.zip": zipped(
                    {"a.zip": zipped({"a.zip": zipped({"a.zip": zipped({"a.zip": zipped(MODEL)})})})}
                )
            },
            "inside one another",
        ),
        ({"m.onnx": onnx_model(location="w"), "w": PAGE}, "w is .*(HTML|web page)"),
    ],
    ids=["page", "pointer", "7z", "deflate64", "cut gzip", "bad zstd", "deep", "page for weights"],
)
async def test_what_cannot_be_read_is_called_what_it_is(open_model, contents, cause):
    with pytest.raises(ViolationError, match=cause) as failure:
        await open_model(contents)
    assert failure.value.violation.code == "ArtifactCorrupt"
    assert "export" not in failure.value.violation.fix


async def test_a_file_cannot_decompress_past_the_limit(tmp_path):
    path = write(tmp_path, {"m.onnx.gz": gzip.compress(bytes(10**7))}) / "m.onnx.gz"
    with pytest.raises(ViolationError, match="more than the limit"):
        await fetch(path.as_uri(), tmp_path / "into", {"MODELPACT_MAX_BYTES": "100000"})
    assert read(tmp_path / "into") == {}
