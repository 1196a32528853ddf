"""A sandbox of its own, which has the CRDs, the operator and the agents of the first release."""

import shlex
import shutil
import subprocess
import sys

import pytest

from tests.generated import ROOT
from tests.scenarios.cluster import sandbox
from tests.scenarios.invariants import watched
from tests.scenarios.tenant import Tenant
from tests.servers.s3 import s3_server

COMMIT = "0ec53c5"


@pytest.fixture
def release(tmp_path):
    """The folder that holds the release's source. It runs on today's dependencies."""
    if not shutil.which("git"):
        pytest.skip(f"git is needed to read the commit {COMMIT}")
    archive = subprocess.run(["git", "-C", ROOT, "archive", COMMIT, "operator", "crds"], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout lacks the commit {COMMIT}: run `git fetch --unshallow` in a clone")
    folder = tmp_path / "release"
    folder.mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


@pytest.fixture
def old_team(release, tmp_path):
    """A team on that sandbox. Every agent that starts there, at any time, is the release's."""
    source = str(release / "operator")
    with sandbox(tmp_path / "sandbox") as cluster, s3_server(tmp_path / "s3", cluster.host) as s3:
        cluster.stop_operator()
        cluster.kubectl("replace", "-f", str(release / "crds"))
        # The sandbox runs this script for any image called modelpact.
        entrypoint = cluster.folder / ".modelpact/state/bin/modelpact"
        assert entrypoint.is_file()
        command = shlex.join(["env", f"PYTHONPATH={source}", sys.executable, "-P", "-m", "modelpact"])
        entrypoint.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        cluster.operator_environment = {"PYTHONPATH": source}
        cluster.start_operator(f"--agent-image=modelpact:{COMMIT}")
        cluster.operator_environment = {}

        team = Tenant(cluster, s3, tmp_path)
        with watched(cluster, team.namespace) as breaches:
            yield team
    assert breaches == []
    assert "Traceback" not in (cluster.folder / "logs/operator.log").read_text()
