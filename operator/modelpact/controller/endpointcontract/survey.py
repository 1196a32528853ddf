"""One look at a server that someone else deploys: find it, and probe it."""

from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from modelpact.api.deployment import ModelDeployment
from modelpact.api.endpoint import Depth, Endpoint, Protocol
from modelpact.controller.remote.credentials import access_to
from modelpact.controller.remote.inference_services import Published
from modelpact.controller.remote.prober import Prober
from modelpact.controller.remote.routes import Route, Router
from modelpact.kube.blockers import Blocker
from modelpact.kube.children import BlockedError
from modelpact.kube.client import Api
from modelpact.kube.discovery import OptionalKinds
from modelpact.kube.kinds import INFERENCE_SERVICE
from modelpact.kube.workqueue import Key
from modelpact.probes.verification import Conclusion
from modelpact.protocols.endpoints import BadAddressError
from modelpact.protocols.external import ExternalServer
from modelpact.protocols.server import MalformedReplyError, UnreachableError
from modelpact.render.credentials import plaintext_fault


@dataclass(frozen=True)
class Errand:
    endpoint: Endpoint
    resource: ModelDeployment
    samples: Mapping[str, bytes]
    depth: Depth
    # There is a verdict already, so a model on standby is left asleep.
    routine: bool


@dataclass(frozen=True)
class Survey:
    """With neither a conclusion nor an obstacle, the model was asleep."""

    conclusion: Conclusion | None = None
    blocker: Blocker | None = None
    where: str = ""


@dataclass(frozen=True)
class _Found:
    route: Route
    protocol: Protocol
    secure: bool
    path: str = ""
    published: Published | None = None


class Surveyor:
    def __init__(self, api: Api, kinds: OptionalKinds, router: Router, prober: Prober) -> None:
        self._api, self._kinds, self._router, self._prober = api, kinds, router, prober

    async def survey(self, key: Key, errand: Errand) -> Survey:
        endpoint = errand.endpoint
        try:
            _require_protected(endpoint)
            found = await self._find(key.namespace, endpoint)
            _require_protected(endpoint, published_tls=found.secure)
            if errand.routine and found.published and found.published.is_standby:
                return Survey()
            scheme = "grpc" if found.protocol.is_grpc else "http"
            scheme += "s" if found.secure or endpoint.tls else ""
            target = ExternalServer(
                f"{scheme}://{found.route.address}{found.path}",
                found.protocol,
                errand.resource.model_name,
                endpoint.version or "",
                await access_to(self._api, key.namespace, found.route, endpoint.tls, endpoint.secret_ref),
                behind_mesh=bool(found.published and found.published.on_mesh),
            )
            conclusion = await self._prober.probe(
                key, errand.resource, errand.samples, target, errand.depth, any_batching=True
            )
        except BlockedError as obstruction:
            return Survey(blocker=obstruction.blocker)
        except BadAddressError as error:
            return Survey(blocker=Blocker("BadAddress", str(error), stalls=True))
        except (UnreachableError, MalformedReplyError) as error:
            return Survey(blocker=Blocker("Unreachable", str(error)))
        return Survey(conclusion, where=found.route.description)

    async def _find(self, namespace: str, endpoint: Endpoint) -> _Found:
        if url := endpoint.url:
            parts = urlsplit(url)
            protocol = endpoint.protocol or Protocol.of(url)
            route = await self._router.to_url(namespace, url)
            return _Found(route, protocol, parts.scheme.endswith("s"), parts.path)
        if service := endpoint.service_ref:
            route = await self._router.to_service(namespace, service.name, service.port)
            return _Found(route, endpoint.protocol or Protocol.V2_HTTP, secure=False)
        assert endpoint.inference_service_ref, "the schema asks for one of the three"
        return await self._by_status(namespace, endpoint.inference_service_ref.name, endpoint.protocol)

    async def _by_status(self, namespace: str, name: str, protocol: Protocol | None) -> _Found:
        manifest = await self._kinds.find(INFERENCE_SERVICE, namespace, name)
        if manifest is None:
            raise UnreachableError(f"there is no InferenceService {name}")
        published = Published.of(manifest)
        # ModelMesh's REST proxy refuses some dtypes.
        protocol = protocol or (Protocol.V2_GRPC if published.on_mesh else Protocol.V2_HTTP)
        url = published.grpc if protocol.is_grpc else published.http
        if not url or (published.on_mesh and not published.answers):
            state = f" ({published.active})" if published.active else ""
            why = f": {published.message}" if published.message else ""
            raise UnreachableError(f"the InferenceService {name} is not serving{state}{why}")
        route = await self._router.to_url(namespace, url, published=True)
        secure = published.is_secure or url.startswith(("https:", "grpcs:"))
        return _Found(route, protocol, secure, published=published)


def _require_protected(endpoint: Endpoint, published_tls: bool | None = None) -> None:
    """Raise BlockedError if the endpoint's Secret would be sent in plain text."""
    if fault := plaintext_fault(endpoint, published_tls=published_tls):
        raise BlockedError(Blocker("CredentialsUnusable", f"{fault.message}. Fix: {fault.fix}", stalls=True))
