"""Where a model runs: `spec.triton`, `spec.pool` and `spec.modelMesh`."""

from typing import Annotated, Self

from pydantic import Field

from modelpact.api.operation import Autoscaling, DisruptionBudget, UpdateStrategy
from modelpact.api.pods import Label, PodOptions, Resources
from modelpact.api.pods import Reference as Reference
from modelpact.api.scalars import Count, ImageReference, Quantity, matching
from modelpact.api.schema import Schema

DEFAULT_TRITON_IMAGE = "nvcr.io/nvidia/tritonserver:25.10-py3"
NVIDIA_GPU = "nvidia.com/gpu"

LabelValue = Annotated[str, *matching(r"[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?", "a label value", 63)]


class Gpu(Schema):
    """The GPUs of each pod."""

    count: Count = Field(1, description="GPUs for each pod.")
    resource_name: Annotated[
        str, *matching(r"[a-z0-9.-]+/[-A-Za-z0-9_.]+", "a resource name such as nvidia.com/gpu", 253)
    ] = Field(NVIDIA_GPU, description="The resource to ask for: a whole GPU, a MIG slice or a time slice.")
    product: LabelValue | None = Field(None, description="Only nodes with this nvidia.com/gpu.product label.")
    min_memory: Quantity | None = Field(
        None, description="Only nodes whose nvidia.com/gpu.memory label is at least this."
    )


class PodSettings(Schema):
    """What every kind that runs Triton pods lets a user choose."""

    image: ImageReference | None = Field(
        None,
        description="The Triton image. By default, the operator's, as it was when the revision was made.",
    )
    gpu: Gpu | None = Field(None, description="Run on GPUs, and never on the CPU. Left out: on the CPU.")
    resources: Resources = Field(Resources(), description="CPU and memory for the Triton container.")
    pod: PodOptions = Field(PodOptions(), description="Settings of the pod.")

    @property
    def has_gpu(self) -> bool:
        return bool(self.gpu or self.pod.resource_claims)


class Triton(PodSettings):
    """`spec.triton`: pods of the model's own."""

    instances: Count = Field(1, description="Copies of the model on each GPU, or in the pod if it has none.")
    update_strategy: UpdateStrategy = Field(
        UpdateStrategy.SURGE,
        description="Surge verifies a new pod beside the old ones. Replace stops an old pod first, and so "
        "needs no spare GPU.",
    )
    autoscaling: Autoscaling | None = Field(
        None, description="Let an autoscaler set spec.replicas, by the time that requests wait."
    )
    disruption_budget: DisruptionBudget = Field(
        DisruptionBudget(), description="How fast a drain may evict the pods."
    )

    def revision_fields(self) -> Self:
        """Return the fields that make a revision. Those that apply to running pods are reset."""
        return self.replace(
            update_strategy=UpdateStrategy.SURGE, autoscaling=None, disruption_budget=DisruptionBudget()
        )


class PoolMembership(Schema):
    """`spec.pool`: membership of a ModelPool."""

    name: Label = Field(description="A ModelPool in the resource's namespace.")
    memory: Quantity | None = Field(
        None, description="What one copy needs there. Left out, it is estimated from the size of the files."
    )
