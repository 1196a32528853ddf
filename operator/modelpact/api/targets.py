"""Where a model runs: `spec.triton`, `spec.pool` and `spec.modelMesh`."""

from typing import Annotated

from pydantic import Field

from modelpact.api.scalars import Count, Flag, ObjectName, Passthrough, Quantity, Text, matching
from modelpact.api.schema import Schema

DEFAULT_TRITON_IMAGE = "nvcr.io/nvidia/tritonserver:25.10-py3"

Quantities = Annotated[dict[str, Quantity], Field(max_length=16)]
Objects = Annotated[list[Passthrough], Field(max_length=64)]
LabelValue = Annotated[str, *matching(r"[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?", "a label value", 63)]


class Reference(Schema):
    name: ObjectName = Field(description="The name of the object, in the resource's namespace.")


class Gpu(Schema):
    count: Count = Field(1, description="GPUs for each pod.")
    resource_name: Annotated[
        str, *matching(r"[a-z0-9.-]+/[-A-Za-z0-9_.]+", "a resource name such as nvidia.com/gpu", 253)
    ] = Field("nvidia.com/gpu", description="The resource to ask the scheduler for.")
    product: LabelValue | None = Field(None, description="Only nodes with this nvidia.com/gpu.product label.")
    min_memory: Quantity | None = Field(
        None, description="Only nodes whose nvidia.com/gpu.memory label is at least this."
    )


class Resources(Schema):
    requests: Quantities = Field({}, description="What the scheduler sets aside.")
    limits: Quantities = Field({}, description="What the container may use at most.")


class Pod(Schema):
    node_selector: Annotated[dict[str, Annotated[str, Field(max_length=63)]], Field(max_length=64)] = Field(
        {}, description="As in a pod."
    )
    tolerations: Objects = Field([], description="As in a pod.")
    affinity: Passthrough | None = Field(None, description="As in a pod. The GPU's needs are added to it.")
    service_account_name: ObjectName | None = Field(None, description="As in a pod.")
    image_pull_secrets: list[Reference] = Field([], max_length=16, description="As in a pod.")


class Triton(Schema):
    image: Annotated[str, *matching(r"\S+", "an image reference", 512)] | None = Field(
        None,
        description="The Triton image. By default, the operator's, as it was when the revision was made.",
    )
    gpu: Gpu | None = Field(None, description="Run on GPUs, and never on the CPU. Left out: on the CPU.")
    instances: Count = Field(1, description="Copies of the model on each GPU, or in the pod if it has none.")
    resources: Resources = Field(Resources(), description="CPU and memory for the Triton container.")
    pod: Pod = Field(Pod(), description="Settings of the pod.")


class Pool(Schema):
    name: ObjectName = Field(description="A ModelPool in the resource's namespace.")
    memory: Quantity | None = Field(None, description="The memory that the model needs there.")


class Staging(Schema):
    uri: Text = Field(description="Where the model is put, with its config, for ModelMesh to read.")
    storage_key: Text | None = Field(None, description="The entry in ModelMesh's storage-config Secret.")


class ModelMesh(Schema):
    runtime: Reference | None = Field(None, description="The ServingRuntime to use.")
    staging: Staging | None = Field(None, description="Where to stage the model.")
    adopt: Flag = Field(False, description="Take over an InferenceService of this name.")
