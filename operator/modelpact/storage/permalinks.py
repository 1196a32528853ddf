"""Find a lasting address for a file on a web server, in the responses to a request for it. No I/O.

A permalink is "KIND:VALUE". It is stored in the cluster, so it never holds a query or a path that could be a
signature. It is read back from an untrusted report, so it can lead only to the address's own server.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import quote

from yarl import URL

from modelpact.storage.errors import NotFoundError

# By the header that names an object's version, the query parameter that asks for that version.
_PARAMETERS = {
    "x-amz-version-id": "versionId",
    "x-goog-generation": "generation",
    "x-ms-version-id": "versionid",
}
_HUB_REVISION = re.compile(r"(?<=/resolve/)[^/]+(?=/)")
_COMMIT = re.compile(r"[0-9a-f]{40}")
_VERSION_WORDS = {"v", "rc", "version", "versions", "release", "releases", "download", "downloads"}
# Enough for a date and a time.
_MAX_DIGITS = 14


@dataclass(frozen=True)
class Hop:
    """One request in a chain of redirects, with the headers of its answer."""

    url: URL
    headers: Mapping[str, str]


def find(hops: Sequence[Hop]) -> str | None:
    """Return the permalink that a chain of redirects reveals, if any."""
    home, headers = hops[0].url, hops[0].headers
    if _COMMIT.fullmatch(commit := headers.get("X-Repo-Commit", "")) and _HUB_REVISION.search(home.path):
        return f"commit:{commit}"
    for header, parameter in _PARAMETERS.items():
        if headers.get(header) and parameter not in home.query:
            return f"{parameter}:{headers[header]}"
    for hop in reversed(hops[1:]):
        is_plain = hop.url.origin() == home.origin() and not hop.url.raw_query_string
        if is_plain and _differs_by_version(home.path, hop.url.path):
            return f"path:{hop.url.path}"
    return None


def resolve(url: URL, permalink: str) -> URL:
    """Return the address that a permalink of `url` stands for. Raises NotFoundError if it is not one."""
    kind, _, value = permalink.partition(":")
    if kind == "commit" and _COMMIT.fullmatch(value):
        return url.with_path(_HUB_REVISION.sub(value, url.raw_path, count=1), encoded=True, keep_query=True)
    if kind in _PARAMETERS.values():
        separator = "&" if url.raw_query_string else "?"
        return URL(f"{url}{separator}{kind}={quote(value, safe='')}", encoded=True)
    if kind == "path" and _differs_by_version(url.path, value):
        return url.with_path(quote(value), encoded=True)
    raise NotFoundError("the recorded version is not one of this address")


def _differs_by_version(path: str, target: str) -> bool:
    """Return whether `target` adds only a version to `path`, as /v1.2/m.onnx does to /latest/m.onnx."""
    if target == path or not target.startswith("/") or {"", ".", ".."} & set(target.split("/")[1:]):
        return False
    known = {*_words(path), *_VERSION_WORDS}
    added = "".join(word for word in _words(target) if word not in known)
    return added.isascii() and added.isdigit() and len(added) <= _MAX_DIGITS


def _words(path: str) -> list[str]:
    return re.findall(r"\d+|[^\d/._+-]+", path.lower())
