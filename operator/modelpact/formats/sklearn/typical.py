"""Find values like those that a step was fitted on, so that probes reach the model's different answers."""

import math
import random
import struct
from typing import Any

from modelpact.formats.pickles.arrays import as_array, as_list, scalar
from modelpact.formats.pickles.objects import Entries, Instance, follow
from modelpact.formats.sklearn import boosters
from modelpact.formats.sklearn.estimators import members_of

ROWS = 24
_WORDS_IN_A_TEXT = 12
# Arrays whose rows are points among the data, or near it.
_POINTS = ("support_vectors_", "_fit_X", "cluster_centers_", "theta_", "means_", "X_train_", "X_fit_", "X_")
# Arrays that give each column's centre and its spread about that, or else its two ends.
_SPREADS = (("mean_", "scale_"), ("center_", "scale_"))
_ENDS = ("data_min_", "data_max_", "max_abs_", "quantiles_", "mean_", "location_")
# A tree's node starts with its two children, its feature and its threshold.
_NODE = struct.Struct("<16xqd")


def is_forest(step: Instance) -> bool:
    """Return whether a step is a tree, or an ensemble whose members are."""
    return any(tree.get("tree_") for tree in [step, *members_of(step)[:1]])


def texts(vectorizer: Instance) -> list[str]:
    """Make texts of the words that a vectorizer knows."""
    vocabulary = vectorizer.get("vocabulary_")
    words = (
        [word[:40] for word in vocabulary if isinstance(word, str)] if isinstance(vocabulary, dict) else []
    )
    choose = random.Random(0).choices
    return [" ".join(choose(words, k=1 + row % _WORDS_IN_A_TEXT)) for row in range(ROWS if words else 0)]


def telling_texts(vectorizer: Instance, classifier: Instance) -> list[str]:
    """Make a text of the words that speak most for a linear model's first class, and one of those against."""
    vocabulary, weights = (
        vectorizer.get("vocabulary_"),
        as_array(classifier.get("coef_", "feature_log_prob_")),
    )
    if not (isinstance(vocabulary, Entries) and weights and weights.shape[1:] == (vocabulary.total,)):
        return []
    values = [value if isinstance(value, float) else 0.0 for value in weights.values()]
    rows, width = weights.shape
    along, across = (rows, 1) if weights.is_fortran else (1, width)
    scores = {}
    for word, value in vocabulary.items():
        if isinstance(word, str) and type(index := scalar(value)) is int and 0 <= index * along < len(values):
            # Naive Bayes has a weight for each class, and only their difference tells.
            first, *second = values[index * along :: across or 1][: min(rows, 2)] or [0.0]
            scores[word[:40]] = first - sum(second)
    ranked = sorted(scores, key=scores.__getitem__)
    return [" ".join(words) for words in (ranked[:_WORDS_IN_A_TEXT], ranked[-_WORDS_IN_A_TEXT:]) if words]


def numbers(step: Instance, width: int) -> list[list[float]]:
    """Return values for each of a step's columns. Those of a column that it tells nothing of are empty."""
    points = _columns(step.get(*_POINTS), width)
    if all(points):
        # Each column is sampled at the same places, so that a row is one of the points.
        return [[column[row * len(column) // ROWS] for row in range(ROWS)] for column in points]
    uniform = random.Random(0).uniform
    # The first rows are near the middle of every column, as few random rows of many columns would be.
    reaches = [min((row + 1) / ROWS, 0.5) for row in range(ROWS)]
    return [
        [_quantile(known, uniform(0.5 - reach, 0.5 + reach)) for reach in reaches] if known else []
        for known in map(sorted, _landmarks(step, width))
    ]


def _quantile(ordered: list[float], share: float) -> float:
    fraction, index = math.modf(share * (len(ordered) - 1))
    return ordered[int(index)] * (1 - fraction) + ordered[min(int(index) + 1, len(ordered) - 1)] * fraction


def _landmarks(step: Instance, width: int) -> list[list[float]]:
    """Return numbers for each column that its data lay between."""
    if is_forest(step):
        return [_widened(found) for found in _thresholds(step, width)]
    if (
        len(edges := as_list(step.get("bin_edges_") or follow(step, "_bin_mapper", "bin_thresholds_")))
        == width
    ):
        return [_widened(_finite(as_list(column))) for column in edges]
    if len(ranges := boosters.lightgbm_header(step, "feature_infos")) == width:
        return [_parse_range(text) for text in ranges]
    for names in _SPREADS:
        centres, spreads = (_columns(step.get(name), width) for name in names)
        if all(centres) and all(spreads):
            pairs = zip(centres, spreads, strict=True)
            return [[centre[0] - 2 * spread[0], centre[0] + 2 * spread[0]] for centre, spread in pairs]
    by_name = [_columns(step.get(name), width) for name in _ENDS]
    return [_widened([value for found in column for value in found]) for column in zip(*by_name, strict=True)]


def _thresholds(forest: Instance, width: int) -> list[list[float]]:
    found: list[list[float]] = [[] for _ in range(width)]
    for tree in [forest, *members_of(forest)]:
        nodes = as_list(follow(tree, "tree_", "nodes"))
        for node in nodes if tree.get("n_features_in_", "n_features_") == width else ():
            if isinstance(node, bytes) and len(node) >= _NODE.size:
                feature, threshold = _NODE.unpack_from(node)
                if 0 <= feature < width and math.isfinite(threshold):
                    found[feature].append(threshold)
    return found


def _widened(values: list[float]) -> list[float]:
    """Add ends a little beyond these values, since data lay on both sides of a threshold or a mean."""
    if not values:
        return []
    low, high = min(values), max(values)
    margin = (high - low) / 4 or abs(low) / 2
    return [max(low - margin, 0) if low >= 0 else low - margin, *values, high + margin]


def _parse_range(text: str) -> list[float]:
    """Parse LightGBM's [LEAST:GREATEST]. A categorical or an unused column has something else."""
    try:
        return _finite([float(end) for end in text[1:-1].split(":")]) if text.startswith("[") else []
    except ValueError:
        return []


def _columns(value: Any, width: int) -> list[list[float]]:
    array = as_array(value)
    columns = array.columns() if array and array.shape[-1:] == (width,) else []
    return [_finite(column) for column in columns] or [[] for _ in range(width)]


def _finite(values: list[Any]) -> list[float]:
    return [float(value) for value in values if isinstance(value, int | float) and math.isfinite(value)]
