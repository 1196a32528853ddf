"""Work out what an XGBoost model predicts, and write a file from which FIL predicts the same.

FIL knows no base score for each class, no early stopping and not every objective. So the copy has the base
scores and DART's weights in its leaves, only the trees that count, and the plainest objective with the link.
"""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from modelpact.api.schema import Json
from modelpact.formats import fil
from modelpact.formats.base import Converted, MalformedFileError
from modelpact.formats.fil import Forest, Prediction, Splits, unserved_error
from modelpact.formats.xgboost.documents import Decoder
from modelpact.formats.xgboost.trees import Tree


@dataclass(frozen=True)
class _Link:
    """How the sum of the trees becomes a prediction."""

    # An objective with this link that every release of FIL knows.
    objective: str
    prediction: Prediction
    # Turns a base score into the number that the sum starts from, and the base score that gives 0.
    to_margin: Callable[[float], float] = lambda score: score
    neutral_score: float = 0.0


def _logit(probability: float) -> float:
    return math.log(probability / (1 - probability))


_IDENTITY = _Link("reg:squarederror", Prediction.NUMBER)
_EXPONENTIAL = _Link("count:poisson", Prediction.NUMBER, math.log, 1.0)
_LINKS = {
    **dict.fromkeys(("reg:squarederror", "reg:linear", "reg:squaredlogerror", "binary:logitraw"), _IDENTITY),
    **dict.fromkeys(("reg:pseudohubererror", "reg:absoluteerror", "reg:quantileerror"), _IDENTITY),
    **dict.fromkeys(("rank:pairwise", "rank:ndcg", "rank:map"), _IDENTITY),
    **dict.fromkeys(
        ("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft"), _EXPONENTIAL
    ),
    **dict.fromkeys(("multi:softprob", "multi:softmax"), _Link("multi:softprob", Prediction.SOFTMAX)),
    "reg:logistic": _Link("reg:logistic", Prediction.NUMBER, _logit, 0.5),
    "binary:logistic": _Link("binary:logistic", Prediction.BINARY, _logit, 0.5),
    "binary:hinge": _Link("binary:hinge", Prediction.NUMBER),
}
# A later release may add a field that changes the predictions.
_KNOWN_FIELDS = {
    *("name", "gbtree", "model", "weight_drop"),
    *("gbtree_model_param", "trees", "tree_info", "iteration_indptr", "cats"),
}


@dataclass(frozen=True)
class _Ensemble:
    """The trees that count, and how they add up."""

    link: _Link
    features: int
    # For each class, or for the one output: the number that its sum starts from.
    margins: Sequence[float]
    # The trees' positions in the file, with the classes taking turns, as FIL on a GPU requires.
    order: Sequence[int]
    offsets: Sequence[int]
    weights: Sequence[float]


def forest_of(path: Path, decoder_type: type[Decoder]) -> Forest:
    """Read a model. Raises ViolationError, MalformedFileError, or what Python does for a wrong field."""
    with path.open("rb") as file:
        decoder = decoder_type(file)
        document = decoder.outline()
        document = document.get("Model", document)  # A snapshot of training also has its settings.
        learner, version = document["learner"], tuple(map(int, document["version"][:2]))
        model, wrapper = _model(path, learner), _wrapper(path, learner)
        _require_plain_trees(path, decoder, model["trees"])
        stored, best = len(model["trees"]), _trees_until_best(learner, model, wrapper or {})
        # scikit-learn's interface stops at the best round, and a Booster does not.
        ensemble = _ensemble(path, learner, model, version, stored if wrapper is None else best)
        splits = Splits()
        for index in ensemble.order:
            Tree.of(decoder.tree(ensemble.offsets[index]), ensemble.features).note_splits(splits)
    objective, prediction, used = learner["objective"]["name"], ensemble.link.prediction, len(ensemble.order)
    classes = 2 if prediction is Prediction.BINARY else len(ensemble.margins)
    labels = tuple(map(str, (wrapper or {}).get("classes_", ())))
    is_numbered = len(labels) != classes or all(map(_is_number, labels, range(classes)))
    stopping = f", up to the best round of its {stored:,}" if used < stored else ""
    return Forest(
        description=f"an XGBoost model of {used:,} trees{stopping} ({objective})",
        model_type="xgboost_json",
        filename="xgboost.json",
        file=Converted(path, partial(_pieces, path, decoder_type, ensemble)),
        prediction=prediction,
        features=ensemble.features,
        classes=classes,
        splits=splits,
        feature_names=[str(name) for name in learner.get("feature_names", ())],
        labels=() if is_numbered else labels,
        prefers_class=objective == "multi:softmax" and wrapper is None,
        comments=list(_stopping_comments(stored, best, used)),
    )


def _is_number(label: str, number: int) -> bool:
    return label in (str(number), f"{number}.0", str(bool(number)))


def _model(path: Path, learner: Json) -> Json:
    """Return the fields of the booster and of its model together. DART nests them one deeper."""
    booster = learner["gradient_booster"]
    if booster["name"] not in ("gbtree", "dart"):
        reason = f"has the booster {booster['name'][:64]!r}, and FIL serves only trees"
        raise unserved_error(path, reason, "train it with the booster gbtree")
    inner = booster.get("gbtree", booster)
    model: Json = booster | inner | inner["model"]
    if unknown := sorted(model.keys() - _KNOWN_FIELDS):
        reason = f"has the field {unknown[0][:64]!r}, from a newer XGBoost than modelpact knows"
        raise unserved_error(path, reason, "train it with XGBoost 3.4 or earlier")
    return model


def _require_plain_trees(path: Path, decoder: Decoder, offsets: Sequence[int]) -> None:
    if not offsets:
        raise MalformedFileError("has no trees")
    if int(decoder.tree(offsets[0]).get("tree_param", {}).get("size_leaf_vector", 0)) > 1:
        reason = "has a vector in each leaf, and FIL is given only trees with one number in each"
        raise unserved_error(path, reason, "train it without multi_strategy")


def _wrapper(path: Path, learner: Json) -> Json | None:
    """Return what scikit-learn's interface saved of itself. None if a Booster saved the model."""
    if (saved := learner.get("attributes", {}).get("scikit_learn")) is None:
        return None
    wrapper: Json = json.loads(saved)
    if (missing := wrapper.get("missing")) is not None and not math.isnan(missing):
        reason = f"takes {missing} for a missing value, and FIL would take it for a number"
        raise unserved_error(path, reason, "train it with NaN for missing values")
    return wrapper


def _outputs(learner: Json) -> int:
    return max(int(learner["learner_model_param"]["num_class"]), 1)


def _trees_until_best(learner: Json, model: Json, wrapper: Json) -> int:
    """Count the trees up to the best round of early stopping, or all of them if there was none."""
    stored = len(model["trees"])
    if (best := learner.get("attributes", {}).get("best_iteration")) is None:
        return stored
    parameters = model.get("gbtree_model_param", {})
    parallel = int(parameters.get("num_parallel_tree") or wrapper.get("num_parallel_tree") or 1)
    return min(max((int(best) + 1) * parallel, 1) * _outputs(learner), stored)


def _stopping_comments(stored: int, best: int, used: int) -> Iterator[str]:
    if used < stored:
        yield (
            "Training stopped early. As in the predict of the estimator that saved it, only the first "
            f"{used} trees count."
        )
    elif best < stored:
        yield (
            f"Training stopped early. As in Booster.predict, all {stored} trees count. For only the best "
            f"{best}, save booster[: booster.best_iteration + 1]."
        )


def _ensemble(path: Path, learner: Json, model: Json, version: tuple[int, ...], trees: int) -> _Ensemble:
    parameters, objective = learner["learner_model_param"], learner["objective"]["name"]
    features, outputs = int(parameters["num_feature"]), _outputs(learner)
    if not (0 < features <= fil.MAX_FEATURES and outputs <= fil.MAX_CLASSES):
        raise MalformedFileError(f"states {features:,} features and {outputs:,} classes")
    if not (link := _LINKS.get(objective)):
        reason = f"has the objective {objective[:64]!r}, which FIL does not know"
        raise unserved_error(path, reason, "train it with another objective")
    targets = max(
        int(parameters.get("num_target", 1)), 1 if link.prediction is Prediction.SOFTMAX else outputs
    )
    if targets > 1:
        reason = f"predicts {targets:,} numbers for a row, and FIL serves only one, or classes"
        raise unserved_error(path, reason, "train a model for each")
    if link.prediction is Prediction.SOFTMAX and outputs == 1:
        raise ValueError("a softmax of one class")
    # From 3.1 it is a list, with a score for each class. Before 1.0 it is the margin already.
    scores = [float(score) for score in parameters["base_score"].strip("[]").split(",")]
    to_margin = _logit if objective == "binary:logitraw" and version < (1, 3) else link.to_margin
    margins = list(map(to_margin, scores)) if version >= (1,) else scores
    by_output: list[list[int]] = [[] for _ in range(outputs)]
    for index in range(trees):
        by_output[model["tree_info"][index]].append(index)
    weights = list(map(float, model.get("weight_drop") or [1] * len(model["trees"])))
    if len(margins) not in (1, outputs) or len(weights) != len(model["trees"]):
        raise ValueError("lists of other lengths")
    order = list(chain.from_iterable(zip(*by_output, strict=True)))
    return _Ensemble(link, features, margins * (outputs // len(margins)), order, model["trees"], weights)


def _pieces(path: Path, decoder_type: type[Decoder], ensemble: _Ensemble) -> Iterator[bytes]:
    """Yield the file for FIL, a tree at a time."""
    link, outputs = ensemble.link, len(ensemble.margins)
    parameters = {
        "base_score": str(link.neutral_score),
        "num_class": str(outputs if outputs > 1 else 0),
        "num_feature": str(ensemble.features),
    }
    model = {"tree_info": [turn % outputs for turn in range(len(ensemble.order))], "trees": None}
    learner = {
        "gradient_booster": {"name": "gbtree", "model": model},
        "learner_model_param": parameters,
        "objective": {"name": link.objective},
    }
    before, after = _encode({"version": [1, 6, 0], "learner": learner}).split(b"null")
    yield before + b"["
    with path.open("rb") as file:
        decoder = decoder_type(file)
        for turn, index in enumerate(ensemble.order):
            tree = Tree.of(decoder.tree(ensemble.offsets[index]), ensemble.features)
            tree.change_leaves(ensemble.weights[index], ensemble.margins[turn] if turn < outputs else 0)
            yield b"," * bool(turn) + _encode(tree.fields())
    yield b"]" + after


def _encode(fields: Json) -> bytes:
    return json.dumps(fields, separators=(",", ":")).encode()
