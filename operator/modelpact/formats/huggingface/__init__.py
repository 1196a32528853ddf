"""Hugging Face: a folder as transformers, sentence-transformers or timm saves one."""

from pathlib import Path

from modelpact.api.deployment import Format, Model, Spec
from modelpact.formats import torchscript
from modelpact.formats.base import Artifact, FormatSpec, ModelConfig, layout_error
from modelpact.formats.contents import read_head, reject_placeholder
from modelpact.formats.huggingface import files, safetensors, tasks, tensors
from modelpact.formats.huggingface.description import Description, describe
from modelpact.formats.huggingface.repository import CONFIG, ENTRY_FILES, read_repository
from modelpact.formats.runners import runner_files

# Where the runner finds the model, in the version folder.
_STAGED_IN = "repository"


def _matches_name(path: Path) -> bool:
    if path.name not in ENTRY_FILES or path != _entry_file(path.parent):
        return False
    return _has_weights(path) or bool(ENTRY_FILES[path.name].search(read_head(path)))


def _entry_file(folder: Path) -> Path | None:
    return next((folder / name for name in ENTRY_FILES if (folder / name).is_file()), None)


def _has_weights(entry: Path) -> bool:
    paths = [*entry.parent.glob("*model.*"), *entry.parent.glob("0_*/*model.*")]
    return files.has_weights(path.relative_to(entry.parent).as_posix() for path in paths)


def read_description(path: Path, asked: Model) -> Description:
    """Describe the model in a file's folder, and check its files. Raises ViolationError."""
    if not _entry_file(path.parent):
        raise layout_error(
            f"there is no {CONFIG} beside {path.name}, and a Hugging Face model is a folder that has one",
            "point spec.model.uri at the whole folder that the library saved",
        )
    model = describe(read_repository(path.parent), asked)
    _check_files(path.parent, model)
    return model


def _read(path: Path, spec: Spec, config: ModelConfig) -> Artifact:
    folder, model = path.parent, read_description(path, spec.model)
    architecture = tasks.architecture_of(model.config) or "model"
    return Artifact(
        f"a Hugging Face {architecture}, served for {model.task}",
        runner_files(
            "timm" if tasks.is_timm(model.config) else "huggingface", "hub_model", "images", "passes"
        )
        | {f"{_STAGED_IN}/{name}": folder / name for name in model.files},
        model.signature,
        parameters={
            "huggingface_task": model.task,
            "huggingface_activation": tensors.activation_of(model.config),
            "huggingface_trust_remote_code": str(bool(spec.model.trust_remote_code)).lower(),
            "huggingface_max_characters": str(tensors.MAX_CHARACTERS),
        },
        requirements=model.requirements,
    )


def _check_files(folder: Path, model: Description) -> None:
    """Refuse placeholders, weights that are cut short, and weights that cannot hold the head."""
    shapes = []
    for path in (folder / name for name in model.files):
        if path.suffix == ".safetensors":
            shapes += safetensors.read_shapes(path)
        elif path.suffix == ".bin" or read_head(path).startswith(b"version "):
            reject_placeholder(path)
    if model.classes and shapes and not any(shape[:1] == [model.classes] for shape in shapes):
        evidence = (
            f"no tensor of the checkpoint has a row for each of the {model.classes} classes in {CONFIG}"
        )
        raise tasks.missing_head_error(model.task, evidence)


SPEC = FormatSpec(
    format=Format.HUGGINGFACE,
    name_test=_matches_name,
    is_export=_has_weights,
    may_load=lambda path: True,
    is_fallback=True,
    owns_folder=True,
    read=_read,
    explains=lambda head: True,
    backend="python",
    reads_requirements=True,
    runs_locally=True,
    local_framework=torchscript.SPEC.local_framework,
    gpu_framework=torchscript.SPEC.gpu_framework,
)
