"""Installing the packages of a pod's revisions on its volume, which Triton mounts too."""

import asyncio
import logging
import os
import shutil
from functools import partial
from pathlib import Path
from tempfile import gettempdir

from modelpact.agent.actions import RunnerBlockedError
from modelpact.agent.files import ModelFiles, disk_guard
from modelpact.agent.runner import Activity
from modelpact.agent.secrets import read_secret
from modelpact.agent.triton import PodTriton
from modelpact.agentapi.packages import PackageIndex, PackageLock
from modelpact.agentapi.record import Record, State
from modelpact.agentapi.report import Phase
from modelpact.api.names import INDEX_SECRET
from modelpact.api.schema import fingerprint
from modelpact.artifacts.package_needs import PackageNeeds
from modelpact.contract.findings import admits, build_report
from modelpact.packages.container import ask_container
from modelpact.packages.failures import InstallDelayedError
from modelpact.packages.index import cluster_access
from modelpact.packages.installer import Installer, folder_of
from modelpact.probes.verification import VerificationInput, static_checks
from modelpact.protocols.server import UnreachableError

logger = logging.getLogger(__name__)

# Each takes about 100 MiB of the agent's memory.
CONCURRENT_INSTALLS = 4


class PodPackages:
    """Installs for all the revisions of one pod. It never takes a pool's load lock."""

    def __init__(self, triton: PodTriton) -> None:
        self._triton, self._installs = triton, asyncio.Semaphore(CONCURRENT_INSTALLS)

    async def install(self, files: ModelFiles, activity: Activity, record: Record) -> None:
        """Give a revision the packages that its record asks for, unless it has them.

        Raises ViolationError for a cause that lasts, RunnerBlockedError for any other, and UnreachableError.
        """
        inspection, progress, locks = await files.inspect(record), files.progress, record.packages or []
        wanted = fingerprint(*(lock.dump() for lock in locks))
        if not inspection.package_needs.names or (
            progress.packages and (progress.packages in locks or progress.packages_for == wanted)
        ):
            return
        if (key := self._triton.key()) is None or not await self._triton.control.is_live():
            raise UnreachableError("Triton has not started")
        if progress.gate_passed_in == key:  # What answers clients keeps the files that it imports from.
            return
        if record.state is State.UNDECIDED:
            checks = build_report(
                static_checks(VerificationInput(record.resource), inspection), record.spec.verification.waive
            )
            if not admits(checks, record.spec.verification):  # It will not be loaded.
                return
        activity.phase = Phase.FETCHING
        try:
            async with self._installs:
                lock = await self._install(files, record, inspection.package_needs)
        except InstallDelayedError as error:
            raise RunnerBlockedError(error.violation) from None
        logger.info("installed %s", ", ".join(map("==".join, lock.installed.items())) or "no package")
        files.inspection = None
        files.update(packages=lock, packages_for=wanted, loaded_in=None)
        for folder in set(files.package_store.glob("*")) - {folder_of(lock, files.package_store)}:
            await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)

    async def _install(self, files: ModelFiles, record: Record, needs: PackageNeeds) -> PackageLock:
        guard = disk_guard(files.folder)
        installer = Installer(
            partial(ask_container, self._triton.control, self._triton.folder),
            cluster_access(record.package_index, _index_secret(record.package_index), os.environ),
            files.package_store,
            scratch=Path(gettempdir(), f"modelpact-uv-{fingerprint(str(files.folder))}"),
            check_disk=partial(guard, 0, None) if guard else lambda: None,
        )
        is_admitted = record.state is State.ADMITTED
        return await installer.install(needs, record.packages or (), keeps_versions=is_admitted)


def _index_secret(index: PackageIndex | None) -> dict[str, str] | None:
    """Read the Secret that the admin names. None if this pod was made without it."""
    if not (index and index.secret):
        return {}
    mounted, _, folder = os.environ.get(INDEX_SECRET, "").partition("=")
    return read_secret(Path(folder)) if mounted == index.secret else None
