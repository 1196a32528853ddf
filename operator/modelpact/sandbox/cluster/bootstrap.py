"""What a cluster needs before the operator can run in it: the CRDs, and an account with its permissions."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from modelpact.api import crd
from modelpact.api.schema import Json
from modelpact.controller.permissions import RULES
from modelpact.kube.client import Api, ApiError
from modelpact.sandbox.cluster.pki import LIFETIME

NAMESPACE, ACCOUNT = "modelpact-system", "modelpact"

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
RBAC = "rbac.authorization.k8s.io"


async def wait_until(api: Api, path: str, holds: Callable[[Json], bool] = lambda _: True) -> None:
    """Wait until `path` can be read, and `holds` is true of the object."""
    while True:
        with suppress(ApiError):
            if holds(await api.get(path)):
                return
        await asyncio.sleep(0.1)


async def install_crds(api: Api) -> None:
    """Create the CRDs, and wait until each is established."""
    for definition in crd.definitions():
        await api.create(CRDS, definition)
        await wait_until(api, f"{CRDS}/{definition['metadata']['name']}", _established)


async def operator_token(api: Api) -> str:
    """Create the operator's ServiceAccount and role, and return a token for it."""
    accounts = f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts"
    named: Json = {"metadata": {"name": ACCOUNT}}
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": ACCOUNT},
        "subjects": [{"kind": "ServiceAccount", "name": ACCOUNT, "namespace": NAMESPACE}],
    }
    await api.create("/api/v1/namespaces", {"metadata": {"name": NAMESPACE}})
    await api.create(accounts, named)
    await api.create(f"/apis/{RBAC}/v1/clusterroles", named | {"rules": RULES})
    await api.create(f"/apis/{RBAC}/v1/clusterrolebindings", named | binding)
    request = {"spec": {"expirationSeconds": int(LIFETIME.total_seconds())}}
    return str((await api.create(f"{accounts}/{ACCOUNT}/token", request))["status"]["token"])


def _established(definition: Json) -> bool:
    conditions = definition["status"].get("conditions") or []
    return any(item["type"] == "Established" and item["status"] == "True" for item in conditions)
