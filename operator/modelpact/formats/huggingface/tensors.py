"""The tensors that each task is served with, from a model's settings. No I/O."""

import re
from collections.abc import Sequence

from modelpact.api.contract import BATCH, FREE, DType, Role, Values
from modelpact.api.deployment import Task
from modelpact.api.schema import Json
from modelpact.contract.signature import TensorMetadata
from modelpact.formats.huggingface.repository import CONFIG, LIBRARY_CONFIG, Module, Repository

# The runner refuses a longer text. A model reads only the first few hundred words of one.
MAX_CHARACTERS = 100_000
MAX_LABELS = 32_768

_TEXT, _IMAGE = Values(min_length=0, max_length=MAX_CHARACTERS), Values(role=Role.IMAGE)
_INPUTS = {
    Task.EMBEDDING: {"text": _TEXT},
    Task.TEXT_CLASSIFICATION: {"text": _TEXT},
    Task.RERANKING: {"query": _TEXT, "document": _TEXT},
    Task.IMAGE_CLASSIFICATION: {"image": _IMAGE},
}
_RANGES = {"softmax": Values(role=Role.PROBABILITIES), "sigmoid": Values(min=0, max=1)}


def inputs_of(task: Task) -> tuple[TensorMetadata, ...]:
    inputs = _INPUTS[task].items()
    return tuple(TensorMetadata(name, DType.BYTES, (BATCH, 1), values=values) for name, values in inputs)


def output_of(task: Task, repository: Repository, config: Json, modules: Sequence[Module]) -> TensorMetadata:
    """Describe the one output. `config` is the transformer's, and `modules` are those that are loaded."""
    if task is Task.RERANKING:
        width = _final_width(repository, modules, count_classes(config))
        return TensorMetadata("score", DType.FP32, (BATCH, width))
    if task is Task.EMBEDDING:
        return _embedding(repository, config, modules)
    shape, values = (BATCH, count_classes(config)), _RANGES.get(activation_of(config))
    return TensorMetadata("scores", DType.FP32, shape, values=values, labels=labels_of(config))


def activation_of(config: Json) -> str:
    """Choose what turns a classifier's logits into scores, as transformers' pipelines do."""
    if (problem := config.get("problem_type")) == "regression":
        return "none"
    return "sigmoid" if problem == "multi_label_classification" or count_classes(config) == 1 else "softmax"


def count_classes(config: Json) -> int:
    # Transformers saves none of these for two classes that have no names.
    return len(_class_names(config)) or _size(config, "num_labels", "num_classes") or 2


def labels_of(config: Json) -> tuple[str, ...]:
    """Return the classes' names, unless they are the library's placeholders, or unfit for a contract."""
    names = _class_names(config)
    labels = tuple(" ".join(str(name).encode(errors="replace").decode().split()) for name in names)
    fit = len(labels) <= MAX_LABELS and all(re.fullmatch(r"[^\x00-\x1f]{1,256}", label) for label in labels)
    return labels if fit and not all(re.fullmatch(r"LABEL_\d+", label) for label in labels) else ()


def _class_names(config: Json) -> list[object]:
    if isinstance(by_number := config.get("id2label"), dict):
        return [by_number.get(str(number), f"LABEL_{number}") for number in range(len(by_number))]
    return names if isinstance(names := config.get("label_names"), list) else []


def _embedding(repository: Repository, config: Json, modules: Sequence[Module]) -> TensorMetadata:
    hidden = _size(config, "hidden_size", "hidden_dim" if modules else "dim", "d_model", "n_embd")
    width = _final_width(repository, modules, hidden or FREE)
    kept = _size(repository.settings("", LIBRARY_CONFIG), "truncate_dim") if modules else None
    is_cut = kept is not None and (width == FREE or kept < width)
    is_unit = bool(modules) and modules[-1].name == "Normalize" and not is_cut and width != 1
    shape = BATCH, min(width, kept or width)
    values = Values(role=Role.UNIT_VECTOR) if is_unit else None
    return TensorMetadata("embedding", DType.FP32, shape, values=values)


def _final_width(repository: Repository, modules: Sequence[Module], width: int) -> int:
    """Follow the width of a row through the modules. FREE where one of them does not state it."""
    for module in modules:
        settings = repository.settings(module.folder, CONFIG)
        if module.name == "Pooling":
            each = _size(settings, "embedding_dimension", "word_embedding_dimension")
            width = each * _count_poolings(settings) if each else FREE
        elif module.name == "Dense":
            width = _size(settings, "out_features") or FREE
        elif module.name == "LogitScore":
            width = 1
        elif module.name is None:
            width = FREE
    return width


def _count_poolings(settings: Json) -> int:
    """Count the ways of pooling, whose results are joined."""
    if modes := settings.get("pooling_mode"):
        return len(modes) if isinstance(modes, list) else 1
    return sum(bool(settings[key]) for key in settings if key.startswith("pooling_mode_")) or 1


def _size(settings: Json, *keys: str) -> int | None:
    sizes = (settings.get(key) for key in keys)
    return next((size for size in sizes if type(size) is int and 0 < size < 2**24), None)
