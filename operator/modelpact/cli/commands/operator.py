"""`modelpact operator`."""

import re
from typing import Annotated

import typer

from modelpact.api.labels import why_not_propagated
from modelpact.api.targets import DEFAULT_TRITON_IMAGE
from modelpact.cli import package_options as packages
from modelpact.cli.daemon import LogFormat, LogLevel, configure, run_until_signalled
from modelpact.cli.default_resources import DefaultResourceOption, parse_default_resources
from modelpact.cli.exits import fail
from modelpact.cli.options import parse_duration
from modelpact.cli.startup import hiding, importing
from modelpact.render.defaults import DEFAULT_AGENT_IMAGE, Defaults


def operator(
    namespace: Annotated[
        list[str] | None, typer.Option(help="Watch only this namespace. Repeatable.")
    ] = None,
    lease: Annotated[
        str | None, typer.Option(metavar="NAMESPACE/NAME", help="Elect a leader on this Lease.")
    ] = None,
    health_address: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="For probes and metrics.")
    ] = "127.0.0.1:8081",
    agent_image: Annotated[str, typer.Option(help="The agent of new revisions.")] = DEFAULT_AGENT_IMAGE,
    triton_image: Annotated[
        str, typer.Option(help="The Triton of new revisions that name none.")
    ] = DEFAULT_TRITON_IMAGE,
    registry_mirror: Annotated[
        str | None, typer.Option(help="Replaces the registry of Triton images.")
    ] = None,
    image_pull_secret: Annotated[
        list[str] | None, typer.Option(help="Added to every pod. Repeatable.")
    ] = None,
    any_user_id: Annotated[
        bool, typer.Option("--any-user-id", help="Let the cluster assign the user of new pods.")
    ] = False,
    default_resource: DefaultResourceOption = None,
    package_index: packages.IndexOption = None,
    package_proxy: packages.ProxyOption = None,
    package_secret: packages.SecretOption = None,
    no_package_installs: packages.NoInstallsOption = False,
    propagate_label: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY", help="Copy this label of a resource to its children and pods. Repeatable."
        ),
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="HOST", help="A host, *.DOMAIN or network that probes may dial. Repeatable."),
    ] = None,
    upgrade_agents: Annotated[
        bool, typer.Option("--upgrade-agents", help="Move running models to --agent-image too.")
    ] = False,
    upgrade_at_once: Annotated[
        int, typer.Option(min=1, help="How many resources get the agent at a time.")
    ] = 1,
    upgrade_pause: Annotated[
        str, typer.Option(metavar="DURATION", help="From one start to the next.")
    ] = "1m",
    upgrade_patience: Annotated[
        str, typer.Option(metavar="DURATION", help="Until a pod that cannot start is rolled back.")
    ] = "10m",
    upgrade_triton: Annotated[
        bool,
        typer.Option("--upgrade-triton", help="Move running models to --triton-image, if they pass on it."),
    ] = False,
    triton_upgrade_dry_run: Annotated[
        bool, typer.Option("--triton-upgrade-dry-run", help="Give each its verdict, and move none.")
    ] = False,
    triton_upgrade_at_once: Annotated[
        int, typer.Option(min=1, help="How many resources try the new Triton at a time.")
    ] = 1,
    triton_upgrade_pause: Annotated[
        str, typer.Option(metavar="DURATION", help="From one start to the next.")
    ] = "1m",
    log_format: LogFormat = LogFormat.TEXT,
    log_level: LogLevel = LogLevel.INFO,
) -> None:
    """Run the operator."""
    parts = re.fullmatch(r"([a-z0-9-]+)/([a-z0-9.-]+)", lease or "")
    if lease and not parts:
        fail(f"--lease must be NAMESPACE/NAME, not {lease}")
    port = re.fullmatch(r".*:([0-9]{1,5})", health_address)
    if not port or int(port[1]) > 65535:
        fail(f"--health-address must be HOST:PORT, not {health_address}")
    pause = parse_duration("--upgrade-pause", upgrade_pause)
    patience = parse_duration("--upgrade-patience", upgrade_patience)
    triton_pause = parse_duration("--triton-upgrade-pause", triton_upgrade_pause)
    if triton_upgrade_dry_run and not upgrade_triton:
        fail("--triton-upgrade-dry-run tries nothing without --upgrade-triton; give both")
    resources = parse_default_resources(default_resource)
    index = packages.parse_package_index(package_index, package_proxy, package_secret, no_package_installs)
    for key in propagate_label or ():
        if why := why_not_propagated(key):
            fail(f"--propagate-label cannot be {key!r}: {why}")
    configure(log_format, log_level)
    # google-auth is there for storage. The Kubernetes client would load it too, for 10 MiB.
    with importing(), hiding("google.auth"):
        from modelpact.controller import process
        from modelpact.controller.remote.connection import AllowedHosts
        from modelpact.controller.upgrades.agents import AgentUpgradePolicy
        from modelpact.kube.auth import LoginError
        from modelpact.kube.lease import LeaseLostError
        from modelpact.revisions.upgrades import TritonUpgradePolicy

    try:
        allowed_hosts = AllowedHosts(tuple(allow_host or ()))
    except ValueError as error:
        fail(f"--allow-host: {error}")
    agent_policy = AgentUpgradePolicy(agent_image, patience, at_once=upgrade_at_once, pause=pause)
    triton_policy = TritonUpgradePolicy(
        dry_run=triton_upgrade_dry_run, at_once=triton_upgrade_at_once, pause=triton_pause
    )
    settings = process.OperatorSettings(
        health_address=health_address,
        allowed_hosts=allowed_hosts,
        namespaces=tuple(namespace or ()),
        lease=(parts[1], parts[2]) if parts else None,
        defaults=Defaults(
            agent_image,
            triton_image,
            registry_mirror,
            tuple(image_pull_secret or ()),
            any_user_id,
            resources,
            tuple(propagate_label or ()),
            index,
        ),
        agent_upgrade=agent_policy if upgrade_agents else None,
        triton_upgrade=triton_policy if upgrade_triton else None,
    )
    run_until_signalled(process.run(settings), process.StartupError, LoginError, LeaseLostError)
