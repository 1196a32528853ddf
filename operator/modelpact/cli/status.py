"""`modelpact status`."""

import asyncio
import re
import time
from typing import TYPE_CHECKING, Annotated

import typer

from modelpact.api.names import GROUP
from modelpact.api.report import Report, Verdict
from modelpact.api.scalars import seconds
from modelpact.api.schema import Json
from modelpact.api.status import Condition, Status
from modelpact.cli import pools
from modelpact.cli.exits import Exit, fail
from modelpact.cli.output import Named, Style, StyleOption, Verbose, as_text, printable, publish
from modelpact.contract.terms import spell

if TYPE_CHECKING:
    from modelpact.controller.kube import Kind

POLL = 0.5


def status(
    name: Annotated[str, typer.Argument(help="A ModelDeployment, modelpool/NAME or endpointcontract/NAME.")],
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="By default, the context's.")
    ] = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Follow a rollout until it is Ready or Stalled.")
    ] = False,
    timeout: Annotated[str, typer.Option(metavar="DURATION", help="The longest wait.")] = "30m",
    kubeconfig: Annotated[str | None, typer.Option(metavar="FILE", help="By default, $KUBECONFIG.")] = None,
    context: Annotated[str | None, typer.Option(help="By default, the current one.")] = None,
    output: StyleOption = Style.TEXT,
    verbose: Verbose = False,
) -> None:
    """Show a resource's verdict. Exits with 0 only if it is Ready and keeps its contract."""
    from modelpact.controller.kube import ENDPOINT_CONTRACT, MODEL_DEPLOYMENT, MODEL_POOL

    kinds = {kind.plural: kind for kind in (MODEL_DEPLOYMENT, MODEL_POOL, ENDPOINT_CONTRACT)}
    prefix, _, name = name.rpartition("/")
    plural = (
        prefix.lower().removesuffix(f".{GROUP}").removesuffix("s") + "s"
        if prefix
        else MODEL_DEPLOYMENT.plural
    )
    if plural not in kinds:
        fail(f"{printable(prefix)} is not one of {', '.join(kinds)}")
    kind, is_pool = kinds[plural], kinds[plural] is MODEL_POOL
    if not re.fullmatch(r"[a-z0-9.-]+/[a-z0-9.-]+", f"{namespace or 'default'}/{name}"):
        fail(f"{printable(name)} in {printable(namespace or 'this namespace')} cannot be a resource's name")
    if not seconds(timeout):
        fail(f"--timeout must be a duration such as 90s or 10m, not {timeout}")
    manifest = asyncio.run(_read(name, kind, namespace, kubeconfig, context, seconds(timeout) if wait else 0))
    current = _current(manifest)
    result = Named(name, _report(current, is_pool))
    if output is Style.TEXT:
        typer.echo(_described(result, current, verbose, pools.facts(manifest) if is_pool else []))
        raise typer.Exit(
            {Verdict.PASS: Exit.OK, Verdict.FAIL: Exit.VIOLATION}.get(result.report.verdict, Exit.UNCHECKED)
        )
    publish([result], output)


async def _read(
    name: str,
    kind: "Kind",
    namespace: str | None,
    kubeconfig: str | None,
    context: str | None,
    patience: float,
) -> Json:
    from modelpact.cli.progress import progress
    from modelpact.controller.kube import ApiError
    from modelpact.controller.login import LoginError, log_in

    deadline = time.monotonic() + patience
    try:
        login = await log_in(kubeconfig, context)
        namespace = namespace or login.namespace
        async with login.api() as api:
            with progress() as shown:
                while manifest := await api.find(kind.path(namespace, name)):
                    if not (doing := _unsettled(_current(manifest))) or time.monotonic() >= deadline:
                        return manifest
                    shown.step(doing)
                    await asyncio.sleep(POLL)
    except (LoginError, ApiError) as error:
        fail(str(error), Exit.UNCHECKED)
    fail(f"there is no {kind.name} {name} in the namespace {namespace}")


def _current(manifest: Json) -> Status | None:
    """None while the status speaks of an earlier spec, or an earlier verify-at."""
    from modelpact.api.deployment import Metadata
    from modelpact.controller.reporting import previous_status
    from modelpact.render.record import verify_at

    found, metadata = previous_status(manifest), Metadata.model_validate(manifest["metadata"])
    answered = not (found.checks and found.attempted_revision) or (
        found.last_handled_verify_at or ""
    ) == verify_at(metadata)
    return found if found.observed_generation == metadata.generation and answered else None


def _true(found: Status, type: str) -> Condition | None:
    condition = found.condition(type)
    return condition if condition and condition.status == "True" else None


def _unsettled(found: Status | None) -> str | None:
    if found is None:
        return "the operator has not looked at the latest change yet"
    if reconciling := _true(found, "Reconciling"):
        return reconciling.message
    awaited = _true(found, "Ready") and found.serving_revision and not found.checks
    return "the serving revision is being checked again" if awaited else None


def _report(found: Status | None, is_pool: bool) -> Report:
    if found is None:
        return Report(verdict=Verdict.INCONCLUSIVE)
    report = Report(
        verdict=Verdict.INCONCLUSIVE, checks=found.checks or [], violations=found.violations or []
    )
    if report.errors:
        return report.replace(verdict=Verdict.FAIL)
    return (
        report.replace(verdict=Verdict.PASS)
        if _true(found, "Ready") and (is_pool or _true(found, "ContractSatisfied"))
        else report
    )


def _described(result: Named, found: Status | None, verbose: bool, more: list[tuple[str, str]]) -> str:
    head, _, body = as_text(result, verbose).partition("\n")
    if found is None:
        return f"{head}\n  {_unsettled(found)}"
    state = _true(found, "Stalled") or _true(found, "Reconciling") or _true(found, "Ready")
    # A refusal's message goes on to repeat the first violation, which is printed whole below.
    said = (
        state.message.partition(": ")[0]
        if state and state.type == "Stalled" and result.report.errors
        else None
    )
    facts = [(state.type, said or state.message)] if state else []
    if found.endpoints:
        facts.append(("Endpoints", f"{found.endpoints.grpc} (gRPC), {found.endpoints.http}"))
    for side, tensors in (
        (("Input", found.signature.inputs), ("Output", found.signature.outputs)) if found.signature else ()
    ):
        facts += [(side, f"{each.name} {each.dtype} {spell(each.shape)}") for each in tensors]
    lines = [f"  {label + ':':12} {printable(text)}" for label, text in (*facts, *more)]
    return "\n".join([head, *lines, *(["", body] if body else [])])
