"""Installing a model's packages for the local Triton, in a cache that later runs share."""

import os
import shutil
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

from modelpact.api.status import Report
from modelpact.artifacts.inspection import Inspection
from modelpact.contract.findings import PACKAGES, with_violations
from modelpact.formats.folders import list_names
from modelpact.library.errors import CannotCheckError
from modelpact.library.progress import ProgressListener
from modelpact.packages.container import ask_container
from modelpact.packages.failures import InstallDelayedError
from modelpact.packages.index import users_access
from modelpact.packages.installer import Installer, folder_of
from modelpact.packages.staging import with_packages
from modelpact.protocols.v2_grpc import ModelControl
from modelpact.sandbox import host

_KEPT_SECONDS = 7 * 24 * 3600


async def with_local_packages(
    inspection: Inspection, control: ModelControl, repository: Path, progress: ProgressListener
) -> Inspection:
    """Install what the model needs, if anything. Raises ViolationError, or CannotCheckError for an outage."""
    if not (names := inspection.package_needs.names):
        return inspection
    progress.step("Installing packages", list_names(names))
    own, cache = Path(mkdtemp(prefix=".packages-", dir=repository)), host.cache() / "model-packages"
    ask = partial(ask_container, control, repository)
    installer = Installer(ask, users_access(os.environ), own, own / "uv", cache=cache)
    try:
        lock = await installer.install(inspection.package_needs)
    except InstallDelayedError as error:
        raise CannotCheckError.of(error.violation) from None
    _remove_unused(cache)
    return with_packages(inspection, lock, folder_of(lock, own.absolute()))


def with_installed_versions(report: Report, prepared: Inspection | None) -> Report:
    """Put what was installed into a report. That of a failed load knows only what was asked for."""
    for finding in prepared.findings if prepared else ():
        if finding.check.name == PACKAGES:
            checks = [finding.check if check.name == PACKAGES else check for check in report.checks]
            return with_violations(report.replace(checks=checks), [*report.violations, *finding.violations])
    return report


def _remove_unused(cache: Path) -> None:
    for folder in cache.glob("*"):
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > _KEPT_SECONDS:
                # Another command must never find half a folder under the lock's name.
                shutil.rmtree(folder.rename(folder.with_suffix(".old")))
