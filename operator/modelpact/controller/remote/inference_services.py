"""Parsing the status of a KServe or ModelMesh InferenceService. No I/O."""

from dataclasses import dataclass
from typing import Self

from modelpact.api.names import DEPLOYMENT_MODE_ANNOTATION, MODEL_MESH
from modelpact.api.schema import Json


@dataclass(frozen=True)
class InferenceServiceStatus:
    """The addresses and model states in an InferenceService's status.

    ModelMesh's Ready is left out: it is also true of a model that is loading, or has failed to load.
    """

    on_mesh: bool = False
    grpc: str | None = None
    http: str | None = None
    # activeModelState, targetModelState and transitionStatus.
    active: str = ""
    target: str = ""
    transition: str = ""
    copies: int = 0
    # The latest failure, and the concrete id of the model that had it.
    reason: str = ""
    message: str = ""
    failed: str = ""

    @classmethod
    def of(cls, manifest: Json) -> Self:
        status = manifest.get("status") or {}
        annotations = manifest["metadata"].get("annotations") or {}
        on_mesh = annotations.get(DEPLOYMENT_MODE_ANNOTATION) == MODEL_MESH
        predictor = (status.get("components") or {}).get("predictor") or {}
        model = status.get("modelStatus") or {}
        states, copies, failure = (model.get(key) or {} for key in ("states", "copies", "lastFailureInfo"))
        # KServe's own url is its ingress. Its address is the one inside the cluster.
        inside = (status.get("address") or {}).get("url") or predictor.get("url") or status.get("url")
        return cls(
            on_mesh=on_mesh,
            grpc=predictor.get("grpcUrl") or inside,
            http=predictor.get("restUrl") or (None if on_mesh else inside),
            active=states.get("activeModelState", ""),
            target=states.get("targetModelState", ""),
            transition=model.get("transitionStatus", ""),
            copies=copies.get("totalCopies", 0) - copies.get("failedCopies", 0),
            reason=failure.get("reason", ""),
            message=failure.get("message", ""),
            failed=failure.get("modelRevisionName", ""),
        )

    @property
    def is_standby(self) -> bool:
        """True if ModelMesh has unloaded the model. Any request, even for metadata, would load it again."""
        return self.on_mesh and self.active == "Standby"

    @property
    def answers(self) -> bool:
        """True if ModelMesh would answer a request, loading the model first if need be."""
        return self.active in ("Loaded", "Standby")

    @property
    def is_secure(self) -> bool:
        """True if it uses TLS. ModelMesh writes grpc:// under TLS too, so only the HTTP address tells."""
        return (self.http or "").startswith("https:")
