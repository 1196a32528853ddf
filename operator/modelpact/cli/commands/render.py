"""`modelpact render`."""

from pathlib import Path
from typing import Annotated

import typer

from modelpact.agentapi.record import sample_key
from modelpact.api.deployment import Format, ModelDeployment
from modelpact.api.pool import ModelPool
from modelpact.api.schema import Json
from modelpact.api.targets import DEFAULT_TRITON_IMAGE
from modelpact.cli.default_resources import DefaultResourceOption, parse_default_resources
from modelpact.cli.options import FileArgument, ModelOption
from modelpact.contract.catalogue import ViolationError
from modelpact.library.documents import write_documents
from modelpact.library.errors import ModelpactError
from modelpact.library.manifests import Manifest, read_manifests
from modelpact.render.defaults import DEFAULT_AGENT_IMAGE, Defaults
from modelpact.render.spec_checks import declared_interface


def render(
    file: FileArgument,
    config: Annotated[bool, typer.Option("--config", help="Print the Triton config instead.")] = False,
    model: ModelOption = None,
    agent_image: Annotated[str, typer.Option(help="As the operator's option.")] = DEFAULT_AGENT_IMAGE,
    triton_image: Annotated[str, typer.Option(help="As the operator's option.")] = DEFAULT_TRITON_IMAGE,
    any_user_id: Annotated[bool, typer.Option("--any-user-id", help="As the operator's option.")] = False,
    default_resource: DefaultResourceOption = None,
) -> None:
    """Print the manifests that the operator would apply, or the Triton config."""
    manifests = read_manifests([file], also=() if config else (ModelPool,))
    for manifest in manifests:
        manifest.require_deployable()
    if config:
        texts = [_config(manifest.deployment(), model, titled=len(manifests) > 1) for manifest in manifests]
        typer.echo("\n".join(texts), nl=False)
    else:
        resources = parse_default_resources(default_resource)
        defaults = Defaults(agent_image, triton_image, any_user_id=any_user_id, resources=resources)
        objects = [child for manifest in manifests for child in _children(manifest, defaults)]
        typer.echo(write_documents(objects), nl=False)


def _children(manifest: Manifest, defaults: Defaults) -> list[Json]:
    from modelpact.render import record
    from modelpact.render.children import children
    from modelpact.render.pool import pool_children

    if manifest.pool:
        return pool_children(manifest.pool, defaults)
    resource, by_name = manifest.deployment(), manifest.config_map_samples()
    spec, owner = resource.spec, resource.metadata
    names = [sample.name for sample in spec.verification.samples]
    samples = {sample_key(names.index(name)): content for name, content in by_name.items()}
    stored = record.new_record(resource, record.spec_hash(spec), 1, samples, defaults)
    if spec.model_mesh:
        from modelpact.render.mesh.objects import first_objects

        return first_objects(owner, stored, defaults)
    pool = manifest.index.pool_of(resource)
    return [record.config_map(owner, stored), *children(resource, stored.record, pool)]


def _config(resource: ModelDeployment, model: Path | None, *, titled: bool) -> str:
    from modelpact.formats.table import format_by_uri
    from modelpact.render.config import triton_config
    from modelpact.render.pbtxt import config_text

    if model:
        from modelpact.library.model_files import require_inspection

        configs = require_inspection(resource, model).configs
        titled = titled or len(configs) > 1
        return "\n".join(f"# {name}\n" * titled + config_text(configs[name]) for name in configs)
    spec = resource.spec
    format = format_by_uri(spec.model)
    try:
        config = triton_config(resource, declared_interface(spec), format or Format.TRITON)
    except ViolationError as error:
        raise ModelpactError.of(error.violation) from None
    known = {"backend": config.backend or config.platform, "tensors": spec.contract}
    known["parameters"] = config.backend != "fil" or config.parameters
    notes = [resource.model_name] * titled + ["The pool decides the instance group."] * bool(spec.pool)
    notes += [f"The model's files decide the {what}: give --model PATH." for what in known if not known[what]]
    return "".join(f"# {note}\n" for note in notes) + config_text(config)
