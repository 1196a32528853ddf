"""Work out what each of an estimator's methods gives."""

from dataclasses import replace
from typing import Any

from modelpact.api.contract import FREE, DType, Role, Values
from modelpact.contract.signature import TensorMetadata
from modelpact.formats.pickles.arrays import as_array, as_list, length, scalar
from modelpact.formats.pickles.objects import Instance, follow
from modelpact.formats.sklearn import boosters
from modelpact.formats.sklearn.estimators import Kind, final_step, kind_of, members_of
from modelpact.formats.sklearn.values import one_of, suits_contract

# Classifiers that give a score for each class, and no probabilities.
_SCORING = ("LinearSVC", "RidgeClassifier", "Perceptron", "PassiveAggressive", "OneVsOne")
# Classifiers that give probabilities if the estimator inside them does.
_DELEGATING = ("OneVsRest", "SelfTraining", "RFE", "Stacking", "TunedThreshold", "FixedThreshold")
# Arrays that have an axis for the targets where there are several, and which axis that is.
_TARGET_AXES = {"_y": 1, "y_train_": 1, "dual_coef_": 1, "coef_": 0}


def outputs_of(step: Instance) -> list[TensorMetadata]:
    """Return the outputs that are served unless a contract says otherwise. Empty if they are not known."""
    match kind_of(step):
        case Kind.CLASSIFIER:
            return _classifier_outputs(step)
        case Kind.REGRESSOR:
            return [_output("predict", DType.FP64, _targets(step))]
        case Kind.CLUSTERER:
            return [_output("predict", DType.INT64, 1)]
        case Kind.OUTLIER_DETECTOR:
            verdict = _output("predict", DType.INT64, 1, Values(one_of=[-1, 1]))
            return [verdict, _output("decision_function", DType.FP64, 1)]
        case Kind.DENSITY:
            return [_output("score_samples", DType.FP64, 1)]
        case Kind.TRANSFORMER:
            return [_transformed(step)]
        case Kind.BOOSTER:
            return [_output("predict", DType.FP64, FREE)]
    return []


def _output(name: str, dtype: DType, width: int, values: Values | None = None) -> TensorMetadata:
    return TensorMetadata(name, dtype, (FREE, width), values=values)


def _classifier_outputs(step: Instance) -> list[TensorMetadata]:
    listed = _classes(step)
    classes, count = as_list(listed), length(listed)
    if not (classes and count):
        return []
    if any(map(as_array, classes)):  # One array of classes for each target.
        return [
            _output("predict", _label_dtype([label for part in classes for label in as_list(part)]), count)
        ]
    binarizer = step.get("label_binarizer_", "_label_binarizer")
    is_multilabel = follow(binarizer, "y_type_") == "multilabel-indicator"
    is_whole = len(classes) == count
    if is_multilabel:
        label = _output("predict", DType.INT64, count, Values(one_of=[0, 1]))
    else:
        dtype = _label_dtype(classes)
        label = _output(
            "predict", dtype, 1, one_of(classes) if is_whole and dtype is not DType.BOOL else None
        )
    names = tuple(map(str, classes)) if is_whole and all(map(suits_contract, classes)) else ()
    if _gives_probabilities(step):
        # The labels of a multilabel model are independent, so their probabilities do not add up to 1.
        values = Values(min=0, max=1) if is_multilabel else Values(role=Role.PROBABILITIES)
        return [label, replace(_output("predict_proba", DType.FP64, count, values), labels=names)]
    if not _gives_scores(step):
        return [label]
    if step.get("decision_function_shape") == "ovo" and count > 2:
        return [label, _output("decision_function", DType.FP64, count * (count - 1) // 2)]
    if count == 2 and not is_multilabel:
        return [label, _output("decision_function", DType.FP64, 1)]
    return [label, replace(_output("decision_function", DType.FP64, count), labels=names)]


def _classes(step: Instance) -> Any:
    """Return a classifier's classes. Some have them only as a property."""
    listed = step.get("classes_", "_classes") or follow(step, "_label_binarizer", "classes_")
    if not listed and type(count := step.get("n_classes_")) is int and step.origin.package == "xgboost":
        return tuple(range(min(count, 2**16)))
    members = members_of(step)
    return listed or (_classes(final_step(members[0])) if members else None)


def _label_dtype(classes: list[Any]) -> DType:
    kinds = {type(label) for label in classes}
    return next(
        (
            dtype
            for kind, dtype in ((bool, DType.BOOL), (int, DType.INT64), (float, DType.FP64))
            if kinds == {kind}
        ),
        DType.BYTES,
    )


def _delegate(step: Instance) -> Instance | None:
    """Return the classifier whose methods a wrapper offers."""
    if not step.origin.name.startswith(_DELEGATING):
        return None
    inner = step.get("final_estimator_") or next(iter(members_of(step)), None) or step.get("estimator")
    return final_step(inner) if isinstance(inner, Instance) else None


def _gives_probabilities(step: Instance) -> bool:
    name = step.origin.name
    if inner := _delegate(step):
        return _gives_probabilities(inner)
    if name in ("SVC", "NuSVC"):
        return step.get("probability") is True
    if name == "SGDClassifier":
        return step.get("loss") in ("log", "log_loss", "modified_huber")
    if name == "VotingClassifier":
        return bool(step.get("voting") == "soft")
    is_known = step.origin.package in ("sklearn", "xgboost", "lightgbm", "imblearn")
    return is_known and not name.startswith((*_SCORING, "OutputCode", "NearestCentroid"))


def _gives_scores(step: Instance) -> bool:
    inner = _delegate(step)
    return _gives_scores(inner) if inner else step.origin.name.startswith((*_SCORING, "SVC", "NuSVC", "SGD"))


def _targets(step: Instance) -> int:
    """Return how many numbers a regressor gives for a row."""
    name = step.origin.name
    if name in ("MultiOutputRegressor", "RegressorChain"):
        return length(step.get("estimators_")) or FREE
    if step.origin.package == "xgboost":
        return boosters.booster_number(step, "num_target") or 1
    if step.origin.package != "sklearn":
        return 1 if step.origin.package == "lightgbm" else FREE
    if name.startswith(("TransformedTarget", "RANSAC", "RFE", "Bagging")) and (members := members_of(step)):
        return _targets(final_step(members[0]))
    if type(count := scalar(step.get("n_outputs_"))) is int:
        return count
    if "cross_decomposition" in step.origin.module:
        return length(step.get("y_loadings_")) or FREE
    for attribute, axis in _TARGET_AXES.items() if "SVR" not in name else ():
        if array := as_array(step.get(attribute)):
            return array.shape[axis] if len(array.shape) == 2 else 1
    return 1


def _transformed(step: Instance) -> TensorMetadata:
    """Describe a transformer's output. Its width is stated only where one attribute settles it."""
    name, width = step.origin.name, None
    if name.endswith("Scaler"):
        width = scalar(step.get("n_features_in_"))
    elif name.endswith("Vectorizer"):
        width = length(step.get("vocabulary_")) or step.get("n_features")
    elif step.origin.module.startswith("sklearn.decomposition") and name != "DictionaryLearning":
        width = length(step.get("components_"))
    is_text = name == "SimpleImputer" and any(
        isinstance(fill, str) for fill in as_list(step.get("statistics_"))
    )
    return _output("transform", DType.BYTES if is_text else DType.FP64, width if type(width) is int else FREE)
