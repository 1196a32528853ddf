"""`modelpact status`."""

import asyncio
import re
from typing import Annotated

import typer

from modelpact.api.status import Report, Verdict
from modelpact.cli.exits import Exit, fail
from modelpact.cli.options import OutputOption, VerboseOption, parse_duration
from modelpact.cli.output import NamedReport, OutputFormat, as_text, print_and_exit, printable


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
    from modelpact.cli.status_summary import NOT_OBSERVED, find_kind, read_status

    prefix, _, name = name.rpartition("/")
    kind = find_kind(prefix or "modeldeployment")
    if not re.fullmatch(r"[a-z0-9.-]+/[a-z0-9.-]+", f"{namespace or 'default'}/{name}"):
        fail(f"{printable(name)} in {printable(namespace or 'this namespace')} cannot be a resource's name")
    if not (limit := parse_duration("--timeout", timeout).total_seconds()):
        fail(f"--timeout must be a duration such as 90s or 10m, not {timeout}")
    summary = asyncio.run(read_status(name, kind, namespace, kubeconfig, context, limit if wait else 0))
    result = NamedReport(name, summary.report if summary else Report(verdict=Verdict.INCONCLUSIVE))
    if output is not OutputFormat.TEXT:
        print_and_exit([result], output)
    head, _, body = as_text(result, verbose).partition("\n")
    details = summary.detail_lines() if summary else [f"  {NOT_OBSERVED}"]
    typer.echo("\n".join([head, *details, *(["", body] if body else [])]))
    raise typer.Exit(Exit.of({result.report.verdict}))
