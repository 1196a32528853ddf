"""Reading pickles and joblib files without running them."""

import contextlib
import pickle
import random
import tracemalloc
import zlib

import joblib
import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier

from modelpact.formats.base import MalformedFileError
from modelpact.formats.pickles import reading
from modelpact.formats.pickles.arrays import as_array, as_list, length, scalar
from modelpact.formats.pickles.objects import Global
from modelpact.formats.pickles.reading import read_pickle
from tests.unit.formats.files import write

VALUES = {
    "long": np.arange(200_000.0),
    "records": np.zeros(3, [("a", "i8"), ("b", "f4")]),
    "dates": np.array(["2024-01-01"], "M8[ns]"),
    "matrix": np.asfortranarray([[1.0, 2, 3], [4, 5, 6]]),
    "big-endian": np.array([1, 256], ">i4"),
    "texts": np.array(["né", "b"]),
    "objects": np.array(["a", None, 3], object),
    "scalar": np.float32(0.5),
    "set": {7},
    "last": True,
}
SAVERS = {
    **{f"protocol {n}": lambda value, path, n=n: path.write_bytes(pickle.dumps(value, n)) for n in range(6)},
    **{
        f"joblib {method}": lambda value, path, method=method: joblib.dump(value, path, compress=method)
        for method in (0, 1, 9, "gzip", "bz2", "xz", "lzma", "lz4")
    },
}


@pytest.mark.parametrize("save", SAVERS.values(), ids=SAVERS)
def test_arrays_and_scalars_are_read_however_they_were_saved(tmp_path, save):
    save(VALUES, tmp_path / "file")
    root = read_pickle(tmp_path / "file").root
    assert length(root["long"]) == 200_000
    assert as_array(root["matrix"]).columns() == [[1, 4], [2, 5], [3, 6]]
    for name in ("big-endian", "texts", "objects"):
        assert as_list(root[name]) == VALUES[name].tolist()
    assert (scalar(root["scalar"]), root["last"]) == (0.5, True)


def peak_of_reading(path):
    tracemalloc.start()
    try:
        return read_pickle(path), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_memory_grows_with_neither_arrays_nor_vocabularies(tmp_path):
    words = {f"word{index}": np.int64(index) for index in range(20_000)}
    value = {"weights": np.zeros(2**23), "words": words, "after": np.array([np.int64(3)])}
    write(tmp_path / "file", zlib.compress(pickle.dumps(value, 4), 1))
    read, peak = peak_of_reading(tmp_path / "file")
    assert (length(read.root["words"]), as_list(read.root["after"])) == (20_000, [3])
    assert peak < 6 * 2**20


def test_a_forest_is_read_to_its_end_but_only_its_first_trees_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "MAX_MEMORY", 3 * 2**20)
    forest = RandomForestClassifier(300, random_state=0).fit(*load_iris(return_X_y=True))
    joblib.dump([forest, np.array([1.5])], tmp_path / "file")
    described, after = read_pickle(tmp_path / "file").root
    assert sum(bool(tree.attributes) for tree in described.get("estimators_")) == reading.KEPT_INSTANCES - 1
    assert as_list(after) == [1.5]


@pytest.mark.parametrize(
    ("content", "limit"),
    [
        (b"]" * 300_000, "MiB of objects"),
        (b"(" * 300_000, "MiB of objects"),
        (b"B\0\0\0\1" + bytes(2**24), "GiB"),
    ],
    ids=["lists", "marks", "bytes"],
)
def test_reading_stops_at_a_limit_and_tells_what_was_named_by_then(tmp_path, content, limit):
    read = read_pickle(write(tmp_path / "file", b"\x80\x04cmine\nThing\n" + content), max_bytes=2**20)
    assert limit in read.exceeded
    assert (read.root, read.globals) == (None, (Global("mine", "Thing"),))


@pytest.mark.parametrize("method", [0, "zlib", "bz2", "lz4"])
def test_a_file_that_is_cut_anywhere_is_malformed(tmp_path, method):
    joblib.dump(VALUES | {"long": None}, tmp_path / "whole", compress=method)
    whole = (tmp_path / "whole").read_bytes()
    for size in range(8, len(whole) - 16, 13):
        with pytest.raises(MalformedFileError, match="cut short"):
            read_pickle(write(tmp_path / "cut", whole[:size]))


def test_changed_bytes_raise_nothing_else(tmp_path):
    joblib.dump(VALUES | {"long": None}, tmp_path / "whole")
    whole, chance, outcomes = (tmp_path / "whole").read_bytes(), random.Random(0), 0
    for _ in range(1000):
        changed = bytearray(whole)
        changed[chance.randrange(len(whole))] = chance.randrange(256)
        with contextlib.suppress(MalformedFileError):
            read_pickle(write(tmp_path / "changed", changed))
            outcomes += 1
    assert 0 < outcomes < 1000
