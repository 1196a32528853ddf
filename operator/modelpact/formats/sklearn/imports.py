"""Work out what a pickle needs to load: packages to install, and the user's own modules."""

import re
import sys
from contextlib import suppress
from pathlib import Path

from packaging.version import Version

from modelpact.api.deployment import Model
from modelpact.contract.catalogue import ViolationError
from modelpact.formats.base import corrupt_error
from modelpact.formats.folders import files_under, list_names
from modelpact.formats.pickles.objects import Instance
from modelpact.formats.pickles.reading import Pickle
from modelpact.formats.requirements import FILE, read_lines
from modelpact.formats.sklearn import boosters
from modelpact.formats.sklearn.estimators import final_step, is_bounded

# The distribution of each module that is installed without being asked for. A name that a pickle gives is
# never looked up in an index, where anybody may have published under it.
DISTRIBUTIONS = {
    name: name.replace("_", "-")
    for name in (
        *("catboost", "category_encoders", "cloudpickle", "dill", "feature_engine", "joblib", "lightgbm"),
        *("mlxtend", "numpy", "pandas", "polars", "pyarrow", "scipy", "sklearn_pandas", "xgboost"),
    )
} | {
    "sklearn": "scikit-learn",
    # scikit-learn's compiled losses have no package in their module's name.
    "_loss": "scikit-learn",
    "imblearn": "imbalanced-learn",
}
_RELEASE = re.compile(r"\d{1,4}(\.\d{1,4}){1,3}(\.post\d)?")
_FIRST_SMALL_XGBOOST = Version("2.1.1")
_PYTHON_2_MODULES = {"__builtin__", "copy_reg"}
_MAIN = ("__main__", "__mp_main__")


def distributions(path: Path, pickle: Pickle, model: Model) -> dict[str, str | None]:
    """Return the distributions that the runner and the pickle import, each with the release that saved it."""
    packages = {"joblib", *(named.package for named in pickle.globals)} - {"numpy", "xgboost"}
    versions: dict[str, str | None] = {DISTRIBUTIONS[name]: None for name in packages & DISTRIBUTIONS.keys()}
    is_release = _RELEASE.fullmatch(pickle.sklearn_version or "")
    versions["scikit-learn"] = pickle.sklearn_version if is_release else None
    if any(named.package == "xgboost" for named in pickle.globals):
        is_walkable = isinstance(pickle.root, Instance) and is_bounded(pickle.root)
        version = boosters.xgboost_version(final_step(pickle.root)) if is_walkable else None
        versions["xgboost-cpu" if _suits_small_xgboost(path, model, version) else "xgboost"] = version
    return dict(sorted(versions.items()))


def _suits_small_xgboost(path: Path, model: Model, version: str | None) -> bool:
    """Return whether xgboost-cpu will do, which is far smaller. The two must not both be installed."""
    lines = [*(model.requirements or ())]
    with suppress(OSError, ViolationError):
        lines += read_lines(path.parent / FILE)
    is_asked_for = any(re.match(r"\s*xgboost(?![-_]cpu)", line, re.IGNORECASE) for line in lines)
    return not (is_asked_for or (version and Version(version) < _FIRST_SMALL_XGBOOST))


def other_modules(path: Path, pickle: Pickle) -> list[str]:
    """Return the modules that are neither Python's nor installed by default. Raises ViolationError."""
    if defined := [named.name for named in pickle.globals if named.module in _MAIN]:
        raise corrupt_error(
            path,
            f"refers to {list_names(defined)} of __main__, the script or notebook that saved it, and does "
            "not hold that code",
            "move the code to a module, import it from there before you fit and save, and put the module "
            "beside the model; or save it with cloudpickle.dump, on the Python version that Triton has",
        )
    known = {*sys.stdlib_module_names, *_PYTHON_2_MODULES, *DISTRIBUTIONS, ""}
    return sorted({named.package for named in pickle.globals} - known)


def is_beside(path: Path, module: str) -> bool:
    return module.isidentifier() and (
        (path.parent / f"{module}.py").is_file() or (path.parent / module).is_dir()
    )


def own_code(path: Path) -> dict[str, Path]:
    """Return the files beside the model, by relative path. Its modules may import or open any of them."""
    return {name: file for name, file in files_under(path.parent).items() if file != path}
