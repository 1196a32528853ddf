"""How uv reaches the package index: as the admin says in a cluster, and as pip or uv is set up elsewhere."""

import configparser
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from modelpact.agentapi.packages import AUTHORITY_KEY, PASSWORD_KEY, PROXY_KEY, USERNAME_KEY, PackageIndex
from modelpact.storage.redaction import redact_text

_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
_TRUST = ("SSL_CERT_FILE", "SSL_CERT_DIR", "SSL_CLIENT_CERT")
_UV_INDEXES = ("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS")
_USERS_NAMES = (
    *_UV_INDEXES,
    *("UV_CONFIG_FILE", "UV_NO_CONFIG", "UV_CACHE_DIR", "UV_NO_CACHE", "UV_OFFLINE", "UV_EXCLUDE_NEWER"),
    *("UV_INSECURE_HOST", "UV_SYSTEM_CERTS", "UV_KEYRING_PROVIDER"),
    *("HOME", "PATH", "TMPDIR", "NETRC", "DBUS_SESSION_BUS_ADDRESS", "LD_LIBRARY_PATH"),
)
_USERS_PREFIXES = ("UV_INDEX_", "UV_HTTP_", "XDG_")
# The variable of uv's that stands for each setting of pip's.
_FROM_PIP = {
    "index-url": "UV_DEFAULT_INDEX",
    "extra-index-url": "UV_INDEX",
    "find-links": "UV_FIND_LINKS",
    "trusted-host": "UV_INSECURE_HOST",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
}


@dataclass(frozen=True)
class IndexAccess:
    """All of uv's environment, and what to advise when the index fails."""

    variables: Mapping[str, str] = field(repr=False)
    connection_fix: str
    credentials_fix: str
    flags: tuple[str, ...] = ()
    # Certificates to trust, as PEM text.
    authority: str | None = None
    is_forbidden: bool = False
    # The cache is the user's own. Otherwise uv gets one that lasts for a single install.
    has_cache: bool = False

    def redact(self, text: str) -> str:
        return redact_text(text, self.variables)


def cluster_access(
    index: PackageIndex | None, secret: Mapping[str, str] | None, environ: Mapping[str, str]
) -> IndexAccess:
    """Return an agent's access. `secret` has the values of the index's Secret, or None if not mounted.

    A tenant can set the agent's variables. So none counts once the admin has set anything, and until then
    only those of a proxy and of trust do.
    """
    variables = {"UV_NO_CONFIG": "1"} | ({} if index else _network_variables(environ))
    index = index or PackageIndex()
    credentials_fix, secret = _credentials_fix(index, is_mounted=secret is not None), secret or {}
    if index.url:
        # uv finds an index's credentials by its name, so they are in no address that it may print or store.
        variables["UV_DEFAULT_INDEX"] = f"admin={index.url}"
        given = {key: secret[key].strip() for key in (USERNAME_KEY, PASSWORD_KEY) if key in secret}
        variables |= {f"UV_INDEX_ADMIN_{key.upper()}": value for key, value in given.items()}
    if proxy := secret.get(PROXY_KEY, "").strip() or index.proxy:
        variables["ALL_PROXY"] = proxy
    return IndexAccess(
        variables,
        connection_fix="let the pod reach the index, or ask the admin to check the chart's `packages` "
        "values; the pod tries again",
        credentials_fix=credentials_fix,
        authority=secret.get(AUTHORITY_KEY),
        is_forbidden=bool(index.forbidden),
    )


def _credentials_fix(index: PackageIndex, *, is_mounted: bool) -> str:
    if not index.secret:
        return (
            "ask the admin to name a Secret with the index's credentials in the chart's packages.secretName"
        )
    if not is_mounted:
        return (
            f"this pod was made without the Secret {index.secret}: make a new revision, or in a pool delete "
            "the pod"
        )
    keys = f"the keys {USERNAME_KEY} and {PASSWORD_KEY}"
    return f"give the Secret {index.secret} in this namespace {keys}; the pod tries again"


def users_access(environ: Mapping[str, str]) -> IndexAccess:
    """Return the access of a command. uv reads none of pip's settings, so those count if it has no index."""
    variables = _network_variables(environ) | {
        name: value
        for name, value in environ.items()
        if name in _USERS_NAMES or name.startswith(_USERS_PREFIXES)
    }
    pip = {} if _uv_names_index(environ) else _pip_settings(environ)
    variables |= {name: pip[key] for key, name in _FROM_PIP.items() if pip.get(key)}
    if "extra-index-url" in pip:
        variables.setdefault("UV_INDEX_STRATEGY", "unsafe-best-match")  # As pip chooses.
    if "find-links" in pip:
        variables["UV_FIND_LINKS"] = ",".join(pip["find-links"].split())
    return IndexAccess(
        variables,
        connection_fix="check the network and your pip or uv settings, then run this again",
        credentials_fix="give the index's credentials in your pip or uv settings, or in ~/.netrc",
        flags=("--no-index",) if pip.get("no-index", "").lower() in ("1", "true", "yes", "on") else (),
        has_cache=True,
    )


def _network_variables(environ: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environ.items() if name.upper() in _PROXIES or name in _TRUST}


def _config_home(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("XDG_CONFIG_HOME") or Path(environ.get("HOME", "/"), ".config"))


def _uv_names_index(environ: Mapping[str, str]) -> bool:
    own = environ.get("UV_CONFIG_FILE")
    files = [Path(own)] if own else [_config_home(environ) / "uv/uv.toml", Path("/etc/uv/uv.toml")]
    texts = (path.read_text(errors="replace") for path in files if path.is_file())
    return any(environ.get(name) for name in _UV_INDEXES) or any("index" in text for text in texts)


def _pip_settings(environ: Mapping[str, str]) -> dict[str, str]:
    """Read pip's files and variables, in pip's order."""
    shared = [Path(folder, "pip") for folder in environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(":")]
    home = [Path(environ.get("HOME", "/"), ".pip"), _config_home(environ) / "pip"]
    files = [folder / "pip.conf" for folder in (*shared, Path("/etc"), *home, Path(sys.prefix))]
    if own := environ.get("PIP_CONFIG_FILE"):
        files = [] if own == "/dev/null" else [*files, Path(own)]
    parser = configparser.RawConfigParser(strict=False)
    with suppress(configparser.Error, UnicodeError):
        parser.read(files)
    stored = [item for name in ("global", "install") if name in parser for item in parser.items(name)]
    given = [(name.removeprefix("PIP_"), value) for name, value in environ.items() if name.startswith("PIP_")]
    settings = {key.lower().replace("_", "-"): value.split() for key, value in (*stored, *given)}
    # pip passes over a folder that is not there, and uv would fail.
    for key in settings.keys() & {"find-links", "extra-index-url"}:
        settings[key] = [place for place in settings[key] if _may_exist(place)]
    return {key: " ".join(words) for key, words in settings.items() if words}


def _may_exist(place: str) -> bool:
    return place.startswith("http") or Path(place.removeprefix("file://")).exists()
