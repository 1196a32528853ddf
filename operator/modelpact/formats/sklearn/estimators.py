"""Tell what kind of estimator a pickled object is, and which others it holds."""

import re
from enum import Enum, auto
from typing import Any

from modelpact.formats.pickles.arrays import as_list
from modelpact.formats.pickles.objects import Global, Instance

# The packages whose objects are an estimator's data, and never an estimator.
_DATA_PACKAGES = {"builtins", "__builtin__", "collections", "copyreg", "copy_reg", "_codecs", "datetime"} | {
    "joblib",
    "numpy",
    "pandas",
    "pathlib",
    "pyarrow",
    "scipy",
}
ESTIMATOR_PACKAGES = ("sklearn", "xgboost", "lightgbm", "catboost", "imblearn")

# Of the estimators inside each other, and of an ensemble's members.
MAX_ESTIMATORS, MAX_DEPTH, _MAX_MEMBERS = 2000, 32, 32

_TRANSFORMING_MODULES = re.compile(
    r"sklearn\.(preprocessing|decomposition|feature_extraction|feature_selection|impute|kernel_approximation"
    r"|manifold|random_projection|neural_network\._?rbm|neighbors\._(graph|nca))\b"
)
_TRANSFORMERS = {
    "ColumnTransformer",
    "FeatureUnion",
    "FeatureAgglomeration",
    "PLSSVD",
    "RandomTreesEmbedding",
}
_REGRESSING_MODULES = re.compile(r"sklearn\.(linear_model|cross_decomposition|kernel_ridge)\b")
_OUTLIER_DETECTORS = {"IsolationForest", "OneClassSVM", "SGDOneClassSVM", "EllipticEnvelope"}
_CLUSTERERS = re.compile(r"\w*(KMeans|GaussianMixture)|Birch|MeanShift|AffinityPropagation")
# These describe the rows that they were fitted on, and have no method for new ones.
_FIT_ONLY = re.compile(
    r"H?DBSCAN|OPTICS|AgglomerativeClustering|Spectral\w+|TSNE|(Classical)?MDS|NearestNeighbors|LocalOutlierFactor"
)
# Where an estimator keeps those that it passes its input to: a search's best, or an ensemble's members.
_MEMBERS = (
    "best_estimator_",
    "calibrated_classifiers_",
    "estimators_",
    "estimator_",
    "base_estimator_",
    "regressor_",
)


class Kind(Enum):
    """What an estimator computes."""

    CLASSIFIER = auto()
    REGRESSOR = auto()
    CLUSTERER = auto()
    OUTLIER_DETECTOR = auto()
    DENSITY = auto()
    TRANSFORMER = auto()
    # XGBoost's or LightGBM's own model, without scikit-learn's interface.
    BOOSTER = auto()
    FIT_ONLY = auto()
    UNKNOWN = auto()


def may_be_estimator(origin: Global) -> bool:
    is_container = origin.name in ("Bunch", "NumpyArrayWrapper")
    return not (is_container or origin.package in _DATA_PACKAGES)


def is_transformer(origin: Global) -> bool:
    """Return whether a class is one of scikit-learn's that only transform."""
    is_listed = _TRANSFORMING_MODULES.match(origin.module) or origin.name in _TRANSFORMERS
    return bool(is_listed) and origin.name not in ("RFE", "RFECV")


def steps_of(estimator: Any) -> list[Instance]:
    """Return what acts on a row, in order: a pipeline's steps, with each search as its best estimator."""
    if not isinstance(estimator, Instance):
        return []
    name = estimator.origin.name
    if best := estimator.get("estimator" if name == "FrozenEstimator" else "best_estimator_"):
        return steps_of(best)
    if name.endswith("Pipeline") and (steps := named_parts(estimator.get("steps"))):
        return [inner for step, *_ in steps for inner in steps_of(step) if not _is_sampler(inner)]
    return [estimator]


def final_step(estimator: Instance) -> Instance:
    return (steps_of(estimator) or [estimator])[-1]


def named_parts(listed: Any) -> list[tuple[Any, ...]]:
    """Return each `(name, estimator, ...)` of a pipeline or the like, with the name moved to the end."""
    return [(*part[1:], part[0]) for part in as_list(listed) if type(part) is tuple and len(part) > 1]


def members_of(estimator: Instance) -> list[Instance]:
    """Return the first few estimators that an ensemble, a union or a wrapper passes its input to."""
    is_calibrated = estimator.origin.name == "_CalibratedClassifier"
    held = estimator.get("estimator", "base_estimator") if is_calibrated else estimator.get(*_MEMBERS)
    united = [part[0] for part in named_parts(estimator.get("transformer_list"))]
    return list(filter(_has_state, united or as_list(held) or [held]))[:_MAX_MEMBERS]


def is_bounded(estimator: Instance) -> bool:
    """Return whether the estimators inside this one can be walked. A pickle may hold each many times over."""
    pending = [(estimator, 0)]
    for _ in range(MAX_ESTIMATORS):
        if not pending:
            return True
        outer, depth = pending.pop()
        if depth > MAX_DEPTH:
            return False
        inside = [part[0] for name in ("steps", "transformers_") for part in named_parts(outer.get(name))]
        inside += [outer.get(name) for name in ("estimator", "final_estimator_", "_preprocessor")]
        pending += ((inner, depth + 1) for inner in (*filter(_has_state, inside), *members_of(outer)))
    return False


def _has_state(value: Any) -> bool:
    return isinstance(value, Instance) and bool(value.attributes)


def kind_of(step: Instance) -> Kind:
    """Tell the kind of one step, which is no pipeline or search."""
    origin, name = step.origin, step.origin.name
    if is_transformer(origin) and not _FIT_ONLY.fullmatch(name):
        return Kind.TRANSFORMER
    if name == "Booster" and origin.package in ("xgboost", "lightgbm"):
        return Kind.BOOSTER
    if name in _OUTLIER_DETECTORS or (name == "LocalOutlierFactor" and step.get("novelty")):
        return Kind.OUTLIER_DETECTOR
    if name in ("RFE", "RFECV") and (members := members_of(step)):
        return kind_of(final_step(members[0]))
    if re.search("Regressor|Ranker|SVR", name):
        return Kind.REGRESSOR
    if step.get("classes_") is not None or re.search("Classifier|Logistic|SVC|NB$|Perceptron", name):
        return Kind.CLASSIFIER
    if "Regression" in name or _REGRESSING_MODULES.match(origin.module):
        return Kind.REGRESSOR
    if origin.package != "sklearn":
        return Kind.UNKNOWN
    if _CLUSTERERS.fullmatch(name):
        return Kind.CLUSTERER
    if name == "KernelDensity":
        return Kind.DENSITY
    return Kind.FIT_ONLY if _FIT_ONLY.fullmatch(name) else Kind.UNKNOWN


def is_unfitted(step: Instance) -> bool:
    """Return whether a step is known to need fitting, and has nothing that fitting sets."""
    if step.origin.package not in ESTIMATOR_PACKAGES or not step.attributes:
        return False
    if kind_of(step) is Kind.BOOSTER or step.origin.package == "catboost":
        return False
    if re.fullmatch(r"Normalizer|Binarizer|FunctionTransformer|\w*Hash\w+|FeatureUnion", step.origin.name):
        return False
    is_set = (
        name == "_Booster" or (name.endswith("_") and not name.startswith("__"))
        for name, value in step.attributes.items()
        if isinstance(name, str) and value is not None
    )
    # A vectorizer that is given its vocabulary needs no fitting.
    return not (any(is_set) or step.get("vocabulary"))


def _is_sampler(step: Instance) -> bool:
    """Return whether a step is one of imbalanced-learn's that act only while fitting."""
    return bool(re.match(r"imblearn\.(over_sampling|under_sampling|combine|base)\b", step.origin.module))
