"""A LightGBM model in its text format. FIL gets a copy with only what predictions need."""

import math
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import BinaryIO

from modelpact.api.deployment import Format, Spec
from modelpact.formats import fil
from modelpact.formats.base import (
    Artifact,
    Converted,
    FormatSpec,
    MalformedFileError,
    ModelConfig,
    corrupt_error,
)
from modelpact.formats.contents import read_head
from modelpact.formats.fil import Forest, Prediction, Splits, unserved_error

Section = dict[str, str]

_MODEL = re.compile(rb"(\xef\xbb\xbf)?\s*tree\s*\n(version=v\d|num_class=\d)")
_DUMP = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"name"\s*:\s*"tree"\s*,\s*"version"')
# The second is the first line after the trees in releases that do not write the first.
_END_OF_TREES = ("end of trees", "feature importances:")
_MAX_KEYS = 64
_NUMBERS = (
    *("regression", "regression_l1", "huber", "fair", "quantile", "mape", "poisson", "gamma", "tweedie"),
    *("lambdarank", "rank_xendcg", "cross_entropy_lambda", "xentlambda", "custom"),
)
_PREDICTIONS = {
    **dict.fromkeys(_NUMBERS, Prediction.NUMBER),
    **dict.fromkeys(("binary", "cross_entropy", "xentropy"), Prediction.BINARY),
    "multiclass": Prediction.SOFTMAX,
    "multiclassova": Prediction.ONE_VS_REST,
}
# The bits of a split's decision_type.
_CATEGORICAL, _DEFAULT_LEFT, _MISSING, _ZERO_IS_MISSING = 0b1, 0b10, 0b1100, 0b0100
_FLOAT, _BITS = struct.Struct("<f"), struct.Struct("<I")
_GREATEST_FLOAT = 3.4028234663852886e38


@dataclass(frozen=True)
class _Tree:
    """A tree's lines, under LightGBM's names. A child below 0 is a leaf."""

    split_feature: list[int]
    threshold: list[float]
    decision_type: list[int]
    left_child: list[int]
    right_child: list[int]
    leaf_value: list[float]
    cat_boundaries: list[int]
    cat_threshold: list[int]


def matches_content(head: bytes) -> bool:
    return bool(_MODEL.match(head) or _DUMP.match(head))


def _matches_name(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix in fil.SUFFIXES and matches_content(read_head(path))


def read_forest(path: Path) -> fil.Forest:
    """Read a model's file. Raises ViolationError or MalformedFileError."""
    head = read_head(path)
    if _DUMP.match(head):
        problem = "is what LightGBM's dump_model gives, which not even LightGBM can load"
        raise corrupt_error(path, problem, 'save the model with booster.save_model("model.txt")')
    if not _MODEL.match(head):
        raise MalformedFileError("does not start as a LightGBM model does, with the line `tree`")
    try:
        return _forest(path)
    except KeyError as error:
        raise MalformedFileError(f"lacks the line {error.args[0]}") from None
    except (ValueError, IndexError, OverflowError):
        raise MalformedFileError("has a line whose numbers cannot be read") from None


def _read(path: Path, spec: Spec, config: ModelConfig) -> Artifact:
    return fil.artifact_of(path, read_forest(path), spec, config)


def _forest(path: Path) -> Forest:
    with path.open("rb") as file:
        sections = _sections(file)
        header = next(sections)
        features, groups = int(header["max_feature_idx"]) + 1, int(header["num_class"])
        if not (0 < features <= fil.MAX_FEATURES and 0 < groups <= fil.MAX_CLASSES):
            raise MalformedFileError(f"states {features:,} features and {groups:,} classes")
        objective = header.get("objective", "custom").partition(" ")[0]
        prediction, splits, trees = _prediction(path, objective, groups), Splits(), 0
        for trees, section in enumerate(sections, 1):
            if trees > fil.MAX_TREES:
                raise MalformedFileError(f"has more than the limit of {fil.MAX_TREES:,} trees")
            if section.get("is_linear") == "1":
                reason = "has linear trees, and FIL would leave out the linear part of each leaf"
                raise unserved_error(path, reason, "train it without linear_tree")
            _note_splits(path, _tree(section, features), splits)
    stated = len(header["tree_sizes"].split()) if "tree_sizes" in header else trees
    if not trees or trees != stated or trees % groups:
        raise MalformedFileError(f"has {trees:,} trees, but states {stated:,}, for {groups:,} outputs")
    names = header.get("feature_names", "").split(" ")
    return Forest(
        description=f"a LightGBM model of {trees:,} trees ({objective})",
        model_type="lightgbm",
        filename="model.txt",
        file=Converted(path, partial(_pieces, path)),
        prediction=prediction,
        features=features,
        classes=2 if prediction is Prediction.BINARY else groups,
        splits=splits,
        feature_names=() if names[0] == "Column_0" else names,
        comments=["For a column of pandas's categories, that is its position in the file's last line."]
        * bool(splits.categorical),
    )


def _prediction(path: Path, objective: str, groups: int) -> Prediction:
    if objective not in _PREDICTIONS:
        reason = f"has the objective {objective[:64]!r}, which FIL does not know"
        raise unserved_error(path, reason, "train it with another objective")
    prediction = _PREDICTIONS[objective]
    if (groups > 1) != (prediction in (Prediction.SOFTMAX, Prediction.ONE_VS_REST)):
        reason = f"has {groups:,} outputs under the objective {objective}, which FIL cannot serve"
        raise unserved_error(path, reason, "train it with the objective multiclass")
    return prediction


def _sections(file: BinaryIO) -> Iterator[Section]:
    """Yield the lines of the header, and then of each tree, by key."""
    section: Section = {}
    room = fil.MAX_TREE_BYTES
    while line := file.readline(room):
        key, _, value = line.decode("utf-8-sig", errors="replace").strip(" \t\r\n").partition("=")
        if key == "Tree" or key in _END_OF_TREES:
            yield section
            if key != "Tree":
                return
            section, room = {}, fil.MAX_TREE_BYTES
        section[key] = value
        if not (room := room - len(line)) or len(section) > _MAX_KEYS:
            raise MalformedFileError(f"has a tree over the limit of {fil.MAX_TREE_BYTES:,} bytes, or no tree")
    raise MalformedFileError("is cut short: it lacks the line `end of trees`")


def _tree(section: Section, features: int) -> _Tree:
    def integers(key: str) -> list[int]:
        return list(map(int, section.get(key, "").split()))

    tree = _Tree(
        split_feature=integers("split_feature"),
        threshold=list(map(float, section.get("threshold", "").split())),
        decision_type=integers("decision_type"),
        left_child=integers("left_child"),
        right_child=integers("right_child"),
        leaf_value=list(map(float, section["leaf_value"].split())),
        cat_boundaries=integers("cat_boundaries"),
        cat_threshold=integers("cat_threshold"),
    )
    splits, bounds = len(tree.leaf_value) - 1, tree.cat_boundaries or [0]
    by_split = (tree.split_feature, tree.threshold, tree.decision_type, tree.left_child, tree.right_child)
    # Each node but the root is a child once. FIL would follow a cycle for ever.
    children = [*range(-splits - 1, 0), *range(1, splits)] if splits else []
    if not (
        int(section["num_leaves"]) == splits + 1
        and all(len(numbers) == splits for numbers in by_split)
        and sorted(tree.left_child + tree.right_child) == children
        and all(0 <= feature < features for feature in tree.split_feature)
        and bounds == sorted(bounds)
        and (bounds[0], bounds[-1]) == (0, len(tree.cat_threshold))
    ):
        raise MalformedFileError(f"is damaged: the lines of tree {section['Tree'][:16]} do not fit together")
    return tree


def _note_splits(path: Path, tree: _Tree, splits: Splits) -> None:
    for feature, threshold, kind in zip(tree.split_feature, tree.threshold, tree.decision_type, strict=True):
        if kind & _CATEGORICAL:
            if threshold < 0:
                raise IndexError
            start, end = tree.cat_boundaries[int(threshold)], tree.cat_boundaries[int(threshold) + 1]
            splits.add_categories(feature, 32 * (end - start - 1) + tree.cat_threshold[end - 1].bit_length())
            continue
        splits.add(feature, threshold)
        # FIL compares 0 with the threshold, and sends a missing value the same way.
        if kind & _MISSING == _ZERO_IS_MISSING and bool(kind & _DEFAULT_LEFT) != (threshold >= 0):
            reason = "takes 0 for a missing value, and FIL would take it for a number"
            raise unserved_error(path, reason, "train it without zero_as_missing, with NaN in place of 0")


def _pieces(path: Path) -> Iterator[bytes]:
    """Yield the file for FIL. Older releases of it fail on a carriage return, and on much of the rest."""
    with path.open("rb") as file:
        sections = _sections(file)
        header = next(sections)
        features = int(header["max_feature_idx"]) + 1
        kept = [
            f"{key}={header[key]}" for key in ("num_class", "max_feature_idx", "objective") if key in header
        ]
        yield _lines("tree", *kept, *["average_output"] * ("average_output" in header))
        for index, section in enumerate(sections):
            tree = _tree(section, features)
            tree.threshold[:] = map(_round_down, tree.threshold)
            yield _lines(
                f"Tree={index}",
                f"num_leaves={len(tree.leaf_value)}",
                f"num_cat={max(len(tree.cat_boundaries) - 1, 0)}",
                *(f"{key}={' '.join(map(repr, numbers))}" for key, numbers in vars(tree).items()),
            )
    yield _lines(_END_OF_TREES[0])


def _lines(*lines: str) -> bytes:
    return "".join(f"{line}\n" for line in (*lines, "")).encode()


def _round_down(threshold: float) -> float:
    """Return the greatest FP32 value that is not above a threshold, which parts FP32 inputs just as it does.

    On a GPU, FIL would round to the nearest, and an input of just that value would take the other branch.
    """
    if not abs(threshold) < _GREATEST_FLOAT:
        return threshold if math.isinf(threshold) else math.copysign(_GREATEST_FLOAT, threshold)
    packed = _FLOAT.pack(threshold)
    if _FLOAT.unpack(packed)[0] > threshold:
        packed = _BITS.pack(_BITS.unpack(packed)[0] + (-1 if threshold > 0 else 1))
    return float(_FLOAT.unpack(packed)[0])


SPEC = FormatSpec(
    format=Format.LIGHTGBM,
    is_fallback=True,
    name_test=_matches_name,
    matches_content=matches_content,
    is_export=lambda path: not _DUMP.match(read_head(path)),
    read=_read,
    backend=fil.BACKEND,
    exact_output_dims=True,
    adjust_config=fil.keep_last_axis,
    runs_locally=True,
    local_framework=fil.TREELITE,
)
