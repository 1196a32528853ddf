"""Compute the digest of a model's files. Records and users' pins hold it, so it can never change."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

from modelpact.storage.file import walk_files
from modelpact.storage.tasks import raise_if_cancelled


def sha256(path: Path) -> str:
    """Return a file's hash, in hex."""
    state = hashlib.sha256()
    with path.open("rb", buffering=0) as file:
        while block := file.read(2**20):
            raise_if_cancelled()
            state.update(block)
    return state.hexdigest()


def hash_files(folder: Path) -> dict[str, str]:
    """Return the hash of each file under a folder, by its relative path."""
    return {path.relative_to(folder).as_posix(): sha256(path) for path in walk_files(folder)}


def of_folder(hashes: Mapping[str, str]) -> str:
    """Return a folder's digest, from each file's hash by its relative path.

    Users compute the same with the shell command in docs/storage.md.
    """
    lines = (f"{hashes[name]}  ./{name}\n" for name in sorted(hashes, key=os.fsencode))
    return f"sha256:{hashlib.sha256(os.fsencode(''.join(lines))).hexdigest()}"


def of_file(hashes: Mapping[str, str]) -> str:
    """Return one file's digest. With external data, it counts as a folder of just those files."""
    return f"sha256:{next(iter(hashes.values()))}" if len(hashes) == 1 else of_folder(hashes)
