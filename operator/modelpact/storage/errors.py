"""Why a fetch fails. A fault states its cause; `fetching` adds the address and makes it a violation."""

from http.client import responses


class StorageError(Exception):
    """Something that will not pass by itself."""

    fix = "check spec.model.uri"

    def __init__(self, cause: str, fix: str | None = None) -> None:
        super().__init__(cause)
        self.fix = fix or self.fix


class NotFoundError(StorageError):
    fix = "correct the address, or upload the files"


class AccessDeniedError(StorageError):
    fix = "put credentials that may read it in the Secret of spec.model.secretRef"


class CorruptDataError(StorageError):
    fix = "pack the model again, from plain files inside one folder, and upload the whole of it"


class TransientError(StorageError):
    """Something that may pass, so that the same request is worth sending again."""

    fix = "check that the storage is up and can be reached from here"


class NotImplementedByServerError(TransientError):
    """The server, or a gateway before it, does not implement what was asked."""


class SourceChangedError(StorageError):
    """The source was replaced under a download, so nothing fetched so far can be kept."""

    fix = "let the upload finish, or give each version of a model an address of its own"


class RangeUnsupportedError(StorageError):
    """The server sent a whole file when asked for a part of it."""


def of_status(status: int, keys: str, detail: str = "") -> StorageError:
    """What an HTTP status means. `keys` names the variables that hold this storage's credentials."""
    cause = f"the server answered {status} {responses.get(status, '')}".rstrip() + (
        f" ({detail})" if detail else ""
    )
    if status in (401, 403):
        return denied(cause, keys)
    if status in (404, 410):
        return NotFoundError(cause)
    if status == 412:
        return changed()
    if status == 501:
        return NotImplementedByServerError(cause)
    if status in (408, 425, 429) or status >= 500:
        return TransientError(cause)
    return StorageError(cause)


def denied(cause: str, keys: str) -> AccessDeniedError:
    return AccessDeniedError(
        cause, f"check {keys}, in the Secret of spec.model.secretRef (or the CLI's environment)"
    )


def changed() -> SourceChangedError:
    return SourceChangedError("it changed while it was being read")


def untrusted(reason: str) -> StorageError:
    return StorageError(
        f"the server's certificate is not trusted ({reason})",
        "put the PEM text of its certificate authority in MODELPACT_CA_BUNDLE, and check the host name",
    )
