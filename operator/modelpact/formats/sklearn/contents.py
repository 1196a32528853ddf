"""Find the estimator in a pickle, or say what the pickle holds instead."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from modelpact.api.status import Severity, Violation
from modelpact.contract import catalogue as codes
from modelpact.formats.base import corrupt_error
from modelpact.formats.folders import list_names
from modelpact.formats.pickles.objects import Entries, Instance, Items
from modelpact.formats.pickles.reading import Pickle
from modelpact.formats.sklearn.estimators import (
    ESTIMATOR_PACKAGES,
    MAX_DEPTH,
    MAX_ESTIMATORS,
    Kind,
    final_step,
    is_bounded,
    is_unfitted,
    kind_of,
    may_be_estimator,
    steps_of,
)

SAVE = "save the fitted estimator with joblib.dump(estimator, 'model.joblib')"
JOIN = "join the fitted steps with sklearn.pipeline.make_pipeline(transformer, model), and save only that"
# What torch.save wrote first, before it wrote zip archives.
_TORCH_MAGIC = 0x1950A86A20F9469CFC6C
# These save a whole network, which has none of an estimator's methods.
_NETWORKS = {"torch": "PyTorch", "keras": "Keras", "tensorflow": "TensorFlow", "jax": "JAX"}


@dataclass(frozen=True)
class Held:
    """The estimator, and its key or index if the pickle is a dict or a list."""

    estimator: Instance
    key: str | int | None = None
    warning: Violation | None = None


def find_estimator(path: Path, pickle: Pickle) -> Held:
    """Return the estimator that a pickle is, or holds. Raises ViolationError if it cannot be served."""
    root = pickle.root
    packages = {named.package for named in pickle.globals}
    networks = [name for package, name in _NETWORKS.items() if package in packages]
    if root == _TORCH_MAGIC or (
        networks and packages.isdisjoint((*ESTIMATOR_PACKAGES, "skorch", "scikeras"))
    ):
        fix = "export the model to ONNX or TorchScript, or add a model.py that loads it"
        raise corrupt_error(path, f"is a pickle of {(networks or ['PyTorch'])[0]}'s, not an estimator", fix)
    held = Held(root) if _is_object(root) else _find_inside(path, root)
    if not is_bounded(held.estimator):
        problem = f"holds more than {MAX_ESTIMATORS:,} estimators, or more than {MAX_DEPTH} inside each other"
        raise corrupt_error(path, problem, "add a model.py that loads it")
    for step in steps_of(held.estimator):
        if is_unfitted(step):
            fix = "call fit before you save it; a search needs refit=True"
            raise corrupt_error(path, f"holds a {step.origin.name} that is not fitted", fix)
    if kind_of(last := final_step(held.estimator)) is Kind.FIT_ONLY:
        is_detector = last.origin.name == "LocalOutlierFactor"
        raise corrupt_error(
            path,
            f"holds a {last.origin.name}, which has no predict or transform for new rows",
            "fit it with novelty=True" if is_detector else "fit an estimator that has one, or add a model.py",
        )
    return held


def _is_object(value: Any) -> bool:
    return isinstance(value, Instance) and may_be_estimator(value.origin)


def _find_inside(path: Path, root: Any) -> Held:
    items = _items(root)
    found = {key: value for key, value in items.items() if _is_object(value)}
    if not found:
        raise corrupt_error(path, f"is a pickle of {_describe(root)}, with no estimator in it", SAVE)
    if len(found) > 1:
        names = list_names([f"{value.origin.name} under {key!r:.40}" for key, value in found.items()])
        fix = f"save only the one to serve; if one prepares another's input, {JOIN}"
        raise corrupt_error(path, f"holds {len(found)} objects, and not how they work together: {names}", fix)
    ((key, estimator),) = found.items()
    others = [f"{other!r:.40}" for other in items if other != key]
    warning = codes.ARTIFACT_LAYOUT.at(
        f"{path.name} is {_describe(root)}, of which only the {estimator.origin.name} under {key!r:.40} is "
        f"served, and not {list_names(others)}",
        fix="if the rest changes the answers, make it a step of a Pipeline; then save the estimator alone",
        severity=Severity.WARNING,
    )
    return Held(estimator, key, warning if others else None)


def _items(root: Any) -> dict[str | int, Any]:
    if isinstance(root, Instance):
        root = root.state if root.origin.name in ("OrderedDict", "defaultdict", "Bunch") else None
    if isinstance(root, Entries):
        return root
    return dict(enumerate(root)) if type(root) in (Items, tuple) else {}


def _describe(root: Any) -> str:
    if isinstance(root, Instance):
        is_array = root.origin.package in ("numpy", "joblib")
        return "a NumPy array" if is_array else f"a {root.origin.package} {root.origin.name}"
    kinds: dict[type, str] = {Entries: "a dict", Items: "a list", tuple: "a tuple"}
    return kinds.get(type(root), "a plain value or a function")
