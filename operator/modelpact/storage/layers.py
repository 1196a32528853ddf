"""One folder out of an image's layers."""

import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from modelpact.storage import archives
from modelpact.storage.archives import Kind, Member
from modelpact.storage.limits import Allowance, confined

_WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"


def apply(layer: Path, top: str, folder: Path, allowance: Allowance) -> None:
    """Lay what the layer has under `top` over what the layers below left in `folder`."""
    members = _under(archives.tar(layer, verified=True), top, allowance)
    archives.extract(_overlaid(members, folder), folder, allowance)


def _under(members: Iterable[Member], top: str, allowance: Allowance) -> Iterator[Member]:
    def inner(name: str) -> str:
        # Paths in an image start at its root, with or without the slash.
        return posixpath.relpath(posixpath.join("/", name), f"/{top}")

    for member in members:
        if ".." in member.name.split("/"):
            confined(member.name)
        name = inner(member.name)
        if name in (f"../{_WHITEOUT}{top}", f"../{_OPAQUE}"):
            yield replace(member, name=_OPAQUE)
        elif name == "." or name.split("/")[0] == "..":
            # Passing over a member still takes decompressing it.
            allowance.spend(size=member.size)
        else:
            yield replace(member, name=name, target=inner(member.target) if member.target else "")


def _overlaid(members: Iterable[Member], folder: Path) -> Iterator[Member]:
    # A whiteout hides only what is below its own layer, wherever in the layer it comes.
    own = {folder}
    for member in members:
        path = folder / confined(member.name)
        own.update(path.parents)
        if path.name == _OPAQUE:
            _remove(path.parent, own)
        elif path.name.startswith(_WHITEOUT):
            _remove(folder / confined(posixpath.join(posixpath.dirname(member.name), path.name[4:])), own)
        else:
            if not (member.kind is Kind.FOLDER and path.is_dir()):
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
