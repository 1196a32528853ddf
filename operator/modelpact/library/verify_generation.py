"""Running the suite of the protocol OpenAI for `verify`."""

from functools import partial

from modelpact.api.endpoint import Depth
from modelpact.api.generation import Generation
from modelpact.api.status import Report
from modelpact.contract.findings import Finding, is_fatal
from modelpact.library.errors import ModelpactError
from modelpact.library.event_loop import run_blocking
from modelpact.library.manifests import Manifest
from modelpact.library.progress import ProgressListener
from modelpact.probes.generation.context import GenerationInput
from modelpact.probes.generation.suite import SERVED_MODEL, unreached_report, verify_generation
from modelpact.protocols.endpoints import BadAddressError, ExternalServer
from modelpact.protocols.server import BusyError, UnreachableError
from modelpact.render.spec_checks import check_spec


def verify_chat_server(
    manifest: Manifest, server: ExternalServer, depth: Depth, progress: ProgressListener
) -> Report:
    """Verify the server of an EndpointContract. Raises ModelpactError for a bad address."""
    assert manifest.endpoint, "only an EndpointContract can have this protocol"
    spec, review = manifest.endpoint, check_spec(manifest.deployment().spec)
    if any(map(is_fatal, review.violations)):
        return unreached_report([review], manifest.waivers)
    params = GenerationInput(spec.generation or Generation(), spec.verification, depth, is_private=True)
    try:
        return run_blocking(verify_generation(params, server, review, partial(progress.step, "Probing")))
    except BadAddressError as error:
        raise ModelpactError(str(error)) from None
    except BusyError as error:
        wait = f"in {error.retry_after:.0f} s, as it asks" if error.retry_after else "later"
        return unchecked_report(manifest, f"{error}; try again {wait}")
    except UnreachableError as error:
        return unchecked_report(manifest, str(error))


def unchecked_report(manifest: Manifest, why: str) -> Report:
    """Return the report on a server that could not be checked."""
    findings = [check_spec(manifest.deployment().spec), Finding.inconclusive(SERVED_MODEL, why)]
    return unreached_report(findings, manifest.waivers)
