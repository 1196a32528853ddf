"""A sandbox removes and overwrites only what it made."""

import subprocess

import pytest

from tests.integration.sandbox.system import eventually, sandbox


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    sandbox("down", "--dir", tmp_path)


def up(folder):
    return sandbox("up", "--dir", folder, "--no-operator")


def kubectl(folder, *arguments):
    options = ["--kubeconfig", folder / "kubeconfig", "--cache-dir", folder / "cache"]
    subprocess.run([folder / "bin/kubectl", *options, *arguments], check=True)


def run_pod(folder, name):
    kubectl(folder, "run", name, "--image=tritonserver", "--restart=Never", "--", "echo", "ran")
    log = folder / f"pods/default_{name}/{name}.log"
    eventually(lambda: log.exists() and log.read_text() == "ran\n")
    return log


def write(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_text(text)
    return path


def test_a_second_up_removes_the_old_logs_and_keeps_the_users_files(folder):
    assert up(folder).returncode == 0
    old, edited = run_pod(folder, "old"), run_pod(folder, "edited")
    kubectl(folder, "config", "set-context", "--current", "--namespace=default")
    sandbox("down", "--dir", folder)
    names = ("pods/web.yaml", "pods/default_notes/main.log", "logs/mine.log", "pods/default_new/new.log")
    *mine, in_the_way = (write(folder / name) for name in names)
    write(edited)

    assert up(folder).returncode == 0
    run_pod(folder, "new")

    assert not old.parent.exists()
    assert {path.read_text() for path in (*mine, edited, in_the_way.with_name("new.log.1"))} == {"mine"}


def test_a_users_file_under_one_of_the_sandboxs_names_is_never_replaced(folder):
    assert up(folder).returncode == 0
    kubectl(folder, "config", "set-credentials", "production", "--token=sesame")
    sandbox("down", "--dir", folder)
    assert "sesame" in (folder / "kubeconfig").read_text()
    (folder / "kubeconfig").unlink()

    for name in ("kubeconfig", "operator.kubeconfig", "bin/kubectl", "logs/etcd.log"):
        path = write(folder / name)
        refused = up(folder)
        assert (refused.returncode, path.read_text()) == (3, "mine")
        assert f"{path} exists and is not a sandbox's" in refused.stderr
        path.unlink()


def test_a_folder_of_a_release_that_listed_no_logs_is_used_again(folder):
    write(folder / ".modelpact/lock", "1")
    log = write(folder / "logs/kube-apiserver.log", "I0101 10:00:00.000000 1 server.go:150] earlier")
    mine = write(folder / "pods/web.yaml")

    assert up(folder).returncode == 0

    assert (mine.read_text(), "] earlier" in log.read_text()) == ("mine", False)


def test_a_users_own_modelpact_folder_is_not_taken_for_a_sandboxs(folder):
    mine = write(folder / ".modelpact/state/notes.txt")

    assert (up(folder).returncode, mine.read_text()) == (3, "mine")
