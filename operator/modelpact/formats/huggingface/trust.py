"""Refuse settings that would run code of the repository's choosing, or reach the hub. No I/O."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from modelpact.contract.catalogue import ARTIFACT_LAYOUT, ViolationError
from modelpact.formats.base import layout_error
from modelpact.formats.huggingface.repository import (
    CONFIG,
    LIBRARY_CONFIG,
    MODULES,
    PROCESSOR_CONFIGS,
    TOKENIZER_CONFIG,
    Module,
    Repository,
)

_ACTIVATION_KEYS = ("activation_function", "activation_fn", "sbert_ce_default_activation_function")
_TORCH_ACTIVATION = re.compile(r"torch\.nn\.(modules\.(activation\.|linear\.)?)?[A-Z]\w*")


def check_code(repository: Repository, modules: Sequence[Module], *, trusted: bool) -> None:
    """Raise ViolationError if the model needs code that it may not run, or that is not among its files."""
    for path, name in _code_references(repository, modules):
        if "--" in name:
            other, _, own = name.partition("--")
            raise layout_error(
                f"{path} takes {own} from the repository {other}, and a model never reaches the hub",
                f"copy that repository's .py files beside it, remove {other}-- from {path}, and "
                "set spec.model.trustRemoteCode to true",
            )
        if not trusted:
            raise untrusted_error(f"{path} names {name}, which is code of the repository's choosing")
    for folder in {"", *(module.folder for module in modules)}:
        for key, value in repository.settings(folder, CONFIG).items():
            if "_implementation" in key and "/" in str(value):
                path = posixpath.join(folder, CONFIG)
                message = f"{path} takes a kernel from {str(value)[:128]}, and a model never reaches the hub"
                raise layout_error(message, f"remove {key} from {path}")


def untrusted_error(message: str, otherwise: str = "") -> ViolationError:
    fix = "if you trust the model's authors, set spec.model.trustRemoteCode to true"
    return ARTIFACT_LAYOUT.error(
        message, field="spec.model.trustRemoteCode", fix=f"{otherwise}; or {fix}" if otherwise else fix
    )


def _code_references(repository: Repository, modules: Sequence[Module]) -> Iterator[tuple[str, str]]:
    """Yield each file that names something to import, other than the libraries' own classes, and the name."""
    yield from ((MODULES, module.type[:256]) for module in modules if module.name is None)
    for folder in dict.fromkeys(["", *(module.folder for module in modules)]):
        for name in (CONFIG, TOKENIZER_CONFIG, *PROCESSOR_CONFIGS, LIBRARY_CONFIG):
            settings, path = repository.settings(folder, name), posixpath.join(folder, name)
            yield from ((path, found[:256]) for found in _texts(settings.get("auto_map")))
            # Transformers' own activations have plain names, such as gelu.
            holders = (settings, settings.get("sentence_transformers"))
            named = [held.get(key) for held in holders if isinstance(held, dict) for key in _ACTIVATION_KEYS]
            for activation in _texts(named):
                if "." in activation and not _TORCH_ACTIVATION.fullmatch(activation):
                    yield path, activation[:256]


def _texts(value: object) -> list[str]:
    """List the texts in an auto_map, which is a list, or a mapping to texts or to lists."""
    entries = value.values() if isinstance(value, dict) else [value]
    items = (item for entry in entries for item in (entry if isinstance(entry, list) else [entry]))
    return [item for item in items if isinstance(item, str)]
