"""Resolves a Service or a URL to an address that the operator may connect to."""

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
class ResolvedAddress:
    """Where to connect, and what the server there is called."""

    # HOST:PORT.
    address: str
    # The name for TLS and the Host header, where that is not the host in the address.
    name: str | None
    # As a Secret's annotation names it: service/NAME, or a host.
    destination: str
    # For messages.
    description: str


class AddressResolver:
    """Resolves addresses. Raises BlockedError for a forbidden one, and UnreachableError for a missing one."""

    def __init__(self, api: Api, allowed: AllowedHosts) -> None:
        self._api, self._allowed = api, allowed

    async def resolve_url(self, namespace: str, url: str, *, published: bool = False) -> ResolvedAddress:
        """Resolve a URL. A `published` one, from a status, may name a Service of this namespace unlisted."""
        try:
            parts = urlsplit(url)
            host, port = parts.hostname or "", parts.port or (80 if parts.scheme == "http" else 443)
        except ValueError as error:
            message = f"{url} is not a valid URL: {error}"
            raise BlockedError(Blocker("BadAddress", message, stalls=True)) from None
        service = own_service(host, namespace)
        if not (published and service):
            self._require_allowed(host, port, f"the host {host}")
        if service:
            return await self.resolve_service(namespace, service, port, host)
        return ResolvedAddress(_host_port(host, port), None, host, _host_port(host, port))

    async def resolve_service(
        self, namespace: str, name: str, port: int | str | None, server_name: str | None = None
    ) -> ResolvedAddress:
        """Resolve a Service to its newest ready pod. One that selects no pods must be an allowed host."""
        service = await self._api.find(SERVICE.path(namespace, name))
        if service is None:
            raise UnreachableError(f"there is no Service {name}")
        spec, server_name = service["spec"], server_name or f"{name}.{namespace}.svc"
        if spec.get("type") == "ExternalName":
            host = spec["externalName"]
            number = port if isinstance(port, int) else _select_port(service, port)["port"]
            self._require_allowed(host, number, f"the Service {name} is an alias of {host}, which")
            return ResolvedAddress(
                _host_port(host, number), server_name, host, f"{host}, by way of the Service {name}"
            )
        chosen = _select_port(service, port)
        if not spec.get("selector"):
            # Its endpoints are whatever addresses somebody has written down.
            host = f"{name}.{namespace}.svc"
            self._require_allowed(host, chosen["port"], f"the Service {name} has no selector, and {host}")
            return ResolvedAddress(_host_port(host, chosen["port"]), server_name, host, f"the Service {name}")
        pods = await self._api.select(POD.path(namespace), spec["selector"])
        return _newest_ready_pod(name, chosen, list(filter(is_alive, pods)), server_name)

    def _require_allowed(self, host: str, port: int, subject: str) -> None:
        if not self._allowed.allow(host, port):
            message = (
                f"{subject} is not among the hosts that the operator may connect to; use a Service that "
                f"selects pods of this namespace, or ask an administrator to add {_host_port(host, port)} to "
                "the chart's endpoints.allowedHosts"
            )
            raise BlockedError(Blocker("HostNotAllowed", message, stalls=True))


def _select_port(service: Json, wanted: int | str | None) -> Json:
    ports: list[Json] = service["spec"].get("ports") or []
    found = [port for port in ports if wanted in (port["port"], port.get("name"))] if wanted else ports
    if len(found) != 1:
        listed = ", ".join(f"{port.get('name', '')} {port['port']}".strip() for port in ports) or "none"
        what = f"has no port {wanted}" if wanted else "does not have exactly one port, so name one"
        message = f"the Service {service['metadata']['name']} {what}; its ports are {listed}"
        raise BlockedError(Blocker("PortNotFound", message, stalls=True))
    return found[0]


def _newest_ready_pod(service: str, port: Json, pods: list[Json], server_name: str) -> ResolvedAddress:
    """Choose one pod for a whole run, or statistics would prove nothing. The newest has the latest model."""
    target = port.get("targetPort", port["port"])
    for manifest in sorted(pods, key=_creation_order, reverse=True):
        pod = Pod.of(manifest)
        containers = (*manifest["spec"]["containers"], *manifest["spec"].get("initContainers", ()))
        declared = (entry for container in containers for entry in container.get("ports", ()))
        named = {entry.get("name"): entry["containerPort"] for entry in declared}
        number = target if isinstance(target, int) else named.get(target)
        if pod.ready and pod.address and number:
            description = f"the pod {pod.name} of the Service {service}"
            return ResolvedAddress(
                _host_port(pod.address, number), server_name, f"service/{service}", description
            )
    raise UnreachableError(
        f"the Service {service} has no ready pod with the port {target} on the pod network"
    )


def _creation_order(pod: Json) -> tuple[str, str]:
    return pod["metadata"]["creationTimestamp"], pod["metadata"]["name"]


def _host_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
