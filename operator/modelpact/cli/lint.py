"""`modelpact lint`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from modelpact.api.endpoint import EndpointContract
from modelpact.api.pool import ModelPool
from modelpact.api.report import Report
from modelpact.api.verification import Verification
from modelpact.cli.exits import Exit, fail_with
from modelpact.cli.output import JunitOption, Style, StyleOption, Verbose, publish
from modelpact.cli.pools import membership
from modelpact.cli.resources import Entry, ModelPath, read_entries
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.findings import ARTIFACT, Finding, is_fatal, judge
from modelpact.contract.terms import Terms
from modelpact.render.review import SPEC, declared_terms, review_pool, review_spec

if TYPE_CHECKING:
    from modelpact.contract.samples import SampleFiles

_NO_TERMS = "spec.contract is left out, and no model is at hand to read it from"


def lint(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="YAML or JSON, or - for standard input.")
    ],
    model: ModelPath = None,
    output: StyleOption = Style.TEXT,
    junit: JunitOption = None,
    verbose: Verbose = False,
) -> None:
    """Run every check that needs no server. Nothing is fetched."""
    entries = read_entries(files, also=(ModelPool, EndpointContract))
    results = (each.result(_lint(each, model, membership(each, entries))) for each in entries)
    publish(results, output, junit, verbose)


def _lint(entry: Entry, model: Path | None, in_pool: list[Finding]) -> Report:
    if entry.pool:
        return judge([review_pool(entry.pool.spec)])
    if entry.resource is None:
        return judge([Finding.of(SPEC, entry.faults, "its fields are valid")])
    spec = entry.resource.spec
    review = review_spec(spec)
    if any(map(is_fatal, review.violations)):
        return judge([review], spec.verification.waive)
    if model:
        return judge([*_with_model(entry, model), *in_pool], spec.verification.waive)
    absent = Finding.skipped(ARTIFACT, "give --model PATH to check the model's files too")
    findings = [review, absent, *_examples(entry, declared_terms(spec), None), *in_pool]
    return judge(findings, spec.verification.waive)


def _with_model(entry: Entry, model: Path) -> Iterator[Finding]:
    from modelpact.artifacts.fetching import Outage
    from modelpact.cli.models import files_of, inspected, scratch_folder
    from modelpact.cli.progress import Progress

    resource = entry.valid()
    with scratch_folder() as scratch:
        try:
            inspection = inspected(resource, model, scratch, Progress())
            files = files_of(entry, inspection, scratch, fetch=False)
        except ViolationError as refusal:
            yield from (review_spec(resource.spec), Finding.failed(ARTIFACT, refusal.violation))
            return
        except Outage as outage:
            fail_with(outage.violation, Exit.UNCHECKED)
    yield from (review_spec(resource.spec, inspection.terms), *inspection.findings)
    yield from _examples(entry, inspection.terms, files)


def _examples(entry: Entry, terms: Terms | None, files: "SampleFiles | None") -> Iterator[Finding]:
    """NumPy takes longer to load than all the rest takes to run, so it loads only where it is needed."""
    verification = entry.valid().spec.verification
    if verification.samples:
        yield _samples(entry, terms, files) if terms else Finding.skipped("Samples", _NO_TERMS)
    if verification.requests:
        yield _clients(terms, verification) if terms else Finding.skipped("Clients", _NO_TERMS)


def _samples(entry: Entry, terms: Terms, files: "SampleFiles | None") -> Finding:
    from modelpact.contract.samples import SampleFiles, read_samples

    examples = read_samples(terms, entry.valid().spec.verification, files or SampleFiles({}, entry.samples()))
    if examples.out_of_reach and not examples.violations:
        return Finding.skipped("Samples", f"the files of {', '.join(examples.out_of_reach)} are not at hand")
    return Finding.of("Samples", examples.violations, "they conform to the contract; `verify` runs them")


def _clients(terms: Terms, verification: Verification) -> Finding:
    from modelpact.contract.recordings import read_recordings

    violations = [each for recording in read_recordings(terms, verification) for each in recording.violations]
    return Finding.of("Clients", violations, "the requests conform to the contract; `verify` replays them")
