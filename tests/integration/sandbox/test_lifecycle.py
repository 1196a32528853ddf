"""`sandbox up` and `down` leave nothing behind, however they end."""

import os
import signal
import subprocess
from functools import partial

import pytest

from tests.integration.sandbox.system import (
    COMMAND,
    alive,
    eventually,
    family,
    is_loopback,
    listening,
    program,
    sandbox,
)


@pytest.fixture
def folder(tmp_path):
    yield tmp_path / "my box"
    sandbox("down", "--dir", tmp_path / "my box")


def supervisor(folder):
    return int((folder / ".modelpact/lock").read_text())


def test_a_sandbox_listens_on_loopback_and_down_leaves_only_logs_and_the_users_files(folder):
    (folder / "bin").mkdir(parents=True)
    (folder / "bin/mine").write_text("kept")

    first = sandbox("up", "--dir", "my box", "--no-operator", cwd=folder.parent)
    assert first.returncode == 0, first.stderr
    assert f"export KUBECONFIG='{folder}/kubeconfig'" in first.stdout
    assert "already running" in sandbox("up", "--dir", folder).stdout
    kubectl = [folder / "bin/kubectl", "--kubeconfig", folder / "kubeconfig", "--cache-dir", folder / "cache"]
    run = ["run", "idle", "--image=tritonserver", "--", "sh", "-c", "sleep 600 & wait"]
    subprocess.run([*kubectl, *run], check=True)
    processes = eventually(lambda: "sleep" in map(program, pids := family(supervisor(folder))) and pids)

    assert listening(processes)
    assert all(map(is_loopback, listening(processes)))
    assert not listening([pid for pid in processes if program(pid) == "etcd"])
    assert (folder / "kubeconfig").stat().st_mode & 0o077 == 0

    assert "Stopped" in sandbox("down", "--dir", folder).stdout
    assert not any(map(alive, processes))
    assert (folder / "bin/mine").read_text() == "kept"
    assert (folder / "logs/kube-apiserver.log").exists()
    assert not (folder / "kubeconfig").exists()
    again = sandbox("down", "--dir", folder)
    assert (again.returncode, again.stdout) == (0, f"No sandbox is running in {folder}.\n")


def starting(folder):
    """An `up` that has got as far as the API server, and its processes."""
    command = [*COMMAND, "up", "--dir", folder, "--no-operator"]
    # A shell starts a background job with SIGINT ignored, and these tests may be one.
    as_in_a_terminal = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    up = subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, start_new_session=True, preexec_fn=as_in_a_terminal
    )
    return up, eventually(
        lambda: "kube-apiserver" in map(program, pids := family(up.pid)) and pids, seconds=300
    )


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["ctrl-c", "sigterm"])
def test_an_interrupted_up_has_stopped_everything_when_it_returns(folder, number):
    up, processes = starting(folder)

    os.killpg(up.pid, number)

    assert up.communicate(timeout=30)[1].endswith("Interrupted.\n")
    assert not any(map(alive, processes))


@pytest.mark.parametrize("victim", ["up", "supervisor"])
def test_nothing_outlives_a_sigkill(folder, victim):
    up, processes = starting(folder)

    os.kill(up.pid if victim == "up" else supervisor(folder), signal.SIGKILL)

    assert "Traceback" not in up.communicate(timeout=30)[1]
    eventually(lambda: not any(map(alive, processes)))


def test_a_program_that_keeps_dying_fails_up_and_is_named(folder):
    up, processes = starting(folder)

    def kill_etcd():
        for pid in family(up.pid):
            if program(pid) == "etcd":
                os.kill(pid, signal.SIGKILL)
        return up.poll() is not None

    eventually(kill_etcd)

    assert up.returncode == 3
    assert "error: etcd exited with status -9" in up.communicate()[1]
    assert not any(map(alive, processes))


def test_a_folder_with_someone_elses_kubeconfig_is_refused(folder):
    folder.mkdir()
    (folder / "kubeconfig").write_text("production")

    result = sandbox("up", "--dir", folder)

    assert result.returncode == 3
    assert "is not a sandbox's" in result.stderr
    assert (folder / "kubeconfig").read_text() == "production"
