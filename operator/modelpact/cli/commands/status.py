"""`modelpact status`."""

import asyncio
import re
import time
from typing import TYPE_CHECKING, Annotated

import typer

from modelpact.api.names import GROUP
from modelpact.api.report import Report, Verdict
from modelpact.api.scalars import DURATION, seconds
from modelpact.cli.exits import Exit, fail
from modelpact.cli.options import OutputOption, VerboseOption
from modelpact.cli.output import NamedReport, OutputFormat, as_text, print_and_exit, printable

if TYPE_CHECKING:
    from modelpact.cli.status_summary import StatusSummary
    from modelpact.kube.kinds import Kind

POLL_SECONDS = 0.5
_NOT_OBSERVED = "the operator has not looked at the latest change yet"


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
    output: OutputOption = OutputFormat.TEXT,
    verbose: VerboseOption = False,
) -> None:
    """Show a resource's verdict. Exits with 0 only if it is Ready and keeps its contract."""
    prefix, _, name = name.rpartition("/")
    kind = _kind(prefix or "modeldeployment")
    if not re.fullmatch(r"[a-z0-9.-]+/[a-z0-9.-]+", f"{namespace or 'default'}/{name}"):
        fail(f"{printable(name)} in {printable(namespace or 'this namespace')} cannot be a resource's name")
    if not (re.fullmatch(DURATION, timeout) and seconds(timeout)):
        fail(f"--timeout must be a duration such as 90s or 10m, not {timeout}")
    summary = asyncio.run(
        _read_status(name, kind, namespace, kubeconfig, context, seconds(timeout) if wait else 0)
    )
    result = NamedReport(name, summary.report if summary else Report(verdict=Verdict.INCONCLUSIVE))
    if output is not OutputFormat.TEXT:
        print_and_exit([result], output)
    typer.echo(_as_text(result, summary, verbose))
    raise typer.Exit(Exit.of({result.report.verdict}))


def _kind(spelling: str) -> "Kind":
    from modelpact.kube.kinds import ENDPOINT_CONTRACT, MODEL_DEPLOYMENT, MODEL_POOL

    kinds = {kind.plural: kind for kind in (MODEL_DEPLOYMENT, MODEL_POOL, ENDPOINT_CONTRACT)}
    plural = spelling.lower().removesuffix(f".{GROUP}").removesuffix("s") + "s"
    return kinds.get(plural) or fail(f"{printable(spelling)} is not one of {', '.join(kinds)}")


async def _read_status(
    name: str,
    kind: "Kind",
    namespace: str | None,
    kubeconfig: str | None,
    context: str | None,
    wait_seconds: float,
) -> "StatusSummary | None":
    """Read the status, again and again until nothing is pending or the time is up."""
    from modelpact.cli.progress import show_progress
    from modelpact.cli.status_summary import StatusSummary
    from modelpact.kube.auth import LoginError, log_in
    from modelpact.kube.client import ApiError

    deadline = time.monotonic() + wait_seconds
    try:
        login = await log_in(kubeconfig, context)
        namespace = namespace or login.namespace
        async with login.api() as api:
            with show_progress() as progress:
                while manifest := await api.find(kind.path(namespace, name)):
                    summary = StatusSummary.of(manifest)
                    pending = summary.pending if summary else _NOT_OBSERVED
                    if not pending or time.monotonic() >= deadline:
                        return summary
                    progress.step(pending)
                    await asyncio.sleep(POLL_SECONDS)
    except (LoginError, ApiError) as error:
        fail(str(error), Exit.UNCHECKED)
    fail(f"there is no {kind.name} {name} in the namespace {namespace}")


def _as_text(result: NamedReport, summary: "StatusSummary | None", verbose: bool) -> str:
    head, _, body = as_text(result, verbose).partition("\n")
    if summary is None:
        return f"{head}\n  {_NOT_OBSERVED}"
    lines = [f"  {label + ':':12} {printable(text)}" for label, text in summary.details()]
    return "\n".join([head, *lines, *(["", body] if body else [])])
