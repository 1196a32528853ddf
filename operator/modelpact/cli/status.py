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
from modelpact.cli.output import Named, Style, StyleOption, Verbose, as_text, printable, publish

if TYPE_CHECKING:
    from modelpact.cli.standing import Standing
    from modelpact.kube.kinds import Kind

POLL = 0.5
_UNSEEN = "the operator has not looked at the latest change yet"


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
    prefix, _, name = name.rpartition("/")
    kind = _kind(prefix or "modeldeployment")
    if not re.fullmatch(r"[a-z0-9.-]+/[a-z0-9.-]+", f"{namespace or 'default'}/{name}"):
        fail(f"{printable(name)} in {printable(namespace or 'this namespace')} cannot be a resource's name")
    if not (re.fullmatch(DURATION, timeout) and seconds(timeout)):
        fail(f"--timeout must be a duration such as 90s or 10m, not {timeout}")
    standing = asyncio.run(_read(name, kind, namespace, kubeconfig, context, seconds(timeout) if wait else 0))
    result = Named(name, standing.report if standing else Report(verdict=Verdict.INCONCLUSIVE))
    if output is not Style.TEXT:
        publish([result], output)
    typer.echo(_described(result, standing, verbose))
    raise typer.Exit(Exit.of({result.report.verdict}))


def _kind(spelling: str) -> "Kind":
    from modelpact.kube.kinds import ENDPOINT_CONTRACT, MODEL_DEPLOYMENT, MODEL_POOL

    kinds = {kind.plural: kind for kind in (MODEL_DEPLOYMENT, MODEL_POOL, ENDPOINT_CONTRACT)}
    plural = spelling.lower().removesuffix(f".{GROUP}").removesuffix("s") + "s"
    return kinds.get(plural) or fail(f"{printable(spelling)} is not one of {', '.join(kinds)}")


async def _read(
    name: str,
    kind: "Kind",
    namespace: str | None,
    kubeconfig: str | None,
    context: str | None,
    patience: float,
) -> "Standing | None":
    from modelpact.cli.progress import progress
    from modelpact.cli.standing import Standing
    from modelpact.kube.auth import LoginError, log_in
    from modelpact.kube.client import ApiError

    deadline = time.monotonic() + patience
    try:
        login = await log_in(kubeconfig, context)
        namespace = namespace or login.namespace
        async with login.api() as api:
            with progress() as shown:
                while manifest := await api.find(kind.path(namespace, name)):
                    standing = Standing.of(manifest)
                    doing = standing.awaited if standing else _UNSEEN
                    if not doing or time.monotonic() >= deadline:
                        return standing
                    shown.step(doing)
                    await asyncio.sleep(POLL)
    except (LoginError, ApiError) as error:
        fail(str(error), Exit.UNCHECKED)
    fail(f"there is no {kind.name} {name} in the namespace {namespace}")


def _described(result: Named, standing: "Standing | None", verbose: bool) -> str:
    head, _, body = as_text(result, verbose).partition("\n")
    if standing is None:
        return f"{head}\n  {_UNSEEN}"
    lines = [f"  {label + ':':12} {printable(text)}" for label, text in standing.facts()]
    return "\n".join([head, *lines, *(["", body] if body else [])])
