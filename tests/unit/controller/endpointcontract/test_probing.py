"""An InferenceService's status decides whether its Secret would travel under TLS."""

import pytest

from modelpact.api.endpoint import Depth, Endpoint
from modelpact.controller.endpointcontract.probing import EndpointProber, EndpointProbeRequest
from modelpact.controller.remote.connection import AddressResolver, AllowedHosts
from modelpact.kube.workqueue import Key
from tests.unit.controller.remote.test_remote import secret
from tests.unit.operations.specs import resource


class Publishing:
    def __init__(self, url):
        self.url = url

    async def find(self, *_):
        return {"metadata": {}, "status": {"url": self.url}}


class Recording:
    """A prober that sends nothing, and keeps each address."""

    def __init__(self):
        self.urls = []

    async def probe(self, key, resource, samples, target, depth, **_):
        self.urls.append(target.url)


@pytest.mark.parametrize(
    ("published", "fields", "probed"),
    [
        ("http://other.example", {}, []),
        ("http://other.example", {"protocol": "V2Grpc"}, []),
        ("https://other.example", {}, ["https://other.example:443"]),
        ("http://other.example", {"tls": {}}, ["https://other.example:80"]),
        ("http://other.example", {"allowPlaintextCredentials": True}, ["http://other.example:80"]),
    ],
)
async def test_a_secret_goes_to_an_inference_service_only_under_tls_or_by_consent(published, fields, probed):
    api, prober = secret({"Authorization": "Bearer sesame"}), Recording()
    endpoints = EndpointProber(
        api, Publishing(published), AddressResolver(api, AllowedHosts(["other.example"])), prober
    )
    references = {"inferenceServiceRef": {"name": "theirs"}, "secretRef": {"name": "token"}}
    request = EndpointProbeRequest(
        Endpoint.model_validate(references | fields), resource(), {}, Depth.LIGHT, False
    )

    result = await endpoints.probe(Key("EndpointContract", "team", "model"), request)

    assert prober.urls == probed
    assert (result.blocker and result.blocker.reason) == (None if probed else "CredentialsUnusable")
