"""A thin client of the Kubernetes API, on plain dicts."""

import json
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from urllib.parse import urlencode

import aiohttp

from modelpact.api.names import API_VERSION, MANAGER
from modelpact.api.schema import Json

MERGE = "application/merge-patch+json"
STRATEGIC_MERGE = "application/strategic-merge-patch+json"
JSON_PATCH = "application/json-patch+json"


@dataclass(frozen=True)
class Kind:
    api_version: str
    name: str
    plural: str

    def path(self, namespace: str | None, name: str | None = None) -> str:
        root = f"/apis/{self.api_version}" if "/" in self.api_version else f"/api/{self.api_version}"
        scope = f"/namespaces/{namespace}" if namespace else ""
        return f"{root}{scope}/{self.plural}" + (f"/{name}" if name else "")


MODEL_DEPLOYMENT = Kind(API_VERSION, "ModelDeployment", "modeldeployments")
MODEL_POOL = Kind(API_VERSION, "ModelPool", "modelpools")
ENDPOINT_CONTRACT = Kind(API_VERSION, "EndpointContract", "endpointcontracts")
INFERENCE_SERVICE = Kind("serving.kserve.io/v1beta1", "InferenceService", "inferenceservices")
SERVING_RUNTIME = Kind("serving.kserve.io/v1alpha1", "ServingRuntime", "servingruntimes")
JOB = Kind("batch/v1", "Job", "jobs")
SECRET = Kind("v1", "Secret", "secrets")
DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments")
SERVICE = Kind("v1", "Service", "services")
CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
POD = Kind("v1", "Pod", "pods")
EVENT = Kind("v1", "Event", "events")
LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases")


class ApiError(Exception):
    """A refusal, or with status 0 an API server that could not be reached."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Api:
    def __init__(self, session: aiohttp.ClientSession, server: str = "") -> None:
        self._session = session
        self._server = server.rstrip("/")

    async def get(self, path: str) -> Json:
        return await self._call("GET", path)

    async def find(self, path: str) -> Json | None:
        try:
            return await self.get(path)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    async def exists(self, path: str) -> bool:
        """Only the object's metadata is sent."""
        try:
            await self._call(
                "GET", path, accept="application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
            )
        except ApiError as error:
            if error.status == 404:
                return False
            raise
        return True

    async def select(self, path: str, labels: Mapping[str, str]) -> list[Json]:
        query = urlencode({"labelSelector": ",".join(f"{key}={value}" for key, value in labels.items())})
        return list((await self.get(f"{path}?{query}"))["items"])

    async def create(self, path: str, body: Json) -> Json:
        return await self._call("POST", f"{path}?fieldManager={MANAGER}", body)

    async def patch(self, path: str, body: Json | list[Json], content_type: str = STRATEGIC_MERGE) -> Json:
        return await self._call("PATCH", path, body, content_type)

    async def apply(self, path: str, body: Json) -> Json:
        query = f"fieldManager={MANAGER}&force=true"
        return await self._call("PATCH", f"{path}?{query}", body, "application/apply-patch+yaml")

    async def delete(self, path: str, options: Json) -> Json:
        return await self._call("DELETE", path, options)

    async def watch(self, query: str, version: str) -> AsyncIterator[Json]:
        url = f"{self._server}{query}&watch=true&resourceVersion={version}"
        async with self._session.get(url, timeout=aiohttp.ClientTimeout(), raise_for_status=True) as response:
            async for line in response.content:
                event = json.loads(line)
                if event["type"] == "ERROR":
                    raise ApiError(event["object"]["code"], event["object"]["message"])
                yield event

    async def _call(
        self,
        method: str,
        path: str,
        body: Json | list[Json] | None = None,
        content_type: str = "application/json",
        accept: str = "*/*",
    ) -> Json:
        # An apply is parsed as YAML, which does not know JSON's surrogate pairs.
        data = None if body is None else json.dumps(body, ensure_ascii=False).encode(errors="replace")
        headers = {"Content-Type": content_type, "Accept": accept}
        try:
            async with self._session.request(
                method, self._server + path, data=data, headers=headers
            ) as response:
                is_json = response.content_type == "application/json"
                answer: Json = await response.json() if is_json else {"message": await response.text()}
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ApiError(0, f"cannot reach the API server: {str(error) or 'timed out'}") from error
        if not response.ok:
            raise ApiError(response.status, answer.get("message", ""))
        return answer
