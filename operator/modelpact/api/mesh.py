"""`spec.modelMesh`."""

from typing import Annotated

from pydantic import Field
from pydantic.alias_generators import to_camel

from modelpact.api.pods import Labels, Objects, Reference, Resources
from modelpact.api.scalars import Count, Flag, ImageReference, ObjectName, Quantity, matching
from modelpact.api.schema import Rule, Schema
from modelpact.api.targets import Gpu, Triton
from modelpact.api.tls import Tls

AZURE_BLOB = r"https://[a-z0-9]+[.]blob[.]core[.]windows[.]net/"
_POD_SETTINGS = ("node_selector", "tolerations", "image_pull_secrets")
# The fields that describe a runtime to create.
_SETTINGS = ("image", "gpu", "resources", "replicas", "capacity", *_POD_SETTINGS)

StorageKey = Annotated[str, *matching(r"[-._a-zA-Z0-9]+", "a key of a Secret", 253)]
StagingUri = Annotated[
    str,
    *matching(
        rf"((s3|gs|pvc)://|{AZURE_BLOB})[a-z0-9][-a-z0-9._]*(/[-A-Za-z0-9_][-A-Za-z0-9._=]*)*/?",
        "a folder in s3://, gs://, pvc:// or https://ACCOUNT.blob.core.windows.net/, with a plain path",
        512,
    ),
]


class Runtime(Schema):
    """A ServingRuntime to use, or to create."""

    rules = (
        Rule(
            "name is for a runtime that exists, and the other fields are for one to create",
            f"!has(self.name) || !({' || '.join(f'has(self.{to_camel(name)})' for name in _SETTINGS)})",
            lambda self: not self.name or all(getattr(self, name) is None for name in _SETTINGS),
        ),
        Rule(
            "minMemory needs a node affinity, which ModelMesh defeats by adding a term: use product",
            "!has(self.gpu) || !has(self.gpu.minMemory)",
            lambda self: not (self.gpu and self.gpu.min_memory is not None),
            field="gpu.minMemory",
        ),
    )

    name: ObjectName | None = Field(
        None, description="A ServingRuntime or ClusterServingRuntime. Left out, a Triton one is created."
    )
    image: ImageReference | None = Field(
        None,
        description="The Triton image. By default, the operator's, as it was when the revision was made.",
    )
    gpu: Gpu | None = Field(None, description="Run on GPUs, and never on the CPU. Left out: on the CPU.")
    resources: Resources | None = Field(
        None, description="CPU and memory for Triton. By default 4Gi, or 8Gi with a GPU."
    )
    replicas: Count | None = Field(None, description="The runtime's pods. ModelMesh's default is 2.")
    capacity: Quantity | None = Field(
        None,
        description="What ModelMesh may fill with models, such as the GPU's memory. By default, the RAM.",
    )
    node_selector: Labels | None = Field(None, description="As in a pod.")
    tolerations: Objects | None = Field(None, description="As in a pod. One for the GPU's taint is added.")
    image_pull_secrets: list[Reference] | None = Field(None, max_length=16, description="As in a pod.")


class Staging(Schema):
    """Where a model is copied, with its config, for ModelMesh to read."""

    uri: StagingUri = Field(description="Where the model is put, with its config, for ModelMesh to read.")
    storage_key: StorageKey | None = Field(
        None, description="The entry of ModelMesh's storage-config Secret that opens it."
    )
    secret_ref: Reference | None = Field(
        None, description="A Secret whose keys may write there. By default, that of spec.model.secretRef."
    )
    service_account_name: ObjectName | None = Field(None, description="That of the Jobs, as in a pod.")
    fs_group: Count | None = Field(None, description="The group that owns the Jobs' volumes.")


class ModelMesh(Schema):
    """`spec.modelMesh`."""

    rules = (
        Rule(
            "with staging, ModelMesh reads only the stage: set staging.storageKey",
            "!has(self.staging) || !has(self.storageKey)",
            lambda self: not (self.staging and self.storage_key),
            field="storageKey",
        ),
    )

    runtime: Runtime | None = Field(
        None, description="The runtime to use or to create. Left out, ModelMesh picks one by the format."
    )
    staging: Staging | None = Field(
        None, description="Left out, the model is served from where it is, and no config is applied."
    )
    storage_key: StorageKey | None = Field(
        None, description="Without staging, the entry of the storage-config Secret that opens spec.model.uri."
    )
    adopt: Flag = Field(False, description="Take over an InferenceService of this name, once verified.")
    tls: Tls | None = Field(None, description="How to probe a ModelMesh that uses TLS.")

    @property
    def own_runtime(self) -> Runtime | None:
        """The runtime to create, if any."""
        return self.runtime if self.runtime and not self.runtime.name else None

    @property
    def as_triton(self) -> Triton | None:
        """What is known of the Triton that will load the model."""
        return Triton(image=own.image, gpu=own.gpu) if (own := self.own_runtime) else None

    def revision_fields(self) -> "ModelMesh":
        """Return the fields that make a revision. Those that apply to a serving one are reset."""
        return self.replace(
            adopt=False, tls=None, runtime=self.runtime and self.runtime.replace(replicas=None)
        )
