"""The checks that need no server. NumPy and storage clients are slow to import, so they load on demand."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from modelpact.api.deployment import ModelDeployment
from modelpact.api.status import Report
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.findings import ARTIFACT, Finding, build_report, is_fatal
from modelpact.contract.interface import ModelInterface
from modelpact.library.errors import CannotCheckError
from modelpact.library.manifests import Manifest
from modelpact.library.pools import check_membership
from modelpact.render.spec_checks import check_pool_spec, check_spec, declared_interface

_NO_TERMS = "spec.contract is left out, and there is no model to read it from"


def lint_manifest(manifest: Manifest, model: Path | None) -> Report:
    """Check a resource and, if given, its model's files. Nothing is fetched."""
    if manifest.faults:
        return manifest.with_file_warnings(manifest.fault_report())
    if manifest.pool:
        return manifest.with_file_warnings(build_report([check_pool_spec(manifest.pool.spec)]))
    resource = manifest.deployment()
    findings = [check_spec(resource.spec)]
    if not any(map(is_fatal, findings[0].violations)):
        if model:
            findings = list(_check_with_model(manifest, resource, model))
        else:
            findings.append(Finding.skipped(ARTIFACT, "give --model PATH to check the model's files too"))
            findings += _check_examples(manifest, declared_interface(resource.spec), {})
        findings += check_membership(resource, manifest.index)
    return manifest.with_file_warnings(build_report(findings, resource.spec.verification.waive))


def _check_with_model(manifest: Manifest, resource: ModelDeployment, model: Path) -> Iterator[Finding]:
    from modelpact.library.model_files import fetch_and_inspect, read_sample_files, scratch_folder
    from modelpact.storage.fetching import StorageUnavailableError

    with scratch_folder() as scratch:
        try:
            inspection = fetch_and_inspect(resource, model, scratch)
            files = read_sample_files(manifest, inspection, scratch, fetch=False)
        except ViolationError as error:
            yield from (check_spec(resource.spec), Finding.failed(ARTIFACT, error.violation))
            return
        except StorageUnavailableError as error:
            raise CannotCheckError.of(error.violation) from None
    yield from (check_spec(resource.spec, inspection.interface), *inspection.findings)
    yield from _check_examples(manifest, inspection.interface, files)


def _check_examples(
    manifest: Manifest, interface: ModelInterface | None, files: Mapping[str, bytes]
) -> Iterator[Finding]:
    """Check the samples and the recorded requests. `files` are the sample files beside the model."""
    verification = manifest.deployment().spec.verification
    if interface is None:
        given = {"Samples": verification.samples, "Clients": verification.requests}
        yield from (Finding.skipped(name, _NO_TERMS) for name in given if given[name])
        return
    if verification.samples:
        from modelpact.contract.samples import SampleFiles, read_samples

        found = read_samples(interface, verification, SampleFiles(files, manifest.config_map_samples()))
        if found.unavailable and not found.violations:
            yield Finding.skipped("Samples", f"the files of {', '.join(found.unavailable)} were not given")
        else:
            yield Finding.of("Samples", found.violations, "they conform to the contract; `verify` runs them")
    if verification.requests:
        from modelpact.contract.recordings import read_recordings

        faults = [
            fault for request in read_recordings(interface, verification) for fault in request.violations
        ]
        yield Finding.of("Clients", faults, "the requests conform to the contract; `verify` replays them")
