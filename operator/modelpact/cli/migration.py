"""`modelpact init`, given InferenceServices or Predictors."""

from pathlib import Path

from modelpact.api.schema import Json
from modelpact.cli.exits import Exit, fail
from modelpact.cli.resources import objects_in
from modelpact.render.mesh.migration import KINDS, Converted, Names, Unconvertible, convert
from modelpact.render.outline import resource_name


def is_manifest(source: str) -> bool:
    """Paddle's models are .json files too, and never name this group."""
    path = Path(source)
    if "://" in source or (source != "-" and not path.is_file()):
        return False
    if path.suffix.lower() != ".json":
        return source == "-" or path.suffix.lower() in (".yaml", ".yml")
    try:
        with path.open("rb") as file:
            return b'"serving.kserve.io/' in file.read(2**20)
    except OSError:
        return False


def conversions(
    source: str, name: str | None, model_name: str | None
) -> list[tuple[str, str | None, Converted]]:
    """The name, the namespace and the spec for each. Other kinds are passed over."""
    manifests = [node.value for node in objects_in(source) if node.value.get("kind") in KINDS]
    if not manifests:
        fail(f"there is no {' or '.join(KINDS)} in {source}")
    if name and manifests[1:]:
        fail(f"--name names one resource, and {source} holds {len(manifests)}")
    return [_conversion(manifest, name, model_name) for manifest in manifests]


def _conversion(
    manifest: Json, name: str | None, model_name: str | None
) -> tuple[str, str | None, Converted]:
    metadata = manifest["metadata"] if isinstance(manifest.get("metadata"), dict) else {}
    theirs, namespace = str(metadata.get("name", "model")), metadata.get("namespace")
    name = name or resource_name(theirs)
    try:
        return name, str(namespace) if namespace else None, convert(manifest, Names(theirs, name, model_name))
    except Unconvertible as error:
        fail(f"no ModelDeployment can be made from the {manifest['kind']} {theirs}: {error}", Exit.VIOLATION)
