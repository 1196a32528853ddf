"""Choose the files that a Hugging Face model is loaded from. No I/O.

Only those are staged, so the libraries cannot open a pickle or a script that nobody allowed. From the hub
only those are fetched, and records hold their digest: a change to the choice makes admitted models drift.
"""

import posixpath
import re
from collections.abc import Collection, Iterable

from modelpact.contract.catalogue import ViolationError
from modelpact.formats.base import layout_error
from modelpact.formats.folders import list_names
from modelpact.formats.huggingface.repository import (
    ADAPTER_CONFIG,
    CARD,
    INDEX,
    PICKLE,
    SAFETENSORS,
    TOKENIZER_CONFIG,
    Repository,
    invalid_settings_error,
)
from modelpact.formats.huggingface.trust import untrusted_error

_PLAIN = re.compile(r".*\.(json|txt|model|spm|tiktoken|codes|bpe|jinja)")
_VOCABULARY = re.compile(r"(tokenizer|tekken).*(?<!_config)\.json|.*vocab.*|.*\.(model|spm|tiktoken)")
# These read bytes or characters, and have no vocabulary.
_WITHOUT_VOCABULARY = ("ByT5Tokenizer", "CanineTokenizer", "PerceiverTokenizer")
# Files that the runner has no use for, and that no other format is served from.
_SPARE = re.compile(
    r"(.*/)?("
    r"\.git.*|(LICEN[CS]E|NOTICE).*|events\.out\.tfevents.*|(trainer_state|.*_results|.*\.index)\.json"
    r"|(pytorch_model|adapter_model|training_args|optimizer).*\.bin|(optimizer|scheduler|scaler)\.pt"
    r"|rng_state.*\.pth|.*\.(safetensors|h5|msgpack|ot|gguf|tflite|ckpt.*|mlmodel|mlpackage/.*)"
    r"|.*\.(md|pdf|png|jpe?g|gif|webp|svg|csv|tsv|ipynb|ya?ml|log|sh)"
    r")"
)
_WEIGHTS = re.compile(r"(0_\w+/)?(model\.safetensors|pytorch_model\.bin)(\.index\.json)?")
_EXPORT = re.compile(r".*\.onnx([._]data.*)?|(.*/)?openvino.*\.(xml|bin)")


def is_spare(path: str) -> bool:
    """Whether a file is a copy of the weights, a leftover of training, or for people to read."""
    return bool(_SPARE.fullmatch(path))


def is_export(path: str) -> bool:
    """Whether a file is part of an export to ONNX or OpenVINO."""
    return bool(_EXPORT.fullmatch(path))


def is_plain(path: str) -> bool:
    """Whether a file holds settings, a vocabulary or a template."""
    return bool(_PLAIN.fullmatch(path))


def has_weights(paths: Iterable[str]) -> bool:
    """Whether a model's own weights are among these. Early sentence-transformers put them in a folder."""
    return any(map(_WEIGHTS.fullmatch, paths))


def supporting_files(repository: Repository, folders: Collection[str], *, trusted: bool) -> list[str]:
    """List what is needed besides the weights. The card is, since it may tell the task."""

    def is_wanted(path: str) -> bool:
        # A repository's own code may open any file.
        return trusted or (posixpath.dirname(path) in folders and is_plain(path))

    return [
        path
        for path in repository.sizes
        if path == CARD or (is_wanted(path) and not (is_spare(path) or is_export(path)))
    ]


def weight_files(repository: Repository, folder: str, *, trusted: bool) -> list[str]:
    """List a folder's weights, with their index if they are in shards. Raises ViolationError."""
    names = repository.names_in(folder)
    reject_adapter(repository, folder)
    whole = next((name for name in (SAFETENSORS, PICKLE) if name in names or name + INDEX in names), None)
    if whole is None:
        raise no_weights_error(repository, folder)
    path = posixpath.join(folder, whole)
    if whole == PICKLE and not trusted:
        raise untrusted_error(
            f"the only weights are in {path}, which is a pickle, and loading a pickle can run code",
            "load the model and save it again, which writes model.safetensors",
        )
    return [path] if whole in names else [path + INDEX, *_shards(repository, folder, whole)]


def reject_adapter(repository: Repository, folder: str) -> None:
    if (path := posixpath.join(folder, ADAPTER_CONFIG)) in repository:
        base = str(repository.settings(folder, ADAPTER_CONFIG).get("base_model_name_or_path") or "")[:128]
        raise layout_error(
            f"{path} makes this a PEFT adapter, which needs its base model {base}".rstrip(),
            "merge it into the base with merge_and_unload(), and save the result in a folder of its own",
        )


def no_weights_error(repository: Repository, folder: str) -> ViolationError:
    """Build the error for a folder whose weights are missing, or only in a form that is not read."""
    missing = f"there is no {posixpath.join(folder, SAFETENSORS)}"
    names = repository.names_in(folder)
    for suffixes, kind, fix in (
        (".gguf", "GGUF, llama.cpp's format", "use the repository that it was converted from"),
        ((".h5", ".msgpack"), "for TensorFlow or Flax", "convert them to PyTorch, and save the model again"),
        (".safetensors", "under another name", f"name the one to serve {SAFETENSORS}"),
    ):
        if found := [name for name in names if name.endswith(suffixes)]:
            return layout_error(f"{missing}, and the weights in {list_names(found)} are {kind}", fix)
    if any(map(is_export, repository.sizes)):
        return layout_error(f"{missing}, only an export", "point spec.model.uri at the exported model")
    return layout_error(missing, "point spec.model.uri at the whole folder that the library saved")


def require_vocabulary(repository: Repository, folder: str) -> None:
    """Refuse a text model with no tokenizer. Transformers would make one that knows no word."""
    tokenizer = repository.settings(folder, TOKENIZER_CONFIG).get("tokenizer_class")
    if tokenizer not in _WITHOUT_VOCABULARY and not any(
        map(_VOCABULARY.fullmatch, repository.names_in(folder))
    ):
        raise layout_error(
            "the model has no tokenizer: there is no tokenizer.json, vocabulary or SentencePiece model",
            "save it into the model's folder with tokenizer.save_pretrained()",
        )


def _shards(repository: Repository, folder: str, whole: str) -> list[str]:
    index, suffix = posixpath.join(folder, whole + INDEX), posixpath.splitext(whole)[1]
    places = repository.settings(folder, whole + INDEX).get("weight_map")
    if not (isinstance(places, dict) and places):
        raise invalid_settings_error(index, "has no weight_map")
    names = sorted(set(map(str, places.values())))
    if odd := [name for name in names if "/" in name or not name.endswith(suffix)]:
        raise invalid_settings_error(index, f"names {odd[0][:128]!r}, which is no {suffix} file beside it")
    paths = [posixpath.join(folder, name) for name in names]
    if missing := [path for path in paths if path not in repository]:
        raise layout_error(f"{index} names {list_names(missing)}, which is missing", "upload every shard")
    return paths
