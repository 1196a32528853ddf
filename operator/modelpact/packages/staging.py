"""Give a model the packages that were installed for it, and report which they are."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from modelpact.agentapi.packages import PackageLock
from modelpact.api.status import Violation
from modelpact.artifacts.inspection import Inspection
from modelpact.artifacts.package_needs import PackageNeeds
from modelpact.contract import catalogue as codes
from modelpact.contract.findings import PACKAGES, Finding
from modelpact.formats.folders import list_names
from modelpact.formats.requirements import FIELD
from modelpact.packages.choices import left_out, unmet_pins

_MAX_LISTED = 800


def with_packages(inspection: Inspection, lock: PackageLock, folder: Path) -> Inspection:
    """Have each of the inspection's Python models import from `folder`, where the lock is installed."""
    files, program = dict(inspection.files), Path(__file__).with_name("version_init.py").read_bytes()
    for version in inspection.package_needs.folders if lock.installed else ():
        if (own := files.get(f"{version}/__init__.py")) is not None:
            files[f"{version}/__init__.own"] = own
        files[f"{version}/__init__.py"] = program
        files[f"{version}/__init__.packages"] = os.fsencode(folder)
    needs = inspection.package_needs
    warnings = [*_yielded(needs, lock), *_other_python(needs, lock)]
    finding = Finding.of(PACKAGES, warnings, _evidence(needs, lock))
    findings = tuple(finding if found.check.name == PACKAGES else found for found in inspection.findings)
    return replace(inspection, files=files, findings=findings)


def _evidence(needs: PackageNeeds, lock: PackageLock) -> str:
    """List the versions, those that were asked for by name first."""
    names = [*(name for name in needs.names if name in lock.installed), *lock.installed]
    listed = [f"{name} {lock.installed[name]}" for name in dict.fromkeys(names)]
    while len(", ".join(listed)) > _MAX_LISTED:
        listed.pop()
    more = f" and {len(lock.installed) - len(listed)} more" if len(listed) < len(lock.installed) else ""
    own = [f"{name} {lock.provided[name]}" for name in needs.names if name in lock.provided]
    parts = [f"installed for Python {lock.python}: {', '.join(listed)}{more}" if listed else "none installed"]
    if own:
        parts.append(f"Triton's Python has {list_names(own)}")
    if needs.unused_file:
        parts.append(f"{needs.unused_file} is not used")
    return "; ".join(parts)


def _yielded(needs: PackageNeeds, lock: PackageLock) -> Iterator[Violation]:
    """Warn once of all that gave way, since a report keeps only one violation of a code and a field."""
    unmet = dict(unmet_pins((*needs.preferred, *needs.saved), lock.versions))
    changes = [
        *(f"{name} (left out, for lack of a wheel)" for name in left_out(needs.saved, lock.versions)),
        *(f"{pin} (it runs with {used})" for pin, used in unmet.items()),
    ]
    if changes:
        yield codes.SETTING_IGNORED.at(
            f"the model was saved with other versions than it has on Triton's Python {lock.python}: "
            f"{list_names(changes)}",
            field=FIELD,
            fix="check its answers with spec.verification.samples, or save it again with the versions that "
            f"it runs with; {FIELD} can ask for any that suit Triton's Python and NumPy",
        )


def _other_python(needs: PackageNeeds, lock: PackageLock) -> Iterator[Violation]:
    if needs.python not in (None, lock.python):
        yield codes.SETTING_IGNORED.at(
            f"the model was saved with Python {needs.python}, but Triton has Python {lock.python}",
            expected=needs.python,
            observed=lock.python,
            fix=f"check its answers with spec.verification.samples, or save it again with "
            f"Python {lock.python}",
        )
