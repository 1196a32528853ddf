"""From a Service or an address to what the operator may dial."""

from dataclasses import dataclass
from urllib.parse import urlsplit

from modelpact.api.schema import Json
from modelpact.controller.pods import Pod, is_alive
from modelpact.controller.remote.hosts import AllowedHosts, own_service
from modelpact.kube.blockers import Blocker
from modelpact.kube.children import BlockedError
from modelpact.kube.client import Api
from modelpact.kube.kinds import POD, SERVICE
from modelpact.protocols.server import UnreachableError


@dataclass(frozen=True)
class Route:
    # HOST:PORT, to dial.
    address: str
    # What the server is called, where that is not the host dialled.
    name: str | None
    # As a Secret's annotation names it: service/NAME, or a host.
    destination: str
    description: str


class Router:
    """Raises BlockedError for what may not be dialled, and Unreachable for what is not there."""

    def __init__(self, api: Api, allowed: AllowedHosts) -> None:
        self._api, self._allowed = api, allowed

    async def to_url(self, namespace: str, url: str, *, published: bool = False) -> Route:
        """A `published` address is from a status, and needs no permission if it is the namespace's own."""
        try:
            parts = urlsplit(url)
            host, port = parts.hostname or "", parts.port or (80 if parts.scheme == "http" else 443)
        except ValueError as error:
            raise BlockedError(Blocker("BadAddress", f"{url} is no address: {error}", stalls=True)) from None
        service = own_service(host, namespace)
        if not (published and service):
            self._require_allowed(host, port, f"the host {host}")
        if service:
            return await self.to_service(namespace, service, port, host)
        return Route(_joined(host, port), None, host, _joined(host, port))

    async def to_service(
        self, namespace: str, name: str, port: int | str | None, called: str | None = None
    ) -> Route:
        service = await self._api.find(SERVICE.path(namespace, name))
        if service is None:
            raise UnreachableError(f"there is no Service {name}")
        spec, called = service["spec"], called or f"{name}.{namespace}.svc"
        if spec.get("type") == "ExternalName":
            host = spec["externalName"]
            number = port if isinstance(port, int) else _port(service, port)["port"]
            self._require_allowed(host, number, f"the Service {name} is an alias of {host}, which")
            return Route(_joined(host, number), called, host, f"{host}, by way of the Service {name}")
        chosen = _port(service, port)
        if not spec.get("selector"):
            # Its endpoints are whatever addresses somebody has written down.
            host = f"{name}.{namespace}.svc"
            self._require_allowed(host, chosen["port"], f"the Service {name} has no selector, and {host}")
            return Route(_joined(host, chosen["port"]), called, host, f"the Service {name}")
        pods = await self._api.select(POD.path(namespace), spec["selector"])
        return _to_pod(name, chosen, list(filter(is_alive, pods)), called)

    def _require_allowed(self, host: str, port: int, subject: str) -> None:
        if not self._allowed.allow(host, port):
            message = (
                f"{subject} is not among the hosts that the operator may dial; use a Service that selects "
                f"pods of this namespace, or ask an administrator to add {_joined(host, port)} to "
                "the chart's endpoints.allowedHosts"
            )
            raise BlockedError(Blocker("HostNotAllowed", message, stalls=True))


def _port(service: Json, wanted: int | str | None) -> Json:
    ports: list[Json] = service["spec"].get("ports") or []
    found = [each for each in ports if wanted in (each["port"], each.get("name"))] if wanted else ports
    if len(found) != 1:
        listed = ", ".join(f"{each.get('name', '')} {each['port']}".strip() for each in ports) or "none"
        what = f"has no port {wanted}" if wanted else "does not have exactly one port, so name one"
        message = f"the Service {service['metadata']['name']} {what}; its ports are {listed}"
        raise BlockedError(Blocker("PortNotFound", message, stalls=True))
    return found[0]


def _to_pod(service: str, port: Json, pods: list[Json], called: str) -> Route:
    """One pod takes the whole run, or its statistics would prove nothing. The newest has the latest model."""
    target = port.get("targetPort", port["port"])
    for manifest in sorted(pods, key=_age, reverse=True):
        pod = Pod.of(manifest)
        containers = (*manifest["spec"]["containers"], *manifest["spec"].get("initContainers", ()))
        named = {
            each.get("name"): each["containerPort"] for one in containers for each in one.get("ports", ())
        }
        number = target if isinstance(target, int) else named.get(target)
        if pod.ready and pod.address and number:
            description = f"the pod {pod.name} of the Service {service}"
            return Route(_joined(pod.address, number), called, f"service/{service}", description)
    raise UnreachableError(
        f"the Service {service} has no ready pod with the port {target} on the pod network"
    )


def _age(pod: Json) -> tuple[str, str]:
    return pod["metadata"]["creationTimestamp"], pod["metadata"]["name"]


def _joined(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
