"""Where a manifest's model is stored, as an address that a ModelDeployment takes."""

import re
from pathlib import PurePosixPath

from modelpact.api.addresses import SCHEMES
from modelpact.api.schema import Json
from modelpact.conversion.arguments import Arguments
from modelpact.conversion.service import ConversionError, Service

# Where KServe puts the files for the server.
_MOUNT = PurePosixPath("/mnt/models")
# By `storage.parameters.type`.
_ROOTS = {
    "s3": "s3://{bucket}",
    "gcs": "gs://{bucket}",
    "gs": "gs://{bucket}",
    "pvc": "pvc://{name}",
    "azure": "https://{account_name}.blob.core.windows.net/{container}",
    "http": "{url}",
}
_UNREADABLE = {
    r"https://[^/]+\.file\.core\.windows\.net/.*": "on an Azure file share",
    r"https://[^?]+\.git": "in a Git repository",
    r"(file://)?/.*": "inside its server's image or volumes",
}
_COPY_THEM = "copy them to storage that spec.model.uri can name, and give that address with --uri"


def take_address(service: Service, arguments: Arguments) -> tuple[str, str]:
    """Return the model's address, and a comment if the user must complete it. Raises ConversionError."""
    uri, note = _take_uri(service), ""
    if not uri and (path := service.storage.pop("path", None)):
        root, note = _take_root(service.storage.get("parameters") or {})
        uri = f"{root}/{path.lstrip('/')}"
    folder = arguments.take("model_dir", "model_store", "model_repository", "model_base_path", "model_path")
    if folder := folder or service.setting("MLSERVER_MODEL_URI"):
        uri = _opened(uri, folder)
    if not uri:
        raise ConversionError(
            "it has neither a storageUri nor a path, as when TrainedModels bring the models; give a model's "
            "address with --uri, and its name with --name"
        )
    return readable(uri), note


def forget_address(service: Service) -> None:
    """Remove the fields that say where the model is, for another address to replace them."""
    service.model.pop("storageUri", None)
    service.predictor.pop("storageUris", None)
    service.storage.pop("path", None)
    service.storage.pop("parameters", None)


def _take_uri(service: Service) -> str | None:
    listed = service.predictor.pop("storageUris", None) or []
    if listed[1:]:
        raise ConversionError(
            f"its files come from {len(listed)} storageUris; put them in one folder, and give its address "
            "with --uri"
        )
    uri: str | None = service.model.pop("storageUri", None) or (listed[0]["uri"] if listed else None)
    return uri


def _take_root(parameters: Json) -> tuple[str, str]:
    """Return the start of the address, and a comment if part of it is only in the storage's Secret."""
    kind = parameters.pop("type", "s3")
    if kind not in _ROOTS:
        raise ConversionError(f"its files are in storage of the type {kind}; {_COPY_THEM}")
    names = re.findall(r"{(\w+)}", _ROOTS[kind])
    missing = [name for name in names if not parameters.get(name)]
    values = {name: parameters.pop(name, None) or name for name in names}
    root = _ROOTS[kind].format_map(values).rstrip("/")
    notes = [
        f"The {name} is named in the storage-config Secret. Put it in place of `{name}`." for name in missing
    ]
    return root if "://" in root else f"https://{root}", "\n".join(notes)


def _opened(uri: str | None, folder: str) -> str:
    """Return the address of what the server was told to open: a part of the fetched files, or others."""
    if not (uri and PurePosixPath(folder).is_relative_to(_MOUNT)):
        return folder
    parts = PurePosixPath(folder).relative_to(_MOUNT).parts
    # The address of one file, or of an archive, has nothing below it.
    is_file = re.search(r"\.(zip|tar|tgz|gz)$", uri) or uri.startswith("oci") or "?" in uri
    if not parts or is_file or uri.endswith(f"/{parts[-1]}"):
        return uri
    return "/".join((uri.rstrip("/"), *parts))


def readable(uri: str) -> str:
    """Return an address of KServe's as we write it. Raises ConversionError if we cannot read from there."""
    # The part after the plus says how KServe pulls the image.
    uri = re.sub(r"^oci\+\w+://", "oci://", uri)
    uri = re.sub(r"^(hf://[^/]+/[^/:]+):", r"\1@", uri)
    for pattern, where in _UNREADABLE.items():
        if re.fullmatch(pattern, uri):
            raise ConversionError(f"its files are {where}; {_COPY_THEM}")
    scheme, separator, _ = uri.partition("://")
    if separator and scheme not in SCHEMES:
        raise ConversionError(f"its files are in {scheme}://; {_COPY_THEM}")
    return uri
