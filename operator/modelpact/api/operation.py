"""How pods are updated, scaled, evicted and reached. None of it is part of a revision."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field

from modelpact.api.pods import Label, Reference
from modelpact.api.scalars import Count, Flag, ObjectName, PositiveDuration, matching
from modelpact.api.schema import Schema, ordered

Hostname = Annotated[
    str, *matching(r"([*][.])?[a-z0-9]([-a-z0-9.]*[a-z0-9])?", "a host name such as models.example.com", 253)
]


class UpdateStrategy(StrEnum):
    """Whether a new pod starts before or after an old one stops."""

    SURGE = "Surge"
    REPLACE = "Replace"


class Keda(Schema):
    """Autoscaling by a KEDA ScaledObject."""

    prometheus_url: Annotated[str, *matching(r"https?://\S+", "an http:// or https:// address", 1024)] = (
        Field(description="The Prometheus that scrapes the pods. KEDA asks it; the operator never does.")
    )
    authentication_ref: Reference | None = Field(None, description="A TriggerAuthentication for it.")
    auth_modes: Annotated[str, *matching(r"[a-z]+(,[a-z]+)*", "a list such as bearer or tls,basic", 64)] = (
        Field("bearer", description="How KEDA logs in, if there is an authenticationRef.")
    )


class Autoscaling(Schema):
    """`spec.triton.autoscaling`."""

    rules = (ordered("min_replicas", "max_replicas"),)

    min_replicas: Count = Field(1, description="The fewest pods.")
    max_replicas: Count = Field(description="The most pods.")
    queue_time: PositiveDuration = Field(
        "20ms", description="The mean wait in Triton's queue to aim for. It includes batching's delay."
    )
    keda: Keda | None = Field(
        None, description="Scale with a KEDA ScaledObject. Left out: with an HPA, on the custom metrics API."
    )


class DisruptionBudget(Schema):
    """The settings of a PodDisruptionBudget."""

    enabled: Flag = Field(True, description="False makes no PodDisruptionBudget, so that you can bring one.")
    max_unavailable: Count = Field(1, description="How many pods a drain may take at a time.")
    patience: PositiveDuration = Field(
        "10m", description="How long a pod that is not ready may hold a drain up."
    )


class ParentReference(Schema):
    """A Gateway that a route attaches to."""

    name: ObjectName = Field(description="The Gateway's name.")
    namespace: Label | None = Field(None, description="Its namespace. By default, the resource's.")
    section_name: ObjectName | None = Field(None, description="One of its listeners. By default, all.")


class Route(Schema):
    """The settings of an HTTPRoute or a GRPCRoute."""

    parent_refs: list[ParentReference] = Field(
        min_length=1, max_length=8, description="The Gateways to attach to."
    )
    hostnames: list[Hostname] = Field([], max_length=16, description="By default, the listener's.")


class Routes(Schema):
    """`spec.routes`."""

    http: Route | None = Field(None, description="An HTTPRoute for this model's paths.")
    grpc: Route | None = Field(None, description="A GRPCRoute. Give each model a host name of its own.")
