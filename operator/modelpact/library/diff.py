"""Comparing two versions of a ModelDeployment for changes that break its clients."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from modelpact.api.deployment import ModelDeployment
from modelpact.api.status import Report
from modelpact.contract.catalogue import BREAKING_CHANGE
from modelpact.contract.compatibility import (
    COMPATIBILITY,
    addressing_changes,
    breaking_changes,
    fill_in_outputs,
)
from modelpact.contract.findings import Finding, build_report
from modelpact.contract.interface import ModelInterface
from modelpact.library.address_changes import address_changes
from modelpact.library.manifests import Manifest, identity
from modelpact.render.spec_checks import declared_interface


def diff_files(
    old: Sequence[Manifest], new: Sequence[Manifest], old_model: Path | None, new_model: Path | None
) -> Iterator[tuple[Manifest, Report]]:
    """Pair the resources of two files, and yield a report for each new one and for each that is gone."""
    unpaired = _by_new_identity(old, new)
    for manifest in new:
        before = unpaired.pop(identity(manifest.node), None)
        yield manifest, diff_manifests(before, manifest, old_model, new_model)
    for manifest in unpaired.values():
        gone = BREAKING_CHANGE.at(f"{manifest.name} is gone", fix="move its clients elsewhere first")
        yield manifest, build_report([Finding.failed(COMPATIBILITY, gone)])


def diff_manifests(
    old: Manifest | None, new: Manifest, old_model: Path | None, new_model: Path | None
) -> Report:
    """Report what breaks the clients of `old`, which is None for a resource that did not exist."""
    if new.faults:
        return new.fault_report()
    if old is None:
        return build_report([Finding.skipped(COMPATIBILITY, "the resource is new, so it has no clients")])
    before, after = old.deployment(), new.deployment()
    old_interface, old_version = _interface_and_version(before, old_model)
    new_interface, new_version = _interface_and_version(after, new_model)
    changes = [*address_changes(before, after), *addressing_changes(before, after, old_version, new_version)]
    if old_interface and new_interface:
        new_interface = (
            new_interface if after.spec.contract else fill_in_outputs(new_interface, old_interface, {})
        )
        changes += breaking_changes(old_interface, new_interface)
    evidence = (
        "the contract suits its old clients" if changes else "every client of the old contract keeps working"
    )
    report = build_report([Finding.of(COMPATIBILITY, changes, evidence)], after.spec.verification.waive)
    if report.errors or (old_interface and new_interface):
        return report
    side = "new" if old_interface else "old"
    why = f"the {side} resource declares no contract; give its model's files as --{side}-model"
    unchecked = Finding.inconclusive(COMPATIBILITY, why).check
    return build_report([Finding(unchecked, tuple(report.violations))], conclusive=False)


def _by_new_identity(
    old: Sequence[Manifest], new: Sequence[Manifest]
) -> dict[tuple[str | None, str], Manifest]:
    """Key each old resource by what it becomes, which may have another name or namespace."""
    if len(old) == len(new) == 1:
        return {identity(new[0].node): old[0]}
    old_names, new_names = (Counter(manifest.name for manifest in side) for side in (old, new))
    unique = {
        after.name: identity(after.node)
        for after in new
        if old_names[after.name] == new_names[after.name] == 1
    }
    return {unique.get(before.name, identity(before.node)): before for before in old}


def _interface_and_version(
    resource: ModelDeployment, model: Path | None
) -> tuple[ModelInterface | None, int | None]:
    """Return the contract and the served version. The model's files tell what the spec leaves out."""
    declared, version = declared_interface(resource.spec), resource.spec.model.version
    if not model or (declared and version is not None):
        return declared, version
    from modelpact.library.model_files import require_inspection

    inspection = require_inspection(resource, model)
    return declared or inspection.interface, inspection.version
