"""What the formats on Triton's FIL backend share: its tensors, its parameters, and what a contract chooses.

The rules are those of `fil_backend`, from 22.10 to 26.06.
"""

import json
import random
import textwrap
from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from modelpact.api.contract import (
    BATCH,
    MAX_CHOICES,
    Batching,
    DType,
    DynamicBatching,
    Role,
    Tensor,
    Values,
)
from modelpact.api.deployment import Spec
from modelpact.contract import catalogue as codes
from modelpact.contract import runtimes
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.signature import Signature, TensorMetadata
from modelpact.formats.base import Artifact, Converted, LocalFramework, ModelConfig, layout_error
from modelpact.formats.sklearn.neighbours import unapplied_transformers

BACKEND, INPUT, OUTPUT = "fil", "input__0", "output__0"
# The treelite in NVIDIA's 25.10 image.
TREELITE = LocalFramework("treelite", pip=("treelite==4.4.1", "numpy<2"))
MAX_FEATURES, MAX_CLASSES, MAX_TREES = 2**22, 2**15, 1_000_000
# A file is held in memory one tree at a time.
MAX_TREE_BYTES = 32 * 2**20
# The names under which either library's models are saved. Only the content tells which library it was.
SUFFIXES = ("", ".bin", ".booster", ".bst", ".json", ".lgb", ".lgbm", ".model", ".txt", ".ubj", ".xgb")

# The release that renamed output_class to is_classifier, and mended the choice among several classes.
_REWRITTEN = "25.09"
_FIRST_WITH_TREELITE_4 = "24.03"
# The most rows, and values, in the batches that `init` writes.
_BATCH_ROWS, _BATCH_VALUES = 4096, 2**22
_MAX_LISTED_NAMES = 500
_TYPICAL_ROWS, _TYPICAL_VALUES = 64, 2**20
# LightGBM parts 0 from other values by a threshold below this.
_LEAST_MARGIN = 1e-30
# A threshold beyond this only parts the missing values from all others.
_MAX_THRESHOLD = 1e30


class Prediction(Enum):
    """What a model's trees add up to, after the objective's link."""

    NUMBER = auto()
    # The probability of the second of two classes.
    BINARY = auto()
    SOFTMAX = auto()
    # A probability for each class against the rest. They do not add up to 1.
    ONE_VS_REST = auto()


class Splits:
    """Gathers where a model's trees split each feature."""

    def __init__(self) -> None:
        self.categorical: set[int] = set()
        self._extremes: dict[int, tuple[float, float]] = {}

    def add(self, feature: int, threshold: float) -> None:
        if abs(threshold) < _MAX_THRESHOLD:
            low, high = self._extremes.get(feature, (threshold, threshold))
            self._extremes[feature] = min(low, threshold), max(high, threshold)

    def add_categories(self, feature: int, greatest: int) -> None:
        self.categorical.add(feature)
        self.add(feature, 0)
        self.add(feature, greatest + 1)

    def typical_rows(self, features: int) -> list[Sequence[float]]:
        """Make up rows in which each feature falls on either side of its splits, if there are any."""
        ranges = {feature: self._range(feature) for feature in sorted(self._extremes)}
        draw, rows = random.Random(0), []
        for _ in range(min(_TYPICAL_ROWS, max(_TYPICAL_VALUES // features, 2)) if ranges else 0):
            # Real features tend to be large or small together.
            row, mode = array("f", [0]) * features, draw.random()
            for feature, (low, high) in ranges.items():
                value = draw.triangular(low, high, low + mode * (high - low))
                row[feature] = int(value) if feature in self.categorical else value
            rows.append(row)
        return [*rows]

    def _range(self, feature: int) -> tuple[float, float]:
        low, high = self._extremes[feature]
        if feature in self.categorical:
            return low, high
        margin = (high - low) / 2 or abs(high) / 2
        margin = margin if margin > _LEAST_MARGIN else 1
        return low - margin, high + margin


@dataclass(frozen=True, kw_only=True)
class Forest:
    """A model of decision trees, with a file from which FIL gives the same answers as its library."""

    description: str
    model_type: str
    filename: str
    file: Converted
    prediction: Prediction
    features: int
    # 2 for a binary model, and 1 for one that predicts a number.
    classes: int
    splits: Splits
    feature_names: Sequence[str] = ()
    # The classes' names, where the library predicts those and not their numbers.
    labels: tuple[str, ...] = ()
    # The library's `predict` gives only the class.
    prefers_class: bool = False
    # What `init` should tell of it.
    comments: Sequence[str] = ()


class _Answer(Enum):
    """What the output holds for a row."""

    # One number, which is the second class's probability in a binary model.
    NUMBER = auto()
    CLASS = auto()
    PROBABILITIES = auto()


def artifact_of(path: Path, forest: Forest, spec: Spec, config: ModelConfig) -> Artifact:
    """Work out how FIL serves the model, with the output that the contract asks for."""
    outputs = spec.contract.outputs if spec.contract else []
    declared = next((tensor for tensor in outputs if tensor.name == OUTPUT), next(iter(outputs), None))
    answer, release = _answer(forest, declared), runtimes.release_of(spec)
    if answer is _Answer.CLASS:
        _require_class_numbers(forest, spec, release)
    features = TensorMetadata(INPUT, DType.FP32, (BATCH, forest.features))
    rows = forest.splits.typical_rows(forest.features)
    batch_size = min(_BATCH_ROWS, _BATCH_VALUES // forest.features)
    return Artifact(
        f"{forest.description}, answering with {_describe(forest, answer)}",
        {forest.filename: forest.file},
        Signature((features,), (_output(forest, answer, declared),)),
        parameters=_parameters(forest, answer, release, config),
        warnings=unapplied_transformers(path),
        comments=tuple(_comments(forest, answer)),
        # Merged requests could not be checked on a model that gives every row the same answer.
        batching=Batching(max_batch_size=batch_size, dynamic=DynamicBatching() if rows else None),
        tensor_fix=f"Triton's FIL backend has one input, {INPUT}, and one output, {OUTPUT}, both FP32, for "
        "classes too: declare those, as `modelpact init` does; an ensemble can give them other names",
        typical_rows={INPUT: rows},
        has_trees=True,
    )


def keep_last_axis(config: ModelConfig) -> None:
    """Have Triton restore a last axis of 1, which FIL drops. FIL cannot read an empty reshape either."""
    for output in config.output:
        if output.dims[-1:] == [1]:
            output.reshape.shape[:] = output.dims


def unserved_error(path: Path, reason: str, instead: str) -> ViolationError:
    """Build the error for a sound model that FIL cannot serve. `instead` is a way to train one it can."""
    return layout_error(
        f"{path.name} {reason}",
        f"{instead}; or save the model with joblib.dump, and serve that file as the format sklearn",
    )


def _answer(forest: Forest, declared: Tensor | None) -> _Answer:
    """Tell from the contract's output what is wanted. With none, it is what the library gives."""
    if forest.prediction is Prediction.NUMBER:
        return _Answer.NUMBER
    if declared is None:
        return _Answer.CLASS if forest.prefers_class else _Answer.PROBABILITIES
    if declared.shape[1:] not in ([], [1]):
        return _Answer.PROBABILITIES
    lists_classes = declared.dtype.is_integer or (declared.values and declared.values.one_of)
    return _Answer.NUMBER if forest.prediction is Prediction.BINARY and not lists_classes else _Answer.CLASS


def _describe(forest: Forest, answer: _Answer) -> str:
    if answer is _Answer.NUMBER:
        return "the probability of class 1" if forest.prediction is Prediction.BINARY else "one number"
    return "the class's number" if answer is _Answer.CLASS else f"{forest.classes} probabilities"


def _require_class_numbers(forest: Forest, spec: Spec, release: str | None) -> None:
    """Refuse to answer with a class where FIL would fail, or give another than the library."""
    use_probabilities = f"give {OUTPUT} the shape [batch, {forest.classes}], for the probabilities"
    if forest.labels:
        raise codes.UNSUPPORTED_TENSOR.error(
            f"the model's classes are {_listed(forest.labels[:8])}, but FIL can only number them from 0",
            tensor=OUTPUT,
            fix=f"{use_probabilities}, and list the classes as its labels",
        )
    is_broken = release is not None and _FIRST_WITH_TREELITE_4 <= release < _REWRITTEN
    if is_broken and forest.prediction is not Prediction.BINARY and not _has_gpu(spec):
        raise codes.RUNTIME_TOO_OLD.error(
            f"on the CPU, the FIL backend of Triton {release} fails every request for one of several classes",
            tensor=OUTPUT,
            fix=f"use an image of {_REWRITTEN} or later; or {use_probabilities}",
        )


def _has_gpu(spec: Spec) -> bool:
    return bool(spec.triton and spec.triton.has_gpu)


def _parameters(forest: Forest, answer: _Answer, release: str | None, config: ModelConfig) -> dict[str, str]:
    """Return FIL's parameters. Raises ViolationError if spec.model.config has one of them otherwise."""
    # With predict_proba, FIL puts a softmax in the place of any link. Without it, the link is kept.
    proba = answer is _Answer.PROBABILITIES and forest.prediction is not Prediction.ONE_VS_REST
    is_classifier = json.dumps(proba or answer is _Answer.CLASS)
    parameters = {
        "model_type": forest.model_type,
        "predict_proba": json.dumps(proba),
        "is_classifier": is_classifier,
        "output_class": is_classifier,
        "threshold": "0.5",
    }
    given = {key: parameter.string_value for key, parameter in config.parameters.items()}
    if answer is _Answer.CLASS and forest.prediction is Prediction.BINARY and "threshold" in given:
        parameters["threshold"] = given["threshold"]
    _reject_conflicts(parameters, given)
    # Every release ignores the other's name, but a later one warns of it in its log.
    if release:
        del parameters["output_class" if release >= _REWRITTEN else "is_classifier"]
    return parameters


def _reject_conflicts(parameters: Mapping[str, str], given: Mapping[str, str]) -> None:
    for key, value in parameters.items():
        if given.get(key, value) != value:
            raise codes.INVALID_SPEC.error(
                f"spec.model.config sets the parameter {key} to {given[key][:64]}, but the model's file and "
                f"the contract make it {value}",
                field="spec.model.config",
                fix=f"remove the parameter; for a class in place of probabilities, give {OUTPUT} the shape "
                "[batch, 1] and list the classes' numbers as its values.oneOf",
            )


def _output(forest: Forest, answer: _Answer, declared: Tensor | None) -> TensorMetadata:
    if answer is _Answer.PROBABILITIES:
        adds_up = forest.prediction is not Prediction.ONE_VS_REST
        values = Values(role=Role.PROBABILITIES) if adds_up else Values(min=0, max=1)
        return TensorMetadata(
            OUTPUT, DType.FP32, (BATCH, forest.classes), values=values, labels=forest.labels
        )
    shape = (BATCH,) if declared and len(declared.shape) == 1 else (BATCH, 1)
    is_listed = answer is _Answer.CLASS and forest.classes <= MAX_CHOICES
    numbers = Values(one_of=[*range(forest.classes)]) if is_listed else None
    return TensorMetadata(OUTPUT, DType.FP32, shape, values=numbers)


def _comments(forest: Forest, answer: _Answer) -> Iterator[str]:
    yield f"Triton's FIL backend requires the names {INPUT} and {OUTPUT}. Send NaN for a missing value."
    names = forest.feature_names if len(forest.feature_names) == forest.features else ()
    if names:
        yield _wrapped(f"The features, in order: {_listed(names)}.")
    if categorical := sorted(forest.splits.categorical):
        listed = _listed([names[index] if names else f"feature {index}" for index in categorical])
        yield _wrapped(f"For a category, send the code that it had in training: {listed}.")
    yield from map(_wrapped, forest.comments)
    if answer is _Answer.CLASS:
        yield f"For probabilities, give the output `shape: [batch, {forest.classes}]` and no values."
    elif answer is _Answer.PROBABILITIES and not forest.labels:
        numbers = f", values: {{oneOf: {[*range(forest.classes)]}}}" if forest.classes <= 4 else ""
        yield f"For the class in place of probabilities, give the output only `shape: [batch, 1]{numbers}`."


def _wrapped(comment: str) -> str:
    return textwrap.fill(comment, 100, break_on_hyphens=False)


def _listed(names: Sequence[str]) -> str:
    """List names from a model's file, each on one line and of a bounded length."""
    shown = (name[:64] if name.isprintable() else ascii(name[:64]) for name in names[:_MAX_LISTED_NAMES])
    more = len(names) - _MAX_LISTED_NAMES
    return ", ".join(shown) + (f" and {more:,} more" if more > 0 else "")
