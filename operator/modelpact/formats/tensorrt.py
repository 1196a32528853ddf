"""A TensorRT plan. Its layout is not public, so only the load can tell more than this."""

from pathlib import Path

from modelpact.api.deployment import Format, Spec
from modelpact.contract import catalogue as codes
from modelpact.formats.base import Artifact, FormatSpec, ModelConfig


def _read(path: Path, spec: Spec, config: ModelConfig) -> Artifact:
    if not (spec.pool or spec.model_mesh or (spec.triton and spec.triton.has_gpu)):
        raise codes.INVALID_SPEC.error(
            f"{path.name} is a TensorRT plan, which runs only on a GPU, but spec.triton.gpu is left out",
            field="spec.triton.gpu",
            fix="set spec.triton.gpu, with the product that the plan was built on",
        )
    return Artifact("a TensorRT plan", {"model.plan": path}, stated_at_load=True)


SPEC = FormatSpec(
    format=Format.TENSORRT,
    suffixes=(".plan", ".engine", ".trt"),
    matches_content=lambda head: head.startswith((b"ptrt", b"ftrt")),
    uri_suffix=".plan",
    read=_read,
    is_opaque=True,
    backend="tensorrt",
    is_native=True,
    platforms=("tensorrt_plan",),
    default_files=("model.plan",),
    needs_gpu=True,
    adds_batcher=lambda config, names: True,
)
