"""oci://REGISTRY/REPOSITORY[:TAG][@DIGEST]: an ORAS artifact, or an image with files under /models."""

import platform
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from modelpact.storage import archives, digests, file
from modelpact.storage.archives import ArchiveMember, MemberType
from modelpact.storage.errors import CorruptError, NotFoundError, StorageError
from modelpact.storage.limits import Budget, safe_path
from modelpact.storage.registry import DOCKER_HUB, Registry, canonical_host
from modelpact.storage.settings import StorageSettings
from modelpact.storage.source import Bundle, Chunks, StoredFile
from modelpact.storage.tasks import in_thread, retry
from modelpact.storage.transfer import Transfer

Descriptor = dict[str, Any]

MAX_NESTING = 4
_ADDRESS = re.compile(
    r"oci://((?P<host>localhost|[-\w]+(\.[-\w]+)+|[-\w.]+:\d+|\[[0-9a-f:]+\](:\d+)?)/)?"
    r"(?P<repository>[a-z0-9][-a-z0-9._]*(/[a-z0-9][-a-z0-9._]*)*)"
    r"(:(?P<tag>\w[-\w.]{0,127}))?(@(?P<digest>sha256:[0-9a-f]{64}))?",
    re.ASCII,
)
_IMAGES = ("application/vnd.oci.image.config.v1+json", "application/vnd.docker.container.image.v1+json")
_TITLE, _UNPACK = "org.opencontainers.image.title", "io.deis.oras.content.unpack"
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}

_WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"


class OciSource(Bundle):
    """An artifact or an image in a registry."""

    def __init__(self, registry: Registry, reference: str, settings: StorageSettings) -> None:
        super().__init__()
        self._registry, self._reference, self._settings = registry, reference, settings

    def use_revision(self, revision: str) -> None:
        self._reference = _digest({"digest": revision})

    def read(self, entry: StoredFile, start: int, end: int | None) -> Chunks:
        return self._registry.blob(entry, start, end)

    async def extract(self, transfer: Transfer, folder: Path, scratch: Path) -> dict[str, str]:
        manifest = await self._manifest(self._reference, MAX_NESTING)
        plain, packed, top = _contents(manifest)
        hashes = await transfer.download(plain, folder)
        self.is_file = len(plain) == 1 and not packed
        if packed:
            await transfer.download({str(number): blob for number, blob in enumerate(packed)}, scratch)
            hashes = await in_thread(self._unpack, len(packed), top, scratch, folder)
        if not hashes:
            raise NotFoundError(
                "it holds no files" + (f" under /{top}" if top else ""),
                "push the files with oras, or build an image that has them under /models",
            )
        return hashes

    async def close(self) -> None:
        await self._registry.close()

    async def _manifest(self, reference: str, depth: int) -> Descriptor:
        manifest, digest = await retry(lambda: self._registry.manifest(reference))
        if "manifests" not in manifest:
            # Not the index's digest, which on a node of another platform may lead to other files.
            self.revision = digest
            return manifest
        if not (depth and manifest["manifests"]):
            raise NotFoundError("its index leads to no manifest")
        return await self._manifest(_digest(min(manifest["manifests"], key=_platform_rank)), depth - 1)

    def _unpack(self, count: int, top: str, scratch: Path, folder: Path) -> dict[str, str]:
        budget = Budget(self._settings)
        for layer in (scratch / str(number) for number in range(count)):
            _apply_layer(layer, top, folder, budget)
            layer.unlink()
        return {path.relative_to(folder).as_posix(): digests.sha256(path) for path in file.walk_files(folder)}


def _contents(manifest: Descriptor) -> tuple[dict[str, StoredFile], list[StoredFile], str]:
    """Return the blobs that are files, by name; those that are tars; and the wanted folder in the tars."""
    blobs: list[Descriptor] = manifest.get("layers") or []
    if manifest.get("config", {}).get("mediaType") in _IMAGES and all("tar" in b["mediaType"] for b in blobs):
        return {}, [_entry(blob) for blob in blobs], "models"
    plain, packed, top = {}, [], ""
    for blob in blobs:
        notes = blob.get("annotations") or {}
        title = safe_path(notes.get(_TITLE, ""))
        if title in plain:
            raise CorruptError(f"it holds two files named {title!r}")
        if notes.get(_UNPACK) == "true" or (not title and "tar" in blob["mediaType"]):
            packed.append(_entry(blob))
            # A folder that was pushed alone is the model's folder.
            top = title if len(blobs) == 1 else ""
        elif title:
            plain[title] = _entry(blob)
    return plain, packed, top


def _entry(blob: Descriptor) -> StoredFile:
    digest = _digest(blob)
    return StoredFile(digest, int(blob["size"]), sha256=digest.removeprefix("sha256:"))


def _digest(descriptor: Descriptor) -> str:
    digest: str = descriptor["digest"]
    if not re.fullmatch(r"sha256:[0-9a-f]{64}", digest):
        raise StorageError(
            "its manifest holds a digest that is not SHA-256", "push it again with SHA-256 digests"
        )
    return digest


def _platform_rank(descriptor: Descriptor) -> tuple[bool, bool, bool]:
    """Put this machine's platform first, then any other, as weights suit them all, and attestations last."""
    target, machine = descriptor.get("platform") or {}, platform.machine()
    native = target.get("architecture") == _ARCHITECTURES.get(machine, machine)
    return target.get("os") == "unknown", target.get("os", "linux") != "linux", not native


def connect(uri: str, settings: StorageSettings) -> OciSource:
    address = _ADDRESS.fullmatch(uri)
    if not address:
        raise StorageError(
            "the address names no image", "write it as oci://REGISTRY/REPOSITORY:TAG, or with @sha256:HEX"
        )
    host, repository = canonical_host(address["host"] or DOCKER_HUB), address["repository"]
    if host == DOCKER_HUB and "/" not in repository:
        repository = f"library/{repository}"
    reference = address["digest"] or address["tag"] or "latest"
    return OciSource(Registry(host, repository, settings), reference, settings)


def _apply_layer(layer: Path, top: str, folder: Path, budget: Budget) -> None:
    """Lay what the layer has under `top` over what the layers below left in `folder`."""
    members = _under(archives.tar_members(layer, verified=True), top, budget)
    archives.extract(_apply_whiteouts(members, folder), folder, budget)


def _under(members: Iterable[ArchiveMember], top: str, budget: Budget) -> Iterator[ArchiveMember]:
    def inner(name: str) -> str:
        # Paths in an image start at its root, with or without the slash.
        return posixpath.relpath(posixpath.join("/", name), f"/{top}")

    for member in members:
        if ".." in member.name.split("/"):
            safe_path(member.name)
        name = inner(member.name)
        if name in (f"../{_WHITEOUT}{top}", f"../{_OPAQUE}"):
            yield replace(member, name=_OPAQUE)
        elif name == "." or name.split("/")[0] == "..":
            # Skipping a member still takes decompressing it.
            budget.spend(size=member.size)
        else:
            yield replace(member, name=name, target=inner(member.target) if member.target else "")


def _apply_whiteouts(members: Iterable[ArchiveMember], folder: Path) -> Iterator[ArchiveMember]:
    # A whiteout hides only what is below its own layer, wherever in the layer it comes.
    own = {folder}
    for member in members:
        path = folder / safe_path(member.name)
        own.update(path.parents)
        if path.name == _OPAQUE:
            _remove(path.parent, own)
        elif path.name.startswith(_WHITEOUT):
            _remove(folder / safe_path(posixpath.join(posixpath.dirname(member.name), path.name[4:])), own)
        else:
            if not (member.kind is MemberType.FOLDER and path.is_dir()):
                _remove(path, own)
            own.add(path)
            yield member


def _remove(path: Path, keep: set[Path]) -> None:
    if path.is_dir():
        for child in list(path.iterdir()):
            _remove(child, keep)
        if path not in keep:
            path.rmdir()
    elif path.is_file() and path not in keep:
        path.unlink()
