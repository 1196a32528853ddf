"""`modelpact render`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from modelpact.agentapi.record import sample_key
from modelpact.api.deployment import Format, ModelDeployment
from modelpact.api.pool import ModelPool
from modelpact.api.schema import Json
from modelpact.api.targets import DEFAULT_TRITON_IMAGE
from modelpact.cli.documents import write_documents
from modelpact.cli.exits import fail_with
from modelpact.cli.pools import pool_of
from modelpact.cli.resources import Entry, File, ModelPath, read_entries
from modelpact.contract.catalogue import ViolationError
from modelpact.render.defaults import DEFAULT_AGENT_IMAGE, Defaults
from modelpact.render.review import declared_terms


def render(
    file: File,
    config: Annotated[bool, typer.Option("--config", help="Print the Triton config instead.")] = False,
    model: ModelPath = None,
    agent_image: Annotated[str, typer.Option(help="As the operator's option.")] = DEFAULT_AGENT_IMAGE,
    triton_image: Annotated[str, typer.Option(help="As the operator's option.")] = DEFAULT_TRITON_IMAGE,
) -> None:
    """Print the manifests that the operator would apply, or the Triton config."""
    entries = read_entries([file], also=() if config else (ModelPool,))
    resources = [entry.sound() for entry in entries if not entry.pool]
    if config:
        typer.echo("\n".join(_config(each, model, titled=len(resources) > 1) for each in resources), nl=False)
        return
    defaults = Defaults(agent_image, triton_image)
    manifests = [manifest for entry in entries for manifest in _manifests(entry, entries, defaults)]
    typer.echo(write_documents(manifests), nl=False)


def _manifests(entry: Entry, entries: Sequence[Entry], defaults: Defaults) -> list[Json]:
    from modelpact.render import record
    from modelpact.render.children import children
    from modelpact.render.pool import pool_children

    if entry.pool:
        return pool_children(entry.sound_pool(), defaults)
    resource, by_name = entry.valid(), entry.samples()
    spec, owner = resource.spec, resource.metadata
    names = [sample.name for sample in spec.verification.samples]
    samples = {sample_key(names.index(name)): content for name, content in by_name.items()}
    if spec.model_mesh:
        from modelpact.render.mesh.record import first_objects, untried

        return first_objects(owner, untried(resource, record.spec_hash(spec), 1, samples, defaults))
    stored = record.undecided(resource, record.spec_hash(spec), 1, samples, defaults)
    return [record.config_map(owner, stored), *children(resource, stored.record, pool_of(resource, entries))]


def _config(resource: ModelDeployment, model: Path | None, *, titled: bool) -> str:
    from modelpact.formats.table import format_by_uri
    from modelpact.render.config import triton_config
    from modelpact.render.pbtxt import config_text

    if model:
        from modelpact.cli.models import required_inspection

        configs = required_inspection(resource, model).configs
        titled = titled or len(configs) > 1
        return "\n".join(f"# {name}\n" * titled + config_text(each) for name, each in configs.items())
    spec = resource.spec
    format = format_by_uri(spec.model)
    try:
        config = triton_config(resource, declared_terms(spec), format or Format.TRITON)
    except ViolationError as refusal:
        fail_with(refusal.violation)
    known = {"backend": config.backend or config.platform, "tensors": spec.contract}
    notes = [resource.model_name] * titled + ["The pool decides the instance group."] * bool(spec.pool)
    notes += [f"The model's files decide the {what}: give --model PATH." for what in known if not known[what]]
    return "".join(f"# {note}\n" for note in notes) + config_text(config)
