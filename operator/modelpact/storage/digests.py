"""The digest of a model's files. Records and users' pins hold it, so it can never change."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

from modelpact.storage.tasks import checkpoint


def sha256(path: Path) -> str:
    """A file's hash, in hex."""
    state = hashlib.sha256()
    with path.open("rb", buffering=0) as file:
        while block := file.read(2**20):
            checkpoint()
            state.update(block)
    return state.hexdigest()


def of_folder(hashes: Mapping[str, str]) -> str:
    """From each file's hash by its relative path."""
    lines = (f"{hashes[name]}  ./{name}\n" for name in sorted(hashes, key=os.fsencode))
    return f"sha256:{hashlib.sha256(os.fsencode(''.join(lines))).hexdigest()}"


def of_file(hashes: Mapping[str, str]) -> str:
    """One file has its own hash. With companions, it counts as a folder that holds just those."""
    return f"sha256:{next(iter(hashes.values()))}" if len(hashes) == 1 else of_folder(hashes)
