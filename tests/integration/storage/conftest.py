import pytest

from modelpact.backoff import Backoff
from modelpact.storage import fetching, tasks, transfer
from tests.servers.certificates import authority
from tests.servers.s3 import s3_server


@pytest.fixture(autouse=True)
def small_scale(monkeypatch):
    """Small files go in several parts, and retries do not wait."""
    monkeypatch.setattr(transfer, "PART", 64_000)
    monkeypatch.setattr(tasks, "BACKOFF", Backoff(0, 0))


@pytest.fixture
def fetch(tmp_path):
    return lambda uri, environ=None, progress=None, **more: fetching.fetch(
        uri, tmp_path / "into", environ or {}, progress, **more
    )


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture(scope="session")
def private_ca(tmp_path_factory):
    return authority(tmp_path_factory.mktemp("authority"))
