import platform
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

from modelpact.cli.commands.sandbox import app
from modelpact.sandbox import host, packages
from modelpact.sandbox.host import SandboxError


@pytest.mark.parametrize(
    ("found", "description"),
    [
        (("Linux", "x86_64", ("glibc", "2.35")), None),
        (("Linux", "x86_64", ("glibc", "2.4")), "Linux with glibc 2.4"),
        (("Linux", "x86_64", ("", "")), "Linux without glibc"),
        (("Darwin", "arm64", ("", "")), "Darwin on arm64"),
    ],
)
def test_an_unsupported_platform_is_described(found, description):
    assert host.unsupported_platform(*found) == description


def test_up_on_another_platform_says_what_to_do_instead(tmp_path, monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Windows")

    result = CliRunner().invoke(app, ["up", "--dir", str(tmp_path)])

    assert result.exit_code == 3
    assert "WSL 2" in result.stderr


def test_up_without_the_extra_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "cryptography", None)

    result = CliRunner().invoke(app, ["up", "--dir", str(tmp_path)])

    assert result.exit_code == 3
    assert "pip install '.[sandbox]'" in result.stderr


def test_a_cache_that_triton_cannot_run_from_is_refused(monkeypatch):
    monkeypatch.setenv("MODELPACT_CACHE", "/my cache")

    with pytest.raises(SandboxError, match="Set MODELPACT_CACHE"):
        host.cache()


def test_an_environment_is_keyed_by_its_specs_in_any_order():
    assert packages.environment_path("e", ["a", "b"]) == packages.environment_path("e", ["b", "a"])
    assert packages.environment_path("e", ["a", "b"]) != packages.environment_path("e", ["a", "b=2"])


def test_an_interrupted_build_starts_again_from_nothing(tmp_path):
    def interrupted(path, _lock):
        (path / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        packages.build_once(tmp_path / "e", interrupted)
    built = packages.build_once(tmp_path / "e", lambda path, _lock: (path / "whole").touch())

    assert [path.name for path in built.glob("[!.]*")] == ["whole"]


def test_concurrent_callers_build_once(tmp_path):
    builds = []

    def slow(path, _lock):
        time.sleep(0.1)
        builds.append(path)

    with ThreadPoolExecutor() as pool:
        found = set(pool.map(lambda _: packages.build_once(tmp_path / "e", slow), range(4)))

    assert builds == list(found) == [tmp_path / "e"]
