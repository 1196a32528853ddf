"""The ModelDeployment kind, and the base that it shares with the other kinds."""

import re
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import Field, PrivateAttr

from modelpact.api.addresses import Digest, Uri, claim_of
from modelpact.api.contract import Batching, Contract
from modelpact.api.pods import Reference
from modelpact.api.rollout import NEEDS_ROUTES, Rollout
from modelpact.api.scalars import Count, Flag, Natural, matching
from modelpact.api.schema import Rule, Schema, at_most_one
from modelpact.api.status import Status
from modelpact.api.targets import ModelMesh, PoolMembership, Routes, Triton, UpdateStrategy
from modelpact.api.verification import Verification

MAX_NAME = 50
MODEL_NAME = r"[A-Za-z0-9_][-A-Za-z0-9_.]*"
_NAME = r"[a-z]([-a-z0-9]*[a-z0-9])?"

ModelName = Annotated[str, *matching(MODEL_NAME, "a name of letters, digits, dots, - and _", 128)]
MAX_REQUIREMENTS = 200
# No address, path or option of pip's fits, so only the admin decides where packages come from.
Requirement = Annotated[
    str,
    *matching(
        r"-r +[^-/: ][^:\n]*|[A-Za-z0-9][^@/\\\n]*",
        "a package such as pandas>=2, or -r and a file beside the model; no address, path or other option",
        256,
    ),
]
_WITHOUT_PYTHON = ["onnx", "torchscript", "tensorrt", "tensorflow", "openvino", "xgboost", "lightgbm"]


class Format(StrEnum):
    """A model's file format."""

    ONNX = "onnx"
    TORCHSCRIPT = "torchscript"
    TENSORRT = "tensorrt"
    TENSORFLOW = "tensorflow"
    OPENVINO = "openvino"
    PADDLE = "paddle"
    PYTHON = "python"
    TRITON = "triton"
    XGBOOST = "xgboost"
    LIGHTGBM = "lightgbm"
    SKLEARN = "sklearn"
    MLFLOW = "mlflow"
    HUGGINGFACE = "huggingface"


class Task(StrEnum):
    """What a Hugging Face model does, by the hub's name for it."""

    EMBEDDING = "feature-extraction"
    TEXT_CLASSIFICATION = "text-classification"
    RERANKING = "text-ranking"
    IMAGE_CLASSIFICATION = "image-classification"


class Model(Schema):
    """`spec.model`."""

    rules = (
        Rule(
            "Triton runs this format without Python, so no package would be used: remove requirements",
            "!has(self.requirements) || size(self.requirements) == 0 || !has(self.format) || "
            f"!(self.format in {_WITHOUT_PYTHON})",
            lambda self: not (self.requirements and self.format in _WITHOUT_PYTHON),
            field="requirements",
        ),
        Rule(
            "task and trustRemoteCode are for the format huggingface: remove them, or change the format",
            "!has(self.format) || self.format == 'huggingface' || "
            "!(has(self.task) || has(self.trustRemoteCode))",
            lambda self: (
                self.format in (None, Format.HUGGINGFACE)
                or (self.task, self.trust_remote_code) == (None, None)
            ),
            field="format",
        ),
    )

    uri: Uri = Field(description="One file, a folder, or a tar or zip archive.")
    format: Format | None = Field(None, description="Detected from the files if left out.")
    name: ModelName | None = Field(None, description="What clients call it. By default, the resource's name.")
    version: Count | None = Field(
        None,
        description="The version folder to serve, and the number that clients may ask for. Left out, the "
        "latest folder is served under its own number, and files with no version folders as version 1.",
    )
    digest: Digest | None = Field(None, description="Refuse any files but those with this digest.")
    secret_ref: Reference | None = Field(
        None, description="A Secret whose keys, such as AWS_ACCESS_KEY_ID or HF_TOKEN, open the storage."
    )
    config: str = Field(
        "", max_length=64 * 1024, description="Extra config.pbtxt text. It may not contradict other fields."
    )
    requirements: list[Requirement] | None = Field(
        None,
        max_length=MAX_REQUIREMENTS,
        description="Python packages to install for this model alone, such as `pandas>=2` or "
        "`-r requirements.txt`. Left out, a requirements.txt beside a scikit-learn, MLflow or Hugging Face "
        "model counts.",
    )
    task: Task | None = Field(
        None,
        description="What a Hugging Face model is served for: embeddings, the classes of a text, the score "
        "of a query and a document, or the classes of an image. Left out, it is told from the files. It "
        "implies the format huggingface.",
    )
    trust_remote_code: Flag | None = Field(
        None,
        description="Let a Hugging Face model run the Python code among its files, and load pickled "
        "weights. If true, it implies the format huggingface.",
    )

    @property
    def stated_format(self) -> Format | None:
        """The format that the resource names, or that one of its fields implies."""
        return Format.HUGGINGFACE if self.task or self.trust_remote_code else self.format

    @property
    def claim(self) -> str | None:
        """The PersistentVolumeClaim of a pvc:// address."""
        return claim_of(self.uri)


class Spec(Schema):
    """The spec of a ModelDeployment."""

    rules = (
        at_most_one("triton", "pool", "model_mesh"),
        Rule(
            "routes cannot be used with modelMesh, whose Service is not this resource's",
            "!has(self.modelMesh) || !has(self.routes) || !(has(self.routes.http) || has(self.routes.grpc))",
            lambda self: not (self.model_mesh and (self.routes.http or self.routes.grpc)),
            field="routes",
        ),
        Rule(
            "ModelMesh chooses the number of copies, so replicas must be 1",
            "!has(self.modelMesh) || !has(self.replicas) || self.replicas == 1",
            lambda self: not self.model_mesh or self.replicas == 1,
            field="replicas",
        ),
        Rule(
            "ModelMesh's pods have no agent to install packages: put them in the runtime's image, or use "
            "triton or pool",
            "!has(self.modelMesh) || !has(self.model.requirements) || size(self.model.requirements) == 0",
            lambda self: not (self.model_mesh and self.model.requirements),
            field="model.requirements",
        ),
        Rule(
            "steps need pods of the model's own, since a pool or ModelMesh cannot give two revisions a share "
            "each: use spec.triton, or remove rollout",
            "!has(self.rollout) || !(has(self.pool) || has(self.modelMesh))",
            lambda self: not (self.rollout and (self.pool or self.model_mesh)),
            field="rollout",
        ),
        Rule(
            "a plain Service cannot keep a share: set spec.routes, or use only steps of weight 0",
            f"!has(self.rollout) || !{NEEDS_ROUTES} || "
            "(has(self.routes) && (has(self.routes.http) || has(self.routes.grpc)))",
            lambda self: (
                not (self.rollout and self.rollout.needs_routes) or bool(self.routes.http or self.routes.grpc)
            ),
            field="rollout.steps",
        ),
        Rule(
            "steps run the candidate beside the serving pods, and Replace stops one of those first: use "
            "Surge, or remove rollout",
            "!has(self.rollout) || !has(self.triton) || !has(self.triton.updateStrategy) || "
            "self.triton.updateStrategy != 'Replace'",
            lambda self: (
                not (self.rollout and self.triton and self.triton.update_strategy is UpdateStrategy.REPLACE)
            ),
            field="triton.updateStrategy",
        ),
    )

    model: Model = Field(description="The model's files, and its name.")
    contract: Contract | None = Field(
        None,
        description="The model's tensors. Left out, they are read from the model, and later revisions are "
        "held to them.",
    )
    batching: Batching | None = Field(None, description="Left out, requests are never batched.")
    verification: Verification = Field(
        Verification(), description="How the contract is checked. A change here restarts no pod."
    )
    replicas: Natural = Field(
        1, description="The number of pods, or of copies in a pool. Leave it out if an autoscaler sets it."
    )
    routes: Routes = Field(Routes(), description="Gateway API routes to the model. They restart no pod.")
    rollout: Rollout | None = Field(
        None, description="Steps for a new revision. Left out, an admitted one takes over at once."
    )
    suspend: Flag = Field(False, description="Leave everything as it is until this is false again.")
    triton: Triton | None = Field(None, description="Run on Triton pods of its own. This is the default.")
    pool: PoolMembership | None = Field(None, description="Run in a ModelPool, beside other models.")
    model_mesh: ModelMesh | None = Field(None, description="Run on ModelMesh, as an InferenceService.")

    @property
    def evaluation_claim(self) -> str | None:
        """The PersistentVolumeClaim that holds the evaluation data, if that is not the model's."""
        evaluation = self.verification.evaluation
        claim = claim_of(evaluation.data.uri or "") if evaluation else None
        return None if claim == self.model.claim else claim

    @property
    def triton_settings(self) -> Triton | None:
        """The settings of the Triton that loads the model. None on a ModelMesh runtime of somebody else's."""
        return self.model_mesh.as_triton if self.model_mesh else self.triton or Triton()

    @property
    def triton_image(self) -> str | None:
        """The Triton image that it names, for its own pods or its own ModelMesh runtime."""
        return settings.image if (settings := self.triton_settings) else None


class Metadata(Schema):
    """The part of an object's metadata that modelpact reads."""

    name: str
    namespace: str | None = None
    uid: str = ""
    generation: int = 0
    annotations: dict[str, str] = Field({})


@dataclass(frozen=True)
class Origin:
    """The manifest that `modelpact.load` read a resource from. It plays no part in comparing resources."""

    manifest: Any = field(default=None, compare=False)


class Resource(Schema):
    """The base of ModelDeployment, ModelPool and EndpointContract."""

    api_version: Literal["modelpact.dev/v1alpha1"] = Field(
        "modelpact.dev/v1alpha1", description="The version of this schema."
    )
    kind: str
    metadata: Metadata
    _origin: Origin = PrivateAttr(Origin())


VALID_SERVICE_NAME = Rule(
    f"the name must suit a Service: up to {MAX_NAME} lower-case letters, digits and dashes, "
    "starting with a letter",
    f"self.metadata.name.size() <= {MAX_NAME} && self.metadata.name.matches('^{_NAME}$')",
    lambda self: len(self.metadata.name) <= MAX_NAME and bool(re.fullmatch(_NAME, self.metadata.name)),
    field="metadata",
)


class ModelDeployment(Resource):
    """A model, the contract that it must keep, and where it runs."""

    rules = (
        VALID_SERVICE_NAME,
        Rule(
            "on ModelMesh, clients call a model by its resource's name, so leave this out",
            "!has(self.spec.modelMesh) || !has(self.spec.model.name) || "
            "self.spec.model.name == self.metadata.name",
            lambda self: not self.spec.model_mesh or self.model_name == self.metadata.name,
            field="spec.model.name",
        ),
        Rule(
            "ModelMesh's pods are not modelpact's to restart, so leave this out",
            "!has(self.spec.modelMesh) || !has(self.spec.verification) || "
            "!has(self.spec.verification.selfHeal) || !self.spec.verification.selfHeal",
            lambda self: not (self.spec.model_mesh and self.spec.verification.self_heal),
            field="spec.verification.selfHeal",
        ),
        Rule(
            "only an agent may read evaluation data, and ModelMesh's pods have none: use triton or pool",
            "!has(self.spec.modelMesh) || !has(self.spec.verification) || "
            "!has(self.spec.verification.evaluation)",
            lambda self: not (self.spec.model_mesh and self.spec.verification.evaluation),
            field="spec.verification.evaluation",
        ),
    )

    kind: Literal["ModelDeployment"] = Field("ModelDeployment", description="The kind of this object.")
    spec: Spec = Field(description="The desired state.")
    status: Status = Field(Status(), description="The observed state.")

    @property
    def model_name(self) -> str:
        """The name that clients call the model by."""
        return self.spec.model.name or self.metadata.name
