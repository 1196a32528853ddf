"""Installing into the cache."""

import asyncio
import socket

import pytest

from modelpact.sandbox import packages
from modelpact.sandbox.host import SandboxError


async def test_an_environment_can_be_asked_for_from_a_running_loop():
    prefix = await asyncio.to_thread(packages.environment, "tzdata", ["tzdata"])

    assert (prefix / "share/zoneinfo/UTC").is_file()


def test_no_network_is_explained_and_leaves_nothing_that_looks_installed(tmp_path, monkeypatch):
    monkeypatch.setenv("MODELPACT_CACHE", str(tmp_path))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for name in ("https_proxy", "HTTPS_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{closed.getsockname()[1]}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)

        with pytest.raises(
            SandboxError, match=r"(?s)cannot install tzdata from conda-forge.*needs the network"
        ):
            packages.environment("tzdata", ["tzdata"])

    assert not list(tmp_path.rglob(packages.COMPLETE))
