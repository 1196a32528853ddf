"""Work out which packages an MLflow model needs, and which versions it was saved with."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from packaging.version import InvalidVersion, Version

from modelpact.formats.base import MalformedFileError, corrupt_error
from modelpact.formats.mlflow.mlmodel import MLModel, read_yaml
from modelpact.formats.requirements import FILE, read_lines

# This is all of MLflow that loads a model. Before 2.17 it needs parts of Python that have been removed.
LOADER, OLDEST_LOADER = "mlflow-skinny", Version("2.17")
# Only the whole of MLflow declares which pandas it works with.
_FIRST_FOR_PANDAS_3 = Version("3.14")
# By flavor, its package and the setting in which MLmodel gives that package's version.
_LIBRARIES = {
    "sklearn": ("scikit-learn", "sklearn_version"),
    "xgboost": ("xgboost", "xgb_version"),
    "lightgbm": ("lightgbm", "lgb_version"),
    "catboost": ("catboost", "catboost_version"),
    "statsmodels": ("statsmodels", "statsmodels_version"),
    "pytorch": ("torch", "pytorch_version"),
}
# By module, the packages that come with the whole of MLflow. A model may use them without listing them.
_WITH_MLFLOW = {
    "sklearn": "scikit-learn",
    "skops": "skops",
    "scipy": "scipy",
    "joblib": "joblib",
    "pyarrow": "pyarrow",
    "matplotlib": "matplotlib",
    "jinja2": "jinja2",
}
_MODULE = re.compile(rf"(?<![A-Za-z_])({'|'.join(_WITH_MLFLOW)})(?![A-Za-z_])".encode())
_CODE_OR_PICKLE = (".py", ".pkl", ".pickle", ".joblib")
MAX_SEARCHED_FILES, MAX_SEARCHED_BYTES = 64, 2**20
# A requirement of MLflow itself, with the lines that continue it.
_MLFLOW_LINE = re.compile(r"^[ \t]*mlflow([-_](skinny|tracing))?(?![-\w.])(.*\\\n)*.*", re.I | re.M)


def runner_requirements(model: MLModel, files: Mapping[str, Path]) -> tuple[str, ...]:
    """List what the runner needs to load this model, whatever the model or the user lists."""
    release = _version(model.text("mlflow_version")) or Version("0")
    needed = [
        # MLflow promises to load a model only in the same major release.
        f"{LOADER}>={OLDEST_LOADER}" + (",<3" if release < OLDEST_LOADER else ""),
        "pandas<3" if release < _FIRST_FOR_PANDAS_3 else "pandas",
    ]
    if model.library in _LIBRARIES:
        needed.append(_LIBRARIES[model.library][0])
    if "sklearn." in model.flavor.text("model_class"):
        needed.append(_WITH_MLFLOW["sklearn"])
    if any(name.endswith(".skops") for name in files):
        needed.append("skops")
    return tuple(dict.fromkeys([*needed, *_named_in(files)]))


def saved_with(model: MLModel) -> dict[str, str]:
    """Return the version of the flavor's library that saved the model, by its package. It may be empty."""
    package, setting = _LIBRARIES.get(model.library, ("", ""))
    version = _version(model.flavor.text(setting))
    return {package: version.public} if package and version else {}


def saved_python(model: MLModel) -> str | None:
    """Return the Python that saved the model, such as 3.11."""
    version = _version(model.pyfunc.text("python_version"))
    return f"{version.major}.{version.minor}" if version else None


def preferred_versions(model: MLModel) -> tuple[str, ...]:
    """Pin the flavor's library and MLflow at the versions that saved the model."""
    versions = saved_with(model)
    if (version := _version(model.text("mlflow_version"))) and version >= OLDEST_LOADER:
        versions[LOADER] = version.base_version
    return tuple(f"{package}=={version}" for package, version in versions.items())


def saved_requirements(model: MLModel, files: Mapping[str, Path]) -> tuple[str, ...]:
    """Return the lines of requirements.txt, or else conda.yaml's pip list, less those for MLflow itself."""
    lines = read_lines(files[FILE]) if FILE in files else _pip_list(model, files)
    # Blank lines take their place, so that a message gives the right line's number.
    text = _MLFLOW_LINE.sub(lambda line: "\n" * line[0].count("\n"), "\n".join(lines))
    return tuple(text.split("\n"))


def _pip_list(model: MLModel, files: Mapping[str, Path]) -> list[str]:
    path = files.get(model.pyfunc.text("env") or model.pyfunc.section("env").text("conda"))
    try:
        dependencies = read_yaml(path).values.get("dependencies") if path else None
    except MalformedFileError as error:
        assert path
        raise corrupt_error(path, str(error), f"correct it, or put a {FILE} beside it") from None
    for entry in dependencies if isinstance(dependencies, list) else ():
        if isinstance(entry, dict) and isinstance(entry.get("pip"), list):
            return [line[:1024] for line in entry["pip"] if isinstance(line, str)]
    return []


def _named_in(files: Mapping[str, Path]) -> Iterator[str]:
    """Yield the packages of the whole MLflow whose modules the model's code or pickles name."""
    paths = [path for name, path in files.items() if name.endswith(_CODE_OR_PICKLE)]
    for path in paths[:MAX_SEARCHED_FILES]:
        with path.open("rb") as file:
            modules = dict.fromkeys(_MODULE.findall(file.read(MAX_SEARCHED_BYTES)))
        yield from (_WITH_MLFLOW[module.decode()] for module in modules)


def _version(text: str) -> Version | None:
    try:
        return Version(text[:64])
    except InvalidVersion:
        return None
