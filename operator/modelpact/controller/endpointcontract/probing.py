"""Finds the server that an EndpointContract names, and probes it once."""

from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from modelpact.api.deployment import ModelDeployment
from modelpact.api.endpoint import Depth, Endpoint, Protocol
from modelpact.controller.remote.connection import AddressResolver, ResolvedAddress, read_access
from modelpact.controller.remote.inference_services import InferenceServiceStatus
from modelpact.controller.remote.prober import Prober
from modelpact.kube.blockers import BlockedError, Blocker
from modelpact.kube.client import Api
from modelpact.kube.discovery import OptionalKinds
from modelpact.kube.kinds import INFERENCE_SERVICE
from modelpact.kube.workqueue import Key
from modelpact.probes.generation.context import GenerationInput
from modelpact.probes.verification import VerificationOutcome
from modelpact.protocols.endpoints import BadAddressError, ExternalServer
from modelpact.protocols.server import BusyError, MalformedReplyError, UnreachableError
from modelpact.render.spec_checks import plaintext_violation


@dataclass(frozen=True)
class EndpointProbeRequest:
    """Which server to probe, against which contract, and how thoroughly."""

    endpoint: Endpoint
    resource: ModelDeployment
    samples: Mapping[str, bytes]
    depth: Depth
    # With a verdict, a ModelMesh model on standby is not probed, since that would load it.
    has_verdict: bool
    # Set for the protocol OpenAI.
    generation: GenerationInput | None = None


@dataclass(frozen=True)
class EndpointProbeResult:
    """A conclusion, or the blocker that prevented one. With neither, the model was on standby."""

    conclusion: VerificationOutcome | None = None
    blocker: Blocker | None = None
    location: str = ""
    # Set if the blocker is that the server asks us to come back later.
    busy: BusyError | None = None


@dataclass(frozen=True)
class _ResolvedEndpoint:
    resolved: ResolvedAddress
    protocol: Protocol
    secure: bool
    path: str = ""
    published: InferenceServiceStatus | None = None


class EndpointProber:
    """Resolves an endpoint, reads its credentials, and verifies its server."""

    def __init__(self, api: Api, kinds: OptionalKinds, resolver: AddressResolver, prober: Prober) -> None:
        self._api, self._kinds, self._resolver, self._prober = api, kinds, resolver, prober

    async def probe(self, key: Key, request: EndpointProbeRequest) -> EndpointProbeResult:
        """Probe the server. One that may not or cannot be reached gives a blocker, and no violation."""
        endpoint = request.endpoint
        try:
            _forbid_plaintext(endpoint)
            found = await self._resolve(key.namespace, endpoint)
            _forbid_plaintext(endpoint, published_tls=found.secure)
            if request.has_verdict and found.published and found.published.is_standby:
                return EndpointProbeResult()
            scheme = "grpc" if found.protocol.is_grpc else "http"
            scheme += "s" if found.secure or endpoint.tls else ""
            server = ExternalServer(
                f"{scheme}://{found.resolved.address}{found.path}",
                found.protocol,
                request.resource.model_name,
                endpoint.version or "",
                await read_access(
                    self._api, key.namespace, found.resolved, endpoint.tls, endpoint.secret_ref
                ),
                behind_mesh=bool(found.published and found.published.on_mesh),
            )
            conclusion = await self._verify(key, request, server)
        except BlockedError as error:
            return EndpointProbeResult(blocker=error.blocker)
        except BadAddressError as error:
            return EndpointProbeResult(blocker=Blocker("BadAddress", str(error), stalls=True))
        except BusyError as error:
            return EndpointProbeResult(blocker=Blocker("Unreachable", str(error)), busy=error)
        except (UnreachableError, MalformedReplyError) as error:
            return EndpointProbeResult(blocker=Blocker("Unreachable", str(error)))
        return EndpointProbeResult(conclusion, location=found.resolved.description)

    async def _verify(
        self, key: Key, request: EndpointProbeRequest, server: ExternalServer
    ) -> VerificationOutcome:
        if request.generation:
            return await self._prober.probe_generation(key, request.resource, request.generation, server)
        return await self._prober.probe(
            key, request.resource, request.samples, server, request.depth, any_batching=True
        )

    async def _resolve(self, namespace: str, endpoint: Endpoint) -> _ResolvedEndpoint:
        if url := endpoint.url:
            parts = urlsplit(url)
            protocol = endpoint.protocol or Protocol.of(url)
            resolved = await self._resolver.resolve_url(namespace, url)
            return _ResolvedEndpoint(resolved, protocol, parts.scheme.endswith("s"), parts.path)
        if service := endpoint.service_ref:
            resolved = await self._resolver.resolve_service(namespace, service.name, service.port)
            return _ResolvedEndpoint(resolved, endpoint.protocol or Protocol.V2_HTTP, secure=False)
        assert endpoint.inference_service_ref, "the schema asks for one of the three"
        return await self._from_status(namespace, endpoint.inference_service_ref.name, endpoint.protocol)

    async def _from_status(self, namespace: str, name: str, protocol: Protocol | None) -> _ResolvedEndpoint:
        """Resolve the address that an InferenceService publishes in its status."""
        manifest = await self._kinds.find(INFERENCE_SERVICE, namespace, name)
        if manifest is None:
            raise UnreachableError(f"there is no InferenceService {name}")
        published = InferenceServiceStatus.of(manifest)
        # ModelMesh's REST proxy refuses some dtypes.
        protocol = protocol or (Protocol.V2_GRPC if published.on_mesh else Protocol.V2_HTTP)
        url = published.grpc if protocol.is_grpc else published.http
        if not url or (published.on_mesh and not published.answers):
            state = f" ({published.active})" if published.active else ""
            why = f": {published.message}" if published.message else ""
            raise UnreachableError(f"the InferenceService {name} is not serving{state}{why}")
        resolved = await self._resolver.resolve_url(namespace, url, published=True)
        secure = published.is_secure or url.startswith(("https:", "grpcs:"))
        return _ResolvedEndpoint(resolved, protocol, secure, published=published)


def _forbid_plaintext(endpoint: Endpoint, published_tls: bool | None = None) -> None:
    """Raise BlockedError if the endpoint's Secret would be sent in plain text."""
    if fault := plaintext_violation(endpoint, published_tls=published_tls):
        raise BlockedError(Blocker("CredentialsUnusable", f"{fault.message}. Fix: {fault.fix}", stalls=True))
