"""Read an MLmodel file, which is untrusted, and check that the files which it names are in its folder."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import yaml

from modelpact.formats.base import MalformedFileError, layout_error
from modelpact.formats.contents import reject_placeholder
from modelpact.formats.folders import list_names

NAME = "MLmodel"
PYFUNC = "python_function"
MAX_BYTES = 2**20
MAX_VALUES = 20_000
# The settings of a flavor whose value is a path that MLflow opens when it loads the model.
_PATHS = ("data", "code", "model_path", "python_model", "pickled_model", "model_data")


class _BoundedLoader(yaml.SafeLoader):
    """Stops after MAX_VALUES values, and refuses `<<`, with which a short file can grow without bound."""

    values = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.values += 1
        if self.values > MAX_VALUES:
            raise MalformedFileError(f"holds more than {MAX_VALUES:,} values")
        return super().compose_node(parent, index)

    def flatten_mapping(self, node: Any) -> None:
        """Merge nothing, so that `<<` is a key that cannot be constructed."""


@dataclass(frozen=True)
class Section:
    """A mapping from a YAML file. A value of another type than the one asked for counts as absent."""

    values: Mapping[Any, Any]

    def section(self, key: str) -> "Section":
        value = self.values.get(key)
        return Section(value if isinstance(value, dict) else {})

    def text(self, key: str) -> str:
        value = self.values.get(key)
        return value if isinstance(value, str) else ""

    @property
    def names(self) -> list[str]:
        return [key for key in self.values if isinstance(key, str)]


@dataclass(frozen=True)
class MLModel(Section):
    """The contents of an MLmodel file."""

    @property
    def pyfunc(self) -> Section:
        """The flavor through which MLflow loads any model."""
        return self.section("flavors").section(PYFUNC)

    @property
    def library(self) -> str:
        """The name of the flavor that loads the model, such as sklearn. Empty for the user's own code."""
        name = self.pyfunc.text("loader_module").removeprefix("mlflow.")
        return name if name in self.section("flavors").values else ""

    @property
    def flavor(self) -> Section:
        """The settings of that flavor."""
        return self.section("flavors").section(self.library)


def read_yaml(path: Path) -> Section:
    """Read a YAML mapping. Raises MalformedFileError."""
    if path.stat().st_size > MAX_BYTES:
        raise MalformedFileError(f"is over the limit of {MAX_BYTES:,} bytes")
    try:
        document = yaml.load(path.read_bytes(), _BoundedLoader)
    except RecursionError:
        raise MalformedFileError("is nested too deeply") from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:
        raise MalformedFileError(f"is not plain YAML: {' '.join(str(error).split())[:200]}") from None
    if not isinstance(document, dict):
        raise MalformedFileError("is not a YAML mapping")
    return Section(document)


def read_mlmodel(path: Path) -> MLModel:
    """Read an MLmodel that MLflow can load for inference. Raises MalformedFileError or ViolationError."""
    model = MLModel(read_yaml(path).values)
    flavors = model.section("flavors").names
    if model.section("metadata").values.get("mlflow.model.isExternal") is True:
        raise layout_error(
            f"{NAME} stands for an external model, whose files MLflow does not hold",
            "point spec.model.uri at a model that was saved with save_model or log_model",
        )
    if not flavors:
        raise MalformedFileError("lists no flavors")
    if not model.pyfunc.text("loader_module"):
        raise layout_error(
            f"{NAME} has no {PYFUNC} flavor with a loader_module, so MLflow has no way to predict with it; "
            f"its flavors are {list_names(flavors)}",
            "save a model that has a predict method, or wrap it in an mlflow.pyfunc.PythonModel",
        )
    return model


def require_files(model: MLModel, files: Mapping[str, Path]) -> None:
    """Check that each path in MLmodel is one of the folder's files, or a folder of them."""
    present = {str(path) for name in files for path in (name, *PurePosixPath(name).parents)}
    for path in _named_paths(model):
        if PureWindowsPath(path).anchor or ".." in PureWindowsPath(path).parts:
            raise layout_error(
                f"{NAME} names {path}, which is outside the model's folder",
                "save the model again, with that file among its artifacts",
            )
        if as_posix(path) not in present:
            raise layout_error(
                f"{NAME} names {path}, which is not beside it",
                f"point spec.model.uri at the whole folder that MLflow saved, not at {NAME} or at metadata/",
            )
        # An artifact may rightly be empty, or an HTML page.
        if path in files and not path.startswith("artifacts"):
            reject_placeholder(files[path])


def as_posix(path: str) -> str:
    """Return a relative path with forward slashes. MLflow writes it as the saving machine does."""
    return PureWindowsPath(path).as_posix()


def with_posix_paths(model: MLModel) -> bytes | None:
    """Return the text of an MLmodel from Windows as Linux needs it, or None if it has no such path."""
    artifacts, pyfunc = model.pyfunc.section("artifacts"), dict(model.pyfunc.values)
    if not any("\\" in path for path in (*_named_paths(model), model.pyfunc.text("model_code_path"))):
        return None
    pyfunc |= {
        key: as_posix(path) for key in (*_PATHS, "model_code_path") if (path := model.pyfunc.text(key))
    }
    pyfunc["artifacts"] = {
        name: {"path": as_posix(artifacts.section(name).text("path"))} for name in artifacts.names
    }
    flavors = {**model.section("flavors").values, PYFUNC: pyfunc}
    return yaml.safe_dump({**model.values, "flavors": flavors}, encoding="utf-8")


def _named_paths(model: MLModel) -> Iterator[str]:
    artifacts = model.pyfunc.section("artifacts")
    paths = [flavor.text(key) for flavor in (model.pyfunc, model.flavor) for key in _PATHS]
    paths += (artifacts.section(name).text("path") for name in artifacts.names)
    # A model from code is recorded where it was written, and looked for by its last name.
    paths.append(PureWindowsPath(model.pyfunc.text("model_code_path")).name)
    return filter(None, paths)
