"""The checks that need no server. NumPy and storage clients are slow to import, so they load on demand."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from modelpact.api.status import Report
from modelpact.api.targets import DEFAULT_TRITON_IMAGE
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.findings import ARTIFACT, SAMPLES, Finding, build_report, is_fatal
from modelpact.contract.interface import ModelInterface
from modelpact.library.errors import CannotCheckError
from modelpact.library.images import image_findings, with_image
from modelpact.library.manifests import Manifest
from modelpact.library.membership import check_membership
from modelpact.library.references import check_references
from modelpact.render.defaults import Defaults
from modelpact.render.spec_checks import check_pool_spec, check_spec, declared_interface

_NO_TERMS = "spec.contract is left out, and there is no model to read it from"


def lint_manifest(manifest: Manifest, model: Path | None, triton_image: str = DEFAULT_TRITON_IMAGE) -> Report:
    """Check a resource and, if given, its model's files. `triton_image` is the operator's default."""
    defaults = Defaults(triton_image=triton_image)
    if manifest.faults:
        return manifest.with_file_warnings(manifest.fault_report())
    references = check_references(manifest)
    if manifest.pool:
        findings = [check_pool_spec(manifest.pool.spec), *image_findings(manifest, defaults, None)]
        return manifest.with_file_warnings(build_report([*findings, *references]))
    resource = manifest.deployment()
    findings, membership = [check_spec(resource.spec)], []
    if manifest.is_openai:
        findings.append(Finding.skipped("Inference", "only `verify` sends chats"))
        if model:
            findings.append(
                Finding.skipped(ARTIFACT, "the protocol OpenAI has no files, so --model is not read")
            )
    elif not any(is_fatal(fault) for finding in (*findings, *references) for fault in finding.violations):
        if model:
            findings = list(_check_with_model(manifest, model, defaults))
        else:
            findings += image_findings(manifest, defaults, None)
            findings.append(Finding.skipped(ARTIFACT, "give --model PATH to check the model's files too"))
            findings += _check_examples(manifest, declared_interface(resource.spec), {})
        membership = check_membership(resource, manifest.index)
    report = build_report([*findings, *references, *membership], resource.spec.verification.waive)
    return manifest.with_file_warnings(report)


def _check_with_model(manifest: Manifest, model: Path, defaults: Defaults) -> Iterator[Finding]:
    from modelpact.library.model_files import fetch_and_inspect, read_sample_files, scratch_folder
    from modelpact.storage.fetching import StorageUnavailableError

    resource = manifest.deployment()
    with scratch_folder() as scratch:
        try:
            inspection = fetch_and_inspect(with_image(manifest, defaults), model, scratch)
            files = read_sample_files(manifest, inspection, scratch, fetch=False)
        except ViolationError as error:
            yield from (check_spec(resource.spec), *image_findings(manifest, defaults, None))
            yield Finding.failed(ARTIFACT, error.violation)
            return
        except StorageUnavailableError as error:
            raise CannotCheckError.of(error.violation) from None
    yield check_spec(resource.spec, inspection.interface)
    yield from (*image_findings(manifest, defaults, inspection), *inspection.findings)
    yield from _check_examples(manifest, inspection.interface, files)


def _check_examples(
    manifest: Manifest, interface: ModelInterface | None, files: Mapping[str, bytes]
) -> Iterator[Finding]:
    """Check the samples and the recorded requests. `files` are the sample files beside the model."""
    verification = manifest.deployment().spec.verification
    if interface is None:
        given = {SAMPLES: verification.samples, "Clients": verification.requests}
        yield from (Finding.skipped(name, _NO_TERMS) for name in given if given[name])
        return
    if verification.samples:
        from modelpact.contract.samples import SampleFiles, read_samples

        found = read_samples(interface, verification, SampleFiles(files, manifest.config_map_samples()))
        if found.unavailable and not found.violations:
            yield Finding.skipped(SAMPLES, f"the files of {', '.join(found.unavailable)} were not given")
        else:
            yield Finding.of(SAMPLES, found.violations, "they conform to the contract; `verify` runs them")
    if verification.requests:
        from modelpact.contract.recordings import read_recordings

        faults = [
            fault for request in read_recordings(interface, verification) for fault in request.violations
        ]
        yield Finding.of("Clients", faults, "the requests conform to the contract; `verify` replays them")
