"""Recognise the files that hold an estimator, from their names and the start of their pickles."""

import re
from pathlib import Path

from modelpact.formats.base import MalformedFileError
from modelpact.formats.compression import ZIP_MAGIC
from modelpact.formats.contents import read_head
from modelpact.formats.pickles import streams
from modelpact.formats.pickles.objects import Global
from modelpact.formats.pickles.reading import read_pickle
from modelpact.formats.pickles.skops import read_skops
from modelpact.formats.sklearn.estimators import ESTIMATOR_PACKAGES, is_transformer, may_be_estimator

SUFFIXES = (".joblib", ".pkl", ".pickle", ".sav", ".jbl", ".dill", ".skops")
# An estimator's class comes before its data, so these many opcodes show it.
_FIRST_OPCODES = 2000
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
    return any(named.package in ESTIMATOR_PACKAGES for named in _first_classes(path))


def holds_predictor(path: Path) -> bool:
    """Return False for the scalers, encoders and lists of columns that often lie beside a model."""
    first = next(iter(_first_classes(path)), None)
    return first is not None and not is_transformer(first) and first.package != "torch"


def holds_transformer(path: Path) -> bool:
    return any(map(is_transformer, _first_classes(path)[:1]))


def is_compressed_pickle(path: Path) -> bool:
    """Return whether a file is compressed as joblib does it, and is no archive."""
    if not streams.method_of(path):
        return False
    try:
        with streams.open_stream(path) as stream:
            return bool(re.match(_PICKLE, stream.read(16)))
    except MalformedFileError:
        return path.suffix.lower() in SUFFIXES  # The reader says what is wrong with it.


def _first_classes(path: Path) -> list[Global]:
    try:
        pickle = read_skops(path) if is_skops(path) else read_pickle(path, _FIRST_OPCODES)
        return [named for named in pickle.globals if may_be_estimator(named)]
    except MalformedFileError:
        return []
