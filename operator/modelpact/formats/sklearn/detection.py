"""Recognise the files that hold an estimator, from their names and the start of their pickles."""

import re
from pathlib import Path

from modelpact.formats.base import MalformedFileError
from modelpact.formats.compression import ZIP_MAGIC
from modelpact.formats.contents import read_head
from modelpact.formats.pickles import streams
from modelpact.formats.pickles.objects import Global, Instance
from modelpact.formats.pickles.reading import Pickle, read_pickle
from modelpact.formats.pickles.skops import read_skops
from modelpact.formats.sklearn.estimators import (
    ESTIMATOR_PACKAGES,
    final_step,
    is_bounded,
    is_transformer,
    may_be_estimator,
)

SUFFIXES = (".joblib", ".pkl", ".pickle", ".sav", ".jbl", ".dill", ".skops")
# An estimator's class comes before its data, so this much of a file shows it.
_FIRST_OPCODES, _FIRST_BYTES, _FIRST_JSON_BYTES = 20_000, 16 * 2**20, 2**19
_PICKLE = rb"\x80[\x02-\x05]|ccopy_reg\n"
_NAMES_ESTIMATOR = re.compile(rb"(%b).*?(%b)\." % (_PICKLE, "|".join(ESTIMATOR_PACKAGES).encode()), re.DOTALL)


def matches_name(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix in streams.SUFFIXES:
        return Path(path.stem).suffix.lower() in SUFFIXES or holds_estimator(path)
    return suffix in SUFFIXES


def matches_content(head: bytes) -> bool:
    return bool(_NAMES_ESTIMATOR.match(head))


def is_skops(path: Path) -> bool:
    return path.suffix.lower() == ".skops" and read_head(path).startswith(ZIP_MAGIC)


def holds_estimator(path: Path) -> bool:
    return any(named.package in ESTIMATOR_PACKAGES for named in _read_start(path).globals)


def holds_predictor(path: Path) -> bool:
    """Return False for the scalers, encoders and lists of columns that often lie beside a model."""
    last = _last_step(path)
    return last is not None and not is_transformer(last) and last.package != "torch"


def holds_transformer(path: Path) -> bool:
    """Return whether a file holds something that prepares a model's input."""
    last = _last_step(path)
    return last is not None and is_transformer(last) and "Label" not in last.name


def _last_step(path: Path) -> Global | None:
    """Return the class that gives a file's answers. For a large file, that is taken to be its first class."""
    start = _read_start(path)
    if isinstance(start.root, Instance) and may_be_estimator(start.root.origin) and is_bounded(start.root):
        return final_step(start.root).origin
    return next(filter(may_be_estimator, start.globals), None)


def is_compressed_pickle(path: Path) -> bool:
    """Return whether a file is compressed as joblib does it, and is no archive."""
    if not streams.method_of(path):
        return False
    try:
        with streams.open_stream(path) as stream:
            return bool(re.match(_PICKLE, stream.read(16)))
    except MalformedFileError:
        return path.suffix.lower() in SUFFIXES  # The reader says what is wrong with it.


def _read_start(path: Path) -> Pickle:
    try:
        return (
            read_skops(path, _FIRST_JSON_BYTES)
            if is_skops(path)
            else read_pickle(path, _FIRST_OPCODES, _FIRST_BYTES)
        )
    except MalformedFileError:
        return Pickle(None, (), None)
