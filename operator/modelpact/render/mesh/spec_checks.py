"""Check a spec for what ModelMesh would ignore, or fail on silently."""

from collections.abc import Iterator

from modelpact.api.deployment import Format, Model, Spec
from modelpact.api.status import Violation
from modelpact.api.targets import ModelMesh
from modelpact.contract import catalogue as codes
from modelpact.formats import fil
from modelpact.formats.table import FORMATS, format_by_uri
from modelpact.render.mesh.storage import parse_storage_uri

_STAGE_IT = "set spec.modelMesh.staging"


def evident_format(model: Model) -> Format | None:
    """Return the format to tell ModelMesh. It picks no runtime for a lone script, so .py tells nothing."""
    format = format_by_uri(model)
    return model.format if format is Format.PYTHON else format


def check_mesh(spec: Spec) -> Iterator[Violation]:
    """Yield a violation for each setting that ModelMesh cannot honour."""
    mesh, model = spec.model_mesh, spec.model
    if mesh and spec.verification.needs_files:
        yield codes.INVALID_SPEC.at(
            "on ModelMesh the operator runs the probes, and it never reads files beside a model",
            field="spec.verification.samples",
            fix="use data, base64 or configMapRef",
        )
    if mesh and model.format and FORMATS[model.format].backend == fil.BACKEND:
        yield from _check_trees(mesh, model.format)
    if mesh and (format := model.stated_format) and FORMATS[format].reads_requirements:
        yield codes.INVALID_SPEC.at(
            f"a model of the format {format} needs Python packages, and ModelMesh's pods install none",
            field="spec.modelMesh",
            fix="use spec.triton or spec.pool",
        )
        return
    if mesh is None or mesh.staging:
        return
    if parse_storage_uri(model.uri) is None:
        message = "ModelMesh reads only s3://, gs://, pvc://, http:// and https:// addresses"
        yield codes.INVALID_SPEC.at(message, field="spec.model.uri", fix=f"{_STAGE_IT}, which can read any")
    elif model.uri.partition("?")[0].lower().endswith((".zip", ".tar", ".tar.gz", ".tgz")):
        yield codes.INVALID_SPEC.at("ModelMesh unpacks no archive", field="spec.model.uri", fix=_STAGE_IT)
    # An earlier CRD filled `version: 1` into every resource, so that value asks for nothing here.
    versioned = model.version not in (None, 1)
    for name, given in (("digest", model.digest), ("config", model.config), ("version", versioned)):
        if given:
            message = f"ModelMesh reads the files itself, so spec.model.{name} would have no effect"
            yield codes.INVALID_SPEC.at(message, field=f"spec.model.{name}", fix=f"{_STAGE_IT}, or remove it")
    if model.format and FORMATS[model.format].needs_runner:
        message = f"a {model.format.title()} model needs modelpact's runner stored with it"
        yield codes.INVALID_SPEC.at(message, field="spec.model.format", fix=_STAGE_IT)
    if not (mesh.runtime or evident_format(model)):
        yield codes.INVALID_SPEC.at(
            "ModelMesh picks a runtime by the model's format, and the address does not show it",
            field="spec.model.format",
            fix=f"set spec.model.format or spec.modelMesh.runtime, or {_STAGE_IT}",
        )
    if spec.batching:
        yield codes.BATCHING_NOT_APPLIED.at(
            "spec.batching was not applied: ModelMesh takes it only from a config.pbtxt stored with the "
            "model, so only the batch limit and the rows are checked",
            field="spec.batching",
        )


def _check_trees(mesh: ModelMesh, format: Format) -> Iterator[Violation]:
    """A stage is for Triton's FIL backend, while ModelMesh by itself gives these formats to MLServer."""
    if mesh.staging and not mesh.runtime:
        yield codes.INVALID_SPEC.at(
            f"a stage of the format {format} runs on Triton, and ModelMesh picks no Triton runtime for it",
            field="spec.modelMesh.runtime",
            fix="set spec.modelMesh.runtime to {}, for one of its own, or to the name of a Triton runtime",
        )
    if mesh.own_runtime and not mesh.staging:
        yield codes.INVALID_SPEC.at(
            f"Triton serves the format {format} only with a config, which ModelMesh does not write",
            field="spec.model.format",
            fix=f"{_STAGE_IT}; or, if a config.pbtxt is stored with the model, set the format to triton",
        )
