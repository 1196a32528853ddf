"""`modelpact diff`."""

from pathlib import Path
from typing import Annotated

import typer

from modelpact.api.endpoint import EndpointContract
from modelpact.cli.choosing import OnlyOption, SkipOption, choose, warn_of_shared_model
from modelpact.cli.exits import fail
from modelpact.cli.options import AllowEmptyOption, JunitOption, OutputOption
from modelpact.cli.output import NamedReport, OutputFormat, print_and_exit
from modelpact.library.diff import diff_pairs, pair_comparable
from modelpact.library.manifests import read_manifests

_MODEL_HELP = "Its model's files, if it declares no contract or no version."


def diff(
    old: Annotated[str, typer.Argument(help="The resources as clients know them, or -.")],
    new: Annotated[str, typer.Argument(help="The resources as they are to be, or -.")],
    old_model: Annotated[Path | None, typer.Option(exists=True, metavar="PATH", help=_MODEL_HELP)] = None,
    new_model: Annotated[Path | None, typer.Option(exists=True, metavar="PATH", help=_MODEL_HELP)] = None,
    only: OnlyOption = None,
    skip: SkipOption = None,
    allow_empty: AllowEmptyOption = False,
    output: OutputOption = OutputFormat.TEXT,
    junit: JunitOption = None,
) -> None:
    """Say which changes to a contract or an address break its clients."""
    if old == new == "-":
        fail("only one of OLD and NEW can be standard input: write the other to a file")
    before = read_manifests([old], also=[EndpointContract], deployed=True, allow_empty=True)
    after = read_manifests([new], also=[EndpointContract], allow_empty=allow_empty or bool(before))
    # All are paired first, so that one which is left out does not look added or removed.
    pairs = {id(pair[1] or pair[0]): pair for pair in pair_comparable(before, after)}
    if not (pairs or allow_empty):
        fail(f"there is no ModelDeployment in {new}, and no EndpointContract of the protocol OpenAI")
    reported = [manifest for manifest in (*after, *before) if id(manifest) in pairs]
    chosen = choose(reported, only, skip, allow_empty=allow_empty)
    if old_model or new_model:
        warn_of_shared_model("--new-model" if new_model else "--old-model", chosen)
    reports = diff_pairs((pairs[id(manifest)] for manifest in chosen), old_model, new_model)
    print_and_exit((NamedReport.of(manifest, report) for manifest, report in reports), output, junit)
