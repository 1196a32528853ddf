"""`modelpact diff`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from modelpact.api.deployment import ModelDeployment
from modelpact.api.report import Report
from modelpact.cli.output import Named, Style, StyleOption, publish
from modelpact.cli.reachability import address_changes
from modelpact.cli.resources import Entry, namespace_of, read_entries
from modelpact.contract.catalogue import BREAKING_CHANGE
from modelpact.contract.compatibility import COMPATIBILITY, addressing_changes, breaking_changes, filled_in
from modelpact.contract.findings import Finding, judge
from modelpact.contract.terms import Terms
from modelpact.render.review import SPEC, declared_terms

_MODEL_HELP = "Its model's files, if it declares no contract or no version."


def diff(
    old: Annotated[str, typer.Argument(help="The resources as clients know them, or -.")],
    new: Annotated[str, typer.Argument(help="The resources as they are to be, or -.")],
    old_model: Annotated[Path | None, typer.Option(exists=True, metavar="PATH", help=_MODEL_HELP)] = None,
    new_model: Annotated[Path | None, typer.Option(exists=True, metavar="PATH", help=_MODEL_HELP)] = None,
    output: StyleOption = Style.TEXT,
) -> None:
    """Say which changes to a contract or an address break its clients."""
    publish(_results(read_entries([old], deployed=True), read_entries([new]), old_model, new_model), output)


def _results(
    old: list[Entry], new: list[Entry], old_model: Path | None, new_model: Path | None
) -> Iterator[Named]:
    before = _by_new_identity(old, new)
    for entry in new:
        was = before.pop(_identity(entry), None)
        if entry.resource is None:
            report = judge([Finding.of(SPEC, entry.faults, "")])
        elif was is None:
            report = judge([Finding.skipped(COMPATIBILITY, "the resource is new, so it has no clients")])
        else:
            report = _compared(was.valid(), entry.resource, old_model, new_model)
        yield Named(entry.name, report, entry.location)
    for entry in before.values():
        gone = BREAKING_CHANGE.at(f"{entry.name} is gone", fix="move its clients elsewhere first")
        yield Named(entry.name, judge([Finding.failed(COMPATIBILITY, gone)]))


def _by_new_identity(old: list[Entry], new: list[Entry]) -> dict[tuple[str | None, str], Entry]:
    """Key each old resource by what it becomes, which may have another name or namespace."""
    if len(old) == len(new) == 1:
        return {_identity(new[0]): old[0]}
    old_names, new_names = (Counter(entry.name for entry in side) for side in (old, new))
    unique = {
        entry.name: _identity(entry) for entry in new if old_names[entry.name] == new_names[entry.name] == 1
    }
    return {unique.get(entry.name, _identity(entry)): entry for entry in old}


def _identity(entry: Entry) -> tuple[str | None, str]:
    return namespace_of(entry.node), entry.name


def _compared(
    old: ModelDeployment, new: ModelDeployment, old_model: Path | None, new_model: Path | None
) -> Report:
    before, old_version = _served(old, old_model)
    after, new_version = _served(new, new_model)
    if before and after and not new.spec.contract:
        after = filled_in(after, before, {})
    changes = [
        *address_changes(old, new),
        *addressing_changes(old, new, old_version, new_version),
        *(breaking_changes(before, after) if before and after else ()),
    ]
    evidence = (
        "the contract suits its old clients" if changes else "every client of the old contract keeps working"
    )
    finding = Finding.of(COMPATIBILITY, changes, evidence)
    report = judge([finding], new.spec.verification.waive)
    if report.errors or (before and after):
        return report
    side = "new" if before else "old"
    why = f"the {side} resource declares no contract; give its model's files as --{side}-model"
    unchecked = Finding.inconclusive(COMPATIBILITY, why).check
    return judge([Finding(unchecked, tuple(report.violations))], conclusive=False)


def _served(resource: ModelDeployment, model: Path | None) -> tuple[Terms | None, int | None]:
    """The contract and the version number. The model's files tell what the spec leaves out."""
    declared, version = declared_terms(resource.spec), resource.spec.model.version
    if not model or (declared and version is not None):
        return declared, version
    from modelpact.cli.models import required_inspection

    inspection = required_inspection(resource, model)
    return declared or inspection.terms, inspection.version
