import gzip
import io
import random
import stat
import tarfile
import zipfile

import numpy as np
import pytest

from modelpact.contract.catalogue import ViolationError
from modelpact.storage.fetching import fetch, read_local
from tests.unit.storage.trees import MODEL, link, read, tar, write, zipped

SMALL = {"a": b"first" * 200, "b/c": b"second" * 200}
FOLDER = (tarfile.DIRTYPE, "")


@pytest.fixture
def unpack(tmp_path):
    return lambda name, data: read_local(write(tmp_path / "in", {name: data}) / name, tmp_path / "scratch")


def zip_link(name):
    info = zipfile.ZipInfo(name)
    info.external_attr = (stat.S_IFLNK | 0o777) << 16
    return info


def cases(**named):
    return [pytest.param(value, id=name) for name, value in named.items()]


@pytest.mark.parametrize("name", ["m.tar", "m.tar.gz", "M.TGZ", "m.tar.bz2", "m.tar.xz", "m.zip", "download"])
@pytest.mark.parametrize("kind", ["", "gz", "bz2", "xz", "zip"])
def test_an_archive_is_read_by_its_bytes_whatever_kind_its_name_says(unpack, name, kind):
    fetched = unpack(name, zipped(SMALL) if kind == "zip" else tar(SMALL, kind))
    assert read(fetched.root) == SMALL
    assert fetched.size == 2200


@pytest.mark.parametrize("name", ["model.pt", "model.zip", "model.pth.tar", "model"])
def test_torchscript_stays_whole_under_any_name(unpack, name):
    assert unpack(name, zipped({"m/data.pkl": b"", "m/constants.pkl": b"", "m/version": b"3"})).root.is_file()


@pytest.mark.parametrize("name", ["samples.npz", "samples"])
def test_an_npz_stays_whole(unpack, name):
    buffer = io.BytesIO()
    np.savez(buffer, x=np.ones(2))
    assert unpack(name, buffer.getvalue()).root.is_file()


def test_a_wrapping_folder_and_the_finder_s_litter_are_dropped(unpack):
    files = {f"model/{name}": data for name, data in MODEL.items()} | {
        "__MACOSX/model/x": b"",
        "._model": b"",
    }
    assert read(unpack("m.zip", zipped(files)).root) == MODEL


def test_an_empty_version_folder_is_kept(unpack):
    assert (unpack("m.tar", tar({"./": FOLDER, "./config.pbtxt": b"", "./1": FOLDER})).root / "1").is_dir()


def test_a_zip_from_windows_keeps_its_folders(unpack):
    assert read(unpack("m.zip", zipped({"a": b"", "1\\b": b""})).root) == {"a": b"", "1/b": b""}


def test_links_inside_become_files(unpack):
    members = {
        "d/first": link("second"),
        "d/second": link("../a"),
        "a": b"x",
        "hard": link("a", tarfile.LNKTYPE),
    }
    root = unpack("m.tar", tar(members)).root
    assert read(root) == dict.fromkeys(members, b"x")
    assert not any(path.is_symlink() for path in root.rglob("*"))


def test_of_a_mode_only_the_right_to_run_is_kept(unpack):
    info = zipfile.ZipInfo("stub")
    info.external_attr = (stat.S_IFREG | 0o6777) << 16
    assert stat.S_IMODE((unpack("m.zip", zipped({info: b""})).root / "stub").stat().st_mode) == 0o755


@pytest.mark.parametrize(
    "archive",
    cases(
        parent=lambda out: tar({"../../outside/file": b"bad"}),
        deep_parent=lambda out: tar({"a/../../../outside/file": b"bad"}),
        absolute=lambda out: tar({f"{out}/file": b"bad"}),
        link=lambda out: tar({"a": link(f"{out}/file")}),
        relative_link=lambda out: tar({"a": link("../../outside/file")}),
        hard_link=lambda out: tar({"a": link("../../outside/file", tarfile.LNKTYPE)}),
        through_link=lambda out: tar({"a": link(str(out)), "a/file": b"bad"}),
        circle=lambda out: tar({"a": link("b"), "b": link("a")}),
        device=lambda out: tar({"a": (tarfile.CHRTYPE, "")}),
        pipe=lambda out: tar({"a": (tarfile.FIFOTYPE, "")}),
        clash=lambda out: tar({"a": b"", "a/b": b""}),
        line_break=lambda out: tar({"a\nb": b""}),
        long_name=lambda out: tar({"a" * 300: b""}),
        huge_header=lambda out: tar({"a" * 2**21: b""}, "gz"),
        zip_parent=lambda out: zipped({"../../outside/file": b"bad"}),
        zip_backslash=lambda out: zipped({"..\\..\\outside\\file": b"bad"}),
        zip_link=lambda out: zipped({zip_link("a"): f"{out}/file"}),
        page=lambda out: b"<html>Sign in</html>",
        not_a_tar=lambda out: gzip.compress(b"weights"),
        nothing=lambda out: b"",
    ),
)
def test_an_unsafe_or_false_archive_is_refused_and_touches_nothing_outside(unpack, tmp_path, archive):
    outside = write(tmp_path / "outside", {"file": b"good"})
    with pytest.raises(ViolationError) as failure:
        unpack("m.tar", archive(outside))
    assert failure.value.violation.code == "ArtifactCorrupt"
    assert read(outside) == {"file": b"good"}
    assert b"good" not in read(tmp_path / "scratch").values()


def test_a_file_that_repeats_a_link_s_name_replaces_the_link(unpack, tmp_path):
    outside = write(tmp_path / "outside", {"file": b"good"})
    assert read(unpack("m.tar", tar([("a", link(f"{outside}/file")), ("a", b"new")])).root) == {"a": b"new"}
    assert read(outside) == {"file": b"good"}


def test_a_tar_that_is_cut_between_members_is_refused(unpack):
    with pytest.raises(ViolationError, match="cut short"):
        unpack("m.tar", tar(SMALL)[:1536])


@pytest.mark.parametrize(
    "whole", cases(gz=tar(SMALL, "gz"), bz2=tar(SMALL, "bz2"), xz=tar(SMALL, "xz"), zip=zipped(SMALL))
)
def test_damage_anywhere_is_refused_or_harmless(unpack, whole):
    chance = random.Random(1)
    for _ in range(60):
        at = chance.randrange(len(whole))
        flipped = whole[:at] + bytes([whole[at] ^ 1 << chance.randrange(8)]) + whole[at + 1 :]
        for data in (whole[:at], flipped):
            try:
                outcome = read(unpack("m.zip", data).root)
            except ViolationError as refusal:
                outcome = "encrypted" in str(refusal) or refusal.violation.code
            assert outcome in (SMALL, "ArtifactCorrupt", True)


@pytest.mark.parametrize(
    "archive",
    cases(
        size=tar({"a": bytes(10**6)}, "gz"),
        zip_size=zipped({"a": bytes(10**6)}),
        count=tar({str(number): b"" for number in range(21)}, "gz"),
        links=tar({"a": bytes(40_000), "b": link("a"), "c": link("a")}, "gz"),
    ),
)
async def test_an_archive_cannot_unpack_past_the_limits(tmp_path, archive):
    uri = (write(tmp_path, {"m.zip": archive}) / "m.zip").as_uri()
    with pytest.raises(ViolationError, match="more than the limit") as failure:
        await fetch(uri, tmp_path / "into", {"MODELPACT_MAX_BYTES": "100000", "MODELPACT_MAX_FILES": "20"})
    assert "MODELPACT_MAX_" in failure.value.violation.fix
    assert read(tmp_path / "into") == {}


def test_an_archive_with_no_files_is_refused(unpack):
    with pytest.raises(ViolationError, match="holds no files"):
        unpack("m.tar", tar({"a": FOLDER}))
