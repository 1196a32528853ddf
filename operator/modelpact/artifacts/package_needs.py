"""Work out which Python packages a model needs, from its resource, its runner and its files."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from tritonclient.grpc.model_config_pb2 import ModelConfig

from modelpact.api.deployment import Format, Model
from modelpact.artifacts.layout import Layout
from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.findings import PACKAGES, Finding
from modelpact.formats.base import Artifact
from modelpact.formats.folders import list_names
from modelpact.formats.requirements import (
    FIELD,
    FILE,
    BadLineError,
    Line,
    RequirementsReader,
    included_path,
    parse_line,
    requirements_error,
)
from modelpact.formats.table import FORMATS
from modelpact.render.pbtxt import backend_of

OPT_IN = f"set {FIELD} to [-r {FILE}]"
_OWN_ENVIRONMENT = "EXECUTION_ENV_PATH"


@dataclass(frozen=True)
class PackageNeeds:
    """What is asked of the installer, from the firmest to the most yielding."""

    # From spec.model.requirements, and the files that it includes.
    stated: tuple[Line, ...] = ()
    # What the format's runner imports.
    runner: tuple[Line, ...] = ()
    # From the files that count when the field is left out. A tool has often written them, on another Python.
    saved: tuple[Line, ...] = ()
    # The versions that the model was saved with.
    preferred: tuple[Line, ...] = ()
    # The Python that it was saved with.
    python: str | None = None
    # The version folders of the Python models that are to import them, as paths in Triton's repository.
    folders: tuple[str, ...] = ()
    # The path of a requirements.txt that lies beside the model and is not read.
    unused_file: str | None = None

    @property
    def names(self) -> list[str]:
        """The packages that are asked for by name. With none, there is nothing to install."""
        lines = (*self.stated, *self.runner, *self.saved, *self.preferred)
        return list(dict.fromkeys(line.name for line in lines if not line.is_constraint))


def find_package_needs(
    model: Model,
    root: Path,
    layout: Layout,
    artifact: Artifact | None,
    configs: Mapping[str, ModelConfig],
    files: Collection[str],
) -> tuple[PackageNeeds, Finding | None]:
    """Return the needs, and the Packages check as it stands before an install, if it has anything to say.

    `configs` and `files` are those of Triton's repository.
    """
    try:
        needs = _read_needs(model, root, layout, artifact, configs, files)
    except ViolationError as error:
        return PackageNeeds(), Finding.failed(PACKAGES, error.violation)
    if needs.names:
        return needs, Finding.skipped(PACKAGES, f"not looked for before a load: {list_names(needs.names)}")
    if needs.unused_file:
        return needs, Finding.skipped(PACKAGES, f"{needs.unused_file} is not used; to install it, {OPT_IN}")
    return needs, None


def unread_file(root: Path, layout: Layout, served: Collection[str] = ()) -> str | None:
    """Return the path of a requirements.txt beside the model that counts only once the resource asks."""
    if FORMATS[layout.format].reads_requirements:
        return None
    paths = (folder / FILE for folder in _folders_beside(root, layout, served))
    return next((path.relative_to(root).as_posix() for path in paths if path.is_file()), None)


def _read_needs(
    model: Model,
    root: Path,
    layout: Layout,
    artifact: Artifact | None,
    configs: Mapping[str, ModelConfig],
    files: Collection[str],
) -> PackageNeeds:
    in_python = _python_models(configs, files)
    folders = tuple(
        folder for folder, config in in_python.items() if _OWN_ENVIRONMENT not in config.parameters
    )
    if not folders:
        if model.requirements:
            why = (
                f"the model has a Python of its own in {_OWN_ENVIRONMENT}"
                if in_python
                else "Triton runs these files without Python"
            )
            message = f"{why}, so no package in {FIELD} would be used"
            raise codes.INVALID_SPEC.error(message, field=FIELD, fix=f"remove {FIELD}")
        return PackageNeeds()
    beside = _folders_beside(root, layout, configs)
    found = next((folder / FILE for folder in beside if (folder / FILE).is_file()), None)
    counts = _file_counts_unasked(model, layout.format)
    stated, saved = RequirementsReader(root), RequirementsReader(root)
    if model.requirements is not None:
        _add_stated(stated, model.requirements, beside)
    elif artifact and artifact.saved_requirements is not None:
        saved.add_lines(artifact.saved_requirements, "the model's saved requirements", layout.path.parent)
    elif found and counts:
        saved.add_file(found)
    # An empty list says that the file is known of, and not wanted.
    is_settled = counts or stated.files or model.requirements == []
    return PackageNeeds(
        stated=tuple(stated.lines),
        runner=_lines(artifact.requirements if artifact else ()),
        saved=tuple(saved.lines),
        preferred=_lines(artifact.preferred_versions if artifact else ()),
        python=artifact.saved_python if artifact else None,
        folders=folders,
        unused_file=found.relative_to(root).as_posix() if found and not is_settled else None,
    )


def _file_counts_unasked(model: Model, format: Format) -> bool:
    """Whether a requirements.txt is installed where the field is left out.

    A package can run code once it is installed, so a repository on the hub may choose one only if trusted.
    """
    if format is Format.HUGGINGFACE and model.uri.startswith("hf://"):
        return bool(model.trust_remote_code)
    return FORMATS[format].reads_requirements


def _add_stated(reader: RequirementsReader, requirements: list[str], beside: list[Path]) -> None:
    """Add the spec's entries. One that includes a file takes that of each folder that has it."""
    for index, text in enumerate(requirements):
        try:
            if relative := included_path(text):
                for path in reader.find(relative, beside):
                    reader.add_file(path)
            elif line := parse_line(text):
                reader.lines.append(line)
        except BadLineError as error:
            raise requirements_error(f"{FIELD}[{index}] {error}", error.fix) from None


def _python_models(configs: Mapping[str, ModelConfig], files: Collection[str]) -> dict[str, ModelConfig]:
    """Return the config of each version folder that the Python backend will load, by the folder's path."""
    found = {}
    for name, version, file in (parts for path in files if len(parts := path.split("/")) == 3):
        if (config := configs.get(name)) is None or backend_of(config) not in ("python", ""):
            continue
        if (
            version.isdigit()
            and file.endswith(".py")
            and file == (config.default_model_filename or "model.py")
        ):
            found[f"{name}/{version}"] = config
    return found


def _folders_beside(root: Path, layout: Layout, served: Collection[str]) -> list[Path]:
    """List the folders whose files count as beside the model, the nearest first. A lone file has none."""
    if layout.format is not Format.TRITON:
        nearest = [layout.path if layout.path.is_dir() else layout.path.parent]
    else:
        members = [path for name, path in layout.models.items() if name in served and path != layout.path]
        versions = [path for member in members for path in sorted(member.glob("[0-9]*"))[-1:]]
        nearest = [layout.chosen, layout.path, *members, *versions]
    folders = [*nearest, *nearest[0].parents]
    return list(dict.fromkeys(path for path in folders if path.is_relative_to(root) and root.is_dir()))


def _lines(texts: Collection[str]) -> tuple[Line, ...]:
    return tuple(Line(Requirement(text)) for text in texts)
