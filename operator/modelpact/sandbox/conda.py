"""Installs conda-forge packages: `python -m modelpact.sandbox.conda CACHE PREFIX SPEC...`.

A process of its own, because py-rattler cannot be interrupted and its threads can crash an interpreter
that is shutting down.
"""

import asyncio
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve
from rattler.install.installer import InstallerReporter


class InstallProgress(InstallerReporter):
    """Prints a line for each quarter of the bytes to unpack."""

    def __init__(self, sizes: dict[str, int]) -> None:
        self._sizes = sizes
        self._total = max(sum(sizes.values()), 1)
        self._done = 0

    def on_link_start(self, operation: int, package_name: str) -> int:
        before, self._done = self._done, self._done + self._sizes.get(package_name, 0)
        if 4 * self._done // self._total > 4 * before // self._total:
            print(f"from conda-forge: {self._done / 1e6:.0f} of {self._total / 1e6:.0f} MB", flush=True)
        return operation


async def create(cache: Path, prefix: Path, specs: Sequence[str]) -> None:
    """Solve the specs against conda-forge, and install them into `prefix`."""
    records = await solve(
        ["conda-forge"],
        specs,
        gateway=Gateway(cache_dir=cache / "repodata"),
        virtual_packages=VirtualPackage.detect(),
    )
    sizes = {record.name.normalized: record.size or 0 for record in records}
    print(f"from conda-forge: {len(sizes)} packages, {sum(sizes.values()) / 1e6:.0f} MB", flush=True)
    progress = InstallProgress(sizes)  # type: ignore[abstract]  # The callbacks left out do nothing.
    await install(records, prefix, cache / "packages", show_progress=False, reporter=progress)


if __name__ == "__main__":
    try:
        asyncio.run(create(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
    except Exception as error:  # py-rattler's errors share no base class.
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)
