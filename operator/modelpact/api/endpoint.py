"""The EndpointContract kind."""

import re
from collections.abc import Callable
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field, PlainValidator, WithJsonSchema

from modelpact.api.contract import Batching, Contract
from modelpact.api.deployment import MODEL_NAME, Model, ModelDeployment, Resource, Spec
from modelpact.api.generation import Generation
from modelpact.api.pods import Reference
from modelpact.api.scalars import INT_OR_STRING, Flag, NameOrNumber, ObjectName, matching
from modelpact.api.schema import Rule, Schema, at_most_one
from modelpact.api.status import Status
from modelpact.api.targets import Tls
from modelpact.api.verification import Verification

Url = Annotated[
    str,
    *matching(
        r"(grpc|http)s?://([-A-Za-z0-9.]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?(/[-A-Za-z0-9._~/]*)?",
        "grpc://, grpcs://, http:// or https:// and a host, with no user name or query",
        1024,
    ),
]
# LLM servers call a model by its repository, its tag or its path.
ServedName = Annotated[str, *matching(r"[^\x00-\x1f]+", "a name on one line", 256)]


def _port(value: object) -> int | str:
    named = isinstance(value, str) and 0 < len(value) <= 63
    if isinstance(value, int | str) and (named or (type(value) is int and 0 < value < 2**16)):
        return value
    raise ValueError("must be a port's number or its name")


_PORT_SCHEMA = INT_OR_STRING | {"maxLength": 63, "minimum": 1, "maximum": 2**16 - 1}
Port = Annotated[int | str, PlainValidator(_port), WithJsonSchema(_PORT_SCHEMA)]


class Protocol(StrEnum):
    """The inference protocol of a running server."""

    V2_GRPC = "V2Grpc"
    V2_HTTP = "V2Http"
    ONNX_RUNTIME_SERVER = "OnnxRuntimeServer"
    PADDLE_SERVING = "PaddleServing"
    OPENAI = "OpenAI"

    @classmethod
    def of(cls, url: str) -> "Protocol":
        """Return the protocol that an address implies, where none is declared."""
        return cls.V2_GRPC if url.startswith("grpc") else cls.V2_HTTP

    @property
    def is_grpc(self) -> bool:
        return self is Protocol.V2_GRPC

    @property
    def has_metadata(self) -> bool:
        return self.startswith("V2")


class Depth(StrEnum):
    """How much of the suite runs against a running server."""

    LIGHT = "Light"
    FULL = "Full"


class ServiceReference(Schema):
    """A port of a Service."""

    name: ObjectName = Field(description="A Service in the resource's namespace.")
    port: Port | None = Field(
        None, description="Its port, by number or name. It may be left out if there is one."
    )


class Endpoint(Schema):
    """`spec.endpoint`: a server, and a model on it."""

    rules = (
        at_most_one("service_ref", "inference_service_ref", "url", required=True),
        Rule(
            "a Service does not say what it speaks, so serviceRef needs protocol",
            "!has(self.serviceRef) || has(self.protocol)",
            lambda self: not self.service_ref or self.protocol is not None,
            field="protocol",
        ),
        Rule(
            "V2Grpc goes with a url of grpc:// or grpcs://, and the others with http:// or https://",
            "!has(self.url) || !has(self.protocol) || "
            "self.url.startsWith('grpc') == (self.protocol == 'V2Grpc')",
            lambda self: (
                not (self.url and self.protocol) or self.url.startswith("grpc") == self.protocol.is_grpc
            ),
            field="protocol",
        ),
        Rule(
            "with tls, the url must start with grpcs:// or https://",
            "!has(self.url) || !has(self.tls) || self.url.matches('^(grpc|http)s:')",
            lambda self: not (self.url and self.tls) or self.url.startswith(("grpcs:", "https:")),
            field="tls",
        ),
        Rule(
            "must be a name of up to 128 letters, digits, dots, - and _, unless the protocol is OpenAI",
            "!has(self.model) || (has(self.protocol) && self.protocol == 'OpenAI') || "
            f"(self.model.size() <= 128 && self.model.matches('^{MODEL_NAME}$'))",
            lambda self: (
                not self.model
                or self.protocol is Protocol.OPENAI
                or (len(self.model) <= 128 and bool(re.fullmatch(MODEL_NAME, self.model)))
            ),
            field="model",
        ),
    )

    service_ref: ServiceReference | None = Field(
        None, description="A Service. One of its ready pods is probed."
    )
    inference_service_ref: Reference | None = Field(
        None, description="A KServe or ModelMesh InferenceService, whose status gives the address."
    )
    url: Url | None = Field(None, description="Any other server, if the administrator allows its host.")
    protocol: Protocol | None = Field(
        None, description="What the server speaks. By default V2, over the transport that its address names."
    )
    model: ServedName | None = Field(
        None,
        description="What the server calls it. By default, the InferenceService's name or the resource's.",
    )
    version: NameOrNumber | None = Field(
        None, description="The version to ask for. By default, the server chooses."
    )
    tls: Tls | None = Field(None, description="Use TLS. `{}` trusts the system's authorities.")
    secret_ref: Reference | None = Field(
        None, description="A Secret whose keys and values are sent as headers, such as Authorization."
    )
    allow_plaintext_credentials: Flag = Field(
        False, description="Send that Secret without TLS, as inside a service mesh that encrypts the traffic."
    )


_IS_OPENAI = "(has(self.endpoint.protocol) && self.endpoint.protocol == 'OpenAI')"


def _not_with_openai(
    field: str, message: str, is_set: Callable[["EndpointSpec"], object], condition: str = "true"
) -> Rule:
    """Make a rule that refuses a field with the protocol OpenAI. `condition` narrows it, in CEL."""
    steps = field.split(".")
    present = " && ".join(f"has(self.{'.'.join(steps[: depth + 1])})" for depth in range(len(steps)))
    return Rule(
        message,
        f"!({_IS_OPENAI} && {present} && {condition})",
        lambda self: not (self.is_openai and is_set(self)),
        field=field,
    )


_TENSOR_FIELDS = (
    _not_with_openai(
        "contract", "the protocol OpenAI has no tensors: use generation", lambda spec: spec.contract
    ),
    _not_with_openai(
        "batching",
        "the protocol OpenAI does not show how a server batches: leave this out",
        lambda spec: spec.batching,
    ),
    _not_with_openai(
        "endpoint.version",
        "the protocol OpenAI has no versions: give the model's whole name as model",
        lambda spec: spec.endpoint.version,
    ),
    _not_with_openai(
        "verification.samples",
        "samples are tensors, and the protocol OpenAI has none: use generation.prompts",
        lambda spec: spec.verification.samples,
        "self.verification.samples.size() > 0",
    ),
    _not_with_openai(
        "verification.requests",
        "recorded requests are V2's, and the protocol is OpenAI: use generation.prompts",
        lambda spec: spec.verification.requests,
        "self.verification.requests.size() > 0",
    ),
    _not_with_openai(
        "verification.tolerance",
        "a tolerance is for numbers, and the protocol OpenAI answers in text: leave this out",
        lambda spec: spec.verification.tolerance,
    ),
    _not_with_openai(
        "verification.latency",
        "latency is not measured with the protocol OpenAI, where it depends on the answer's length: leave "
        "this out",
        lambda spec: spec.verification.latency,
    ),
    _not_with_openai(
        "verification.synthetic",
        "the probes of the protocol OpenAI need prompts of their own: leave this out",
        lambda spec: not spec.verification.synthetic,
        "!self.verification.synthetic",
    ),
    _not_with_openai(
        "verification.waive",
        "the protocol OpenAI has no tensors, so a waiver cannot name one: leave tensor out",
        lambda spec: any(waiver.tensor for waiver in spec.verification.waive),
        "self.verification.waive.exists(waiver, has(waiver.tensor))",
    ),
)


class EndpointSpec(Schema):
    """The spec of an EndpointContract."""

    rules = (
        Rule(
            "this protocol has no metadata call, so contract must be declared",
            "has(self.contract) || !has(self.endpoint.protocol) || self.endpoint.protocol.startsWith('V2')"
            " || self.endpoint.protocol == 'OpenAI'",
            lambda self: (
                bool(self.contract)
                or self.is_openai
                or (self.endpoint.protocol or Protocol.V2_HTTP).has_metadata
            ),
            field="contract",
        ),
        Rule(
            "only the protocol OpenAI generates text: set endpoint.protocol to OpenAI, or use contract",
            f"!has(self.generation) || {_IS_OPENAI}",
            lambda self: self.is_openai or not self.generation,
            field="generation",
        ),
        *_TENSOR_FIELDS,
        Rule(
            "there is no model for a file to lie beside: use data, base64 or configMapRef",
            None,
            lambda self: not self.verification.needs_files,
            field="verification.samples",
        ),
        Rule(
            "modelpact does not run this server, so it cannot restart it: leave this out",
            "!has(self.verification) || !has(self.verification.selfHeal) || !self.verification.selfHeal",
            lambda self: not self.verification.self_heal,
            field="verification.selfHeal",
        ),
        Rule(
            "only an agent may read evaluation data, and this server has none: leave this out",
            "!has(self.verification) || !has(self.verification.evaluation)",
            lambda self: not self.verification.evaluation,
            field="verification.evaluation",
        ),
    )

    endpoint: Endpoint = Field(description="The server, and the model on it.")
    contract: Contract | None = Field(
        None, description="The model's tensors. Left out, the server is held to those that it first states."
    )
    generation: Generation | None = Field(
        None,
        description="What the model's chats promise. It takes the place of contract with protocol OpenAI.",
    )
    batching: Batching | None = Field(
        None, description="The batching that the server must have. Left out, none is promised."
    )
    verification: Verification = Field(Verification(), description="How the contract is checked.")
    suite: Depth | None = Field(
        None,
        description="Light sends a few requests, one at a time. Full runs every probe, with bursts and the "
        "largest inputs that the contract allows. Left out, it is Full with protocol OpenAI, and else Light.",
    )
    suspend: Flag = Field(False, description="Send no probe until this is false again.")

    @property
    def is_openai(self) -> bool:
        return self.endpoint.protocol is Protocol.OPENAI

    @property
    def depth(self) -> Depth:
        """The suite to run. A language model's full one is small enough for a server in production."""
        return self.suite or (Depth.FULL if self.is_openai else Depth.LIGHT)


class EndpointContract(Resource):
    """A server that someone else deploys, and the contract that it must keep."""

    kind: Literal["EndpointContract"] = Field("EndpointContract", description="The kind of this object.")
    spec: EndpointSpec = Field(description="The desired state.")
    status: Status = Field(Status(), description="The observed state.")

    @property
    def model_name(self) -> str:
        endpoint = self.spec.endpoint
        return endpoint.model or (endpoint.inference_service_ref or self.metadata).name

    def as_deployment(self) -> ModelDeployment:
        """Return a ModelDeployment with the same contract and no files, which is what the checks take."""
        spec = Spec(
            model=Model.model_construct(uri="", name=self.model_name),
            contract=self.spec.contract,
            batching=self.spec.batching,
            verification=self.spec.verification,
        )
        return ModelDeployment.model_construct(metadata=self.metadata, spec=spec)
