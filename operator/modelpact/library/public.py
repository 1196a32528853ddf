"""The functions of the Python API. Each checks its arguments, then calls what its command calls."""

import logging
import os
from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import TypeVar

from modelpact.api.deployment import ModelDeployment as ModelDeployment
from modelpact.api.endpoint import Depth, EndpointContract, Protocol
from modelpact.api.pool import ModelPool
from modelpact.api.status import Report
from modelpact.api.status import Violation as Violation
from modelpact.api.targets import DEFAULT_TRITON_IMAGE
from modelpact.library.diff import diff_manifests
from modelpact.library.errors import ModelpactError
from modelpact.library.lint import lint_manifest
from modelpact.library.manifests import AnyResource, manifest_of, read_manifests

StrPath = str | os.PathLike[str]
Choice = TypeVar("Choice", bound=StrEnum)

# Without a handler, Python writes a library's warnings to standard error.
logging.getLogger("modelpact").addHandler(logging.NullHandler())


def load(path: StrPath) -> list[AnyResource]:
    """Read the ModelDeployments, ModelPools and EndpointContracts of a YAML or JSON file, in order.

    Each remembers the ConfigMaps and pools of its file. Raises ModelpactError if the file cannot be read,
    has none of these kinds, or has one that does not fit its schema.
    """
    manifests = read_manifests([_path("path", path)], also=(ModelPool, EndpointContract))
    return [manifest.export() for manifest in manifests]


def lint(
    resource: AnyResource, *, model: StrPath | None = None, triton_image: str = DEFAULT_TRITON_IMAGE
) -> Report:
    """Run every check that needs no server.

    `model` is the model's file, folder or archive, and `triton_image` the operator's default image.
    """
    if not (triton_image and isinstance(triton_image, str)):
        raise ModelpactError(f"triton_image must be the name of an image, not {triton_image!r}")
    return lint_manifest(manifest_of(resource), _optional_path("model", model), triton_image)


def verify(
    resource: AnyResource,
    *,
    model: StrPath | None = None,
    data: StrPath | None = None,
    baseline: StrPath | None = None,
    endpoint: str | None = None,
    protocol: str | None = None,
    model_name: str | None = None,
    suite: str | None = None,
    headers: Mapping[str, str] | None = None,
    ca_file: StrPath | None = None,
    cert_file: StrPath | None = None,
    key_file: StrPath | None = None,
) -> Report:
    """Run the whole suite on a local Triton, or against the running server at `endpoint`.

    `model` takes the place of `spec.model.uri`, `data` of the evaluation's, and `baseline`, a path or an
    address, of the serving revision. The other arguments are the options of `modelpact verify`.

    A model that is refused, or cannot be checked, gives a report with that verdict and raises nothing.
    A baseline that cannot be fetched or loaded raises ModelpactError.
    """
    # gRPC reads this as it starts. It would otherwise print each failed handshake.
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
    from modelpact.library.baseline import path_or_address
    from modelpact.library.endpoint_options import EndpointOptions
    from modelpact.library.verify import verify_manifest

    if not isinstance(headers, Mapping | None) or not all(
        isinstance(text, str | None) for text in (endpoint, model_name)
    ):
        raise ModelpactError("endpoint and model_name must be text, and headers a mapping of names to values")
    options = EndpointOptions(
        endpoint,
        _choice("protocol", Protocol, protocol),
        model_name,
        _choice("suite", Depth, suite),
        [f"{name}: {value}" for name, value in (headers or {}).items()],
        _optional_path("ca_file", ca_file),
        _optional_path("cert_file", cert_file),
        _optional_path("key_file", key_file),
    )
    source = path_or_address(baseline) if isinstance(baseline, str) else _optional_path("baseline", baseline)
    files, rows = _optional_path("model", model), _optional_path("data", data)
    return verify_manifest(manifest_of(resource), files, options, baseline=source, data=rows).report


def diff(
    old: AnyResource, new: AnyResource, *, old_model: StrPath | None = None, new_model: StrPath | None = None
) -> Report:
    """Report the changes from one ModelDeployment to another that break its clients.

    A side that declares no contract needs its model's files, as `old_model` or `new_model`. Two
    EndpointContracts of the protocol OpenAI can be compared too.
    """
    before, after = manifest_of(old, deployed=True), manifest_of(new)
    if old.kind != new.kind or not (isinstance(old, ModelDeployment) or before.is_openai or after.is_openai):
        raise ModelpactError(
            f"diff compares two ModelDeployments, not {old.kind} and {new.kind}, unless both are "
            "EndpointContracts of the protocol OpenAI"
        )
    models = _optional_path("old_model", old_model), _optional_path("new_model", new_model)
    return diff_manifests(before, after, *models)


def _path(argument: str, given: StrPath) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise ModelpactError(f"{argument} must be a str or a Path, not {type(given).__name__}")
    if not os.path.exists(given):  # noqa: PTH110 (Path takes "" for the working folder)
        raise ModelpactError(f"{argument}: there is no file or folder {os.fspath(given)!r}")
    return Path(given)


def _optional_path(argument: str, given: StrPath | None) -> Path | None:
    return None if given is None else _path(argument, given)


def _choice(argument: str, choices: type[Choice], given: str | None) -> Choice | None:
    chosen = {choice.lower(): choice for choice in choices}.get(str(given).lower())
    if given is not None and chosen is None:
        raise ModelpactError(f"{argument} must be one of {', '.join(choices)}, not {given!r}")
    return chosen
