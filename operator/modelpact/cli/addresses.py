"""Addresses as people write them, and the names that can be read from one."""

import os
import re
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

# A name with a dot and nothing after it is more likely a file in storage.
_ROUTE = re.compile(r"(https?://.+?)/v2/models/(?:([\w.-]+)/(?:infer|config|ready)|([\w-]+))/?")
# Parts of an address that say nothing of which model it is.
_ANONYMOUS = (
    r"v?\d+|models?(_\w+)?|config|inference|saved_model|onnx|openvino(_model)?|resolve|main|__model__"
)


def server_and_model(address: str, model_name: str | None) -> tuple[str, str | None]:
    """The route to a model names both. Any other address is left as it is."""
    route = _ROUTE.fullmatch(address)
    return (route[1], model_name or route[2] or route[3]) if route else (address, model_name)


def is_endpoint(source: str, model_name: str | None) -> bool:
    """A web address that names a file is storage, whatever the model is to be called."""
    scheme, _, rest = source.partition("://")
    if scheme in ("http", "https"):
        path = rest.partition("?")[0].partition("/")[2]
        return not path or (model_name is not None and not PurePosixPath(path).suffix)
    return scheme in ("grpc", "grpcs")


def address_of(source: str, levels_up: int) -> str:
    if "://" in source:
        return f"{source.rstrip('/').rsplit('/', levels_up)[0]}/" if levels_up else source
    path = Path(os.path.normpath(Path(source).absolute()))
    for _ in range(levels_up):
        path = path.parent
    return path.as_uri().rstrip("/") + "/" * path.is_dir()


def last_name(address: str) -> str:
    name = re.sub(r"[^-\w.]+", "_", unquote(PurePosixPath(address).name), flags=re.ASCII)
    return name.lstrip("-.") or "model"


def telling_name(address: str) -> str:
    parts = unquote(urlsplit(address).path).split("/")
    parts[-1] = re.sub(r"(\.tar)?\.[A-Za-z]\w*$", "", parts[-1])
    names = (part.partition("@")[0] for part in reversed(parts))
    return next((name for name in names if name and not re.fullmatch(_ANONYMOUS, name)), "model")
