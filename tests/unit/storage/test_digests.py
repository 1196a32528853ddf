import shutil
import subprocess
from pathlib import Path

import pytest

from modelpact.storage.fetching import read_local
from tests.unit.storage.trees import MODEL, sha256, tar, write

# Sorting by letter, by locale or folder by folder would each put these in another order.
FILES = {"a/b": b"1", "a.b": b"2", "a-b": b"3", "B": b"", "é": b"5", ".hidden": b"6"}


RECIPE = "find -L . -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum"


def test_the_digest_of_a_folder_never_changes(tmp_path):
    assert (
        read_local(write(tmp_path, FILES), tmp_path).digest
        == "sha256:9c5dd877d6beb30317af18ab88633d752ec1ede679a4515bd8aa7685d8edb50d"
    )


@pytest.mark.skipif(not shutil.which("sha256sum"), reason="sha256sum is not installed")
@pytest.mark.parametrize("files", [FILES, MODEL, {"only": b"one"}], ids=["order", "model", "one"])
def test_the_documented_command_gives_a_folder_s_digest(tmp_path, files):
    write(tmp_path, files)
    (tmp_path / "link").symlink_to(next(iter(files)))
    (tmp_path / "hollow").mkdir()
    printed = subprocess.check_output(RECIPE, shell=True, cwd=tmp_path, text=True)
    assert read_local(tmp_path, tmp_path).digest == f"sha256:{printed.split()[0]}"
    assert RECIPE in (Path(__file__).parents[3] / "docs/storage.md").read_text()


@pytest.mark.parametrize(
    ("name", "data"), [("model.pt", b"weights"), ("model.tgz", tar(FILES, "gz"))], ids=["file", "tar"]
)
def test_one_file_or_archive_has_the_digest_of_its_bytes(tmp_path, name, data):
    assert read_local(write(tmp_path, {name: data}) / name, tmp_path / "scratch").digest == sha256(data)
