"""A TensorRT plan. Its layout is not public, so only the load can tell more than this."""

from pathlib import Path

from modelpact.api.deployment import Spec
from modelpact.artifacts.formats.artifact import Artifact
from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import ViolationError


def claims(path: Path) -> bool:
    return path.suffix.lower() in (".plan", ".engine", ".trt")


def resembles(head: bytes) -> bool:
    return head.startswith((b"ptrt", b"ftrt"))


def read(path: Path, spec: Spec) -> Artifact:
    if not (spec.pool or spec.model_mesh or (spec.triton and spec.triton.has_gpu)):
        raise ViolationError(
            codes.INVALID_SPEC.at(
                f"{path.name} is a TensorRT plan, which runs only on a GPU, but spec.triton.gpu is left out",
                field="spec.triton.gpu",
                fix="set spec.triton.gpu, with the product that the plan was built on",
            )
        )
    return Artifact("a TensorRT plan", {"model.plan": path}, stated_at_load=True)
