"""Running the suite of the protocol OpenAI for `verify`."""

from modelpact.api.endpoint import Depth
from modelpact.api.generation import Generation
from modelpact.api.status import Report
from modelpact.contract.findings import Finding, is_fatal
from modelpact.library.endpoint_options import EndpointOptions
from modelpact.library.errors import ModelpactError
from modelpact.library.event_loop import run_blocking
from modelpact.library.manifests import Manifest
from modelpact.library.progress import ProgressListener
from modelpact.probes.generation.context import GenerationInput
from modelpact.probes.generation.suite import SERVED_MODEL, unreached_report, verify_generation
from modelpact.protocols.endpoints import BadAddressError
from modelpact.protocols.server import BusyError, UnreachableError
from modelpact.render.spec_checks import check_spec


def verify_chat_server(manifest: Manifest, options: EndpointOptions, progress: ProgressListener) -> Report:
    """Verify the server of an EndpointContract. Raises ModelpactError for a bad address."""
    server, depth = options.server(manifest), options.depth(manifest)
    assert manifest.endpoint, "only an EndpointContract can have this protocol"
    assert server, "an EndpointContract has no local Triton"
    spec, review = manifest.endpoint, check_spec(manifest.deployment().spec)
    if any(map(is_fatal, review.violations)):
        return unreached_report([review], manifest.waivers)
    params = GenerationInput(spec.generation or Generation(), spec.verification, depth, is_private=True)
    if depth is Depth.LIGHT and params.generation.context_length:
        progress.message("The light suite does not measure contextLength")
    started = [SERVED_MODEL]

    def starting(check: str) -> None:
        started.append(check)
        progress.step("Probing", check)

    try:
        return run_blocking(verify_generation(params, server, review, starting))
    except BadAddressError as error:
        raise ModelpactError(str(error)) from None
    except BusyError as error:
        wait = f"in {error.retry_after:.0f} s, as it asks" if error.retry_after else "later"
        return unchecked_report(manifest, f"{error}; try again {wait}", started[-1])
    except UnreachableError as error:
        return unchecked_report(manifest, str(error), started[-1])


def unchecked_report(manifest: Manifest, why: str, check: str = SERVED_MODEL) -> Report:
    """Return the report of a run that could not get past a check."""
    findings = [check_spec(manifest.deployment().spec), Finding.inconclusive(check, why)]
    return unreached_report(findings, manifest.waivers)
