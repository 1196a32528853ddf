import asyncio
import itertools
import threading
import tracemalloc
from dataclasses import replace

import pytest

from modelpact.contract.catalogue import ViolationError
from modelpact.storage import web
from modelpact.storage.fetching import StorageUnavailableError, fetch_beside
from tests.servers.processes import free_port
from tests.servers.web import Reply, content, files, redirect, web_server
from tests.unit.storage.trees import MODEL, WEIGHTS, read, sha256, shown, tar

SECRET = "hunter2hunter2"


def is_probe(request):
    return request.headers["Range"] == "bytes=0-0"


def weights(request):
    return content(request, WEIGHTS)


@pytest.mark.parametrize("options", [{}, {"ranges": False}, {"etag": False}], ids=str)
@pytest.mark.parametrize("data", [WEIGHTS, b"x", b""], ids=len)
async def test_a_file_arrives_whatever_the_server_supports(fetch, options, data):
    seen = []
    with web_server(files({"a b.pt": data}, **options)) as server:
        fetched = await fetch(f"{server.url}/a b.pt", {}, lambda *report: seen.append(report))
    assert (read(fetched.root), fetched.digest) == ({"a b.pt": data}, sha256(data))
    assert seen == sorted(seen)
    assert seen[-1] == (len(data), len(data))


async def test_parts_are_fetched_at_the_same_time(fetch):
    all_five = threading.Barrier(5, timeout=30)

    def handle(request):
        if not is_probe(request):
            all_five.wait()
        return weights(request)

    with web_server(handle) as server:
        assert (await fetch(f"{server.url}/m.pt")).digest == sha256(WEIGHTS)


async def test_a_download_of_unknown_length_streams_in_bounded_memory(fetch):
    with web_server(lambda _: Reply(body=itertools.repeat(bytes(2**20), 96))) as server:
        tracemalloc.start()
        try:
            fetched = await fetch(f"{server.url}/m.pt")
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert fetched.size == 96 * 2**20
    assert peak < 24 * 2**20


async def test_an_answer_without_end_stops_at_the_limit(fetch):
    with (
        web_server(lambda _: Reply(body=itertools.repeat(WEIGHTS))) as server,
        pytest.raises(ViolationError, match="limit of 1,000,000 bytes"),
    ):
        await fetch(f"{server.url}/m.pt", {"MODELPACT_MAX_BYTES": "1000000"})


async def test_a_file_larger_than_the_disk_is_refused_before_it_is_read(fetch):
    with web_server(lambda _: Reply(headers={"Content-Length": str(2**55)})) as server:
        with pytest.raises(ViolationError, match="not enough disk space"):
            await fetch(f"{server.url}/m.pt", {"MODELPACT_MAX_BYTES": str(2**56)})
        assert len(server.requests) == 1


async def test_a_download_that_keeps_breaking_resumes_where_it_stopped(fetch):
    with web_server(lambda request: replace(weights(request), cut=9_000)) as server:
        assert (await fetch(f"{server.url}/m.pt")).digest == sha256(WEIGHTS)
    assert "bytes=9000-63999" in [request.headers["Range"] for request in server.requests]


@pytest.mark.parametrize("options", [{"ranges": False}, {"etag": False}], ids=str)
async def test_with_no_way_to_resume_safely_it_starts_again(fetch, options):
    replies = iter([(WEIGHTS[::-1], None), (WEIGHTS[::-1], 100_000), (WEIGHTS, None)])

    def handle(request):
        data, cut = next(replies)
        return replace(content(request, data, **options), cut=cut)

    with web_server(handle) as server:
        assert read((await fetch(f"{server.url}/m.pt")).root) == {"m.pt": WEIGHTS}


async def test_a_server_that_stops_honouring_ranges_is_read_whole(fetch):
    with web_server(lambda request: content(request, WEIGHTS, ranges=is_probe(request))) as server:
        assert (await fetch(f"{server.url}/m.pt")).digest == sha256(WEIGHTS)


@pytest.mark.parametrize("new", [WEIGHTS[::-1], WEIGHTS[:1000]], ids=["same size", "shorter"])
async def test_two_versions_are_never_spliced(fetch, new):
    count = itertools.count()
    with web_server(lambda request: content(request, WEIGHTS if next(count) < 3 else new)) as server:
        fetched = await fetch(f"{server.url}/m.pt")
    assert (read(fetched.root), fetched.digest) == ({"m.pt": new}, sha256(new))


async def test_a_file_that_never_holds_still_is_an_outage(fetch):
    count = itertools.count(100)
    with (
        web_server(lambda request: content(request, b"%d" % next(count))) as server,
        pytest.raises(StorageUnavailableError, match="changed while"),
    ):
        await fetch(f"{server.url}/m.pt")


async def test_a_stalled_stream_times_out_and_resumes(fetch):
    count = itertools.count()

    def handle(request):
        return replace(weights(request), cut=10, stall=True) if next(count) == 1 else weights(request)

    with web_server(handle) as server:
        fetched = await fetch(f"{server.url}/m.pt", {"MODELPACT_STALL_SECONDS": "1"})
    assert fetched.digest == sha256(WEIGHTS)


async def test_a_cancelled_fetch_leaves_no_files_and_no_tasks(fetch, tmp_path):
    before, begun = asyncio.all_tasks(), asyncio.Event()
    with web_server(lambda request: replace(weights(request), cut=10, stall=True)) as server:
        task = asyncio.create_task(fetch(f"{server.url}/m.pt", {}, lambda done, _: done and begun.set()))
        await begun.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
    assert (read(tmp_path / "into"), asyncio.all_tasks()) == ({}, before)


@pytest.mark.parametrize(
    ("reply", "kind", "cause"),
    [
        (Reply(404), ViolationError, "404 Not Found"),
        (Reply(403, SECRET.encode()), ViolationError, "403 Forbidden"),
        (Reply(400), ViolationError, "400 Bad Request"),
        (Reply(429), StorageUnavailableError, "429 Too Many Requests"),
        (Reply(503), StorageUnavailableError, "503 Service Unavailable"),
        (Reply(200, WEIGHTS, cut=5), StorageUnavailableError, "cut short"),
        (Reply(200, headers={"Content-Length": "many"}), StorageUnavailableError, "not HTTP"),
        (redirect(f"/again?sig={SECRET}"), ViolationError, "redirects more than"),
        (redirect(f"file:///m?sig={SECRET}"), ViolationError, "not a valid URL"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_failure_says_whether_it_may_pass_and_shows_no_credential(fetch, reply, kind, cause):
    with web_server(lambda _: reply) as server, pytest.raises(kind, match=cause) as failure:
        await fetch(f"http://me:{SECRET}@127.0.0.1:{server.port}/m.pt?sig={SECRET}")
    assert failure.value.violation.code == "ArtifactUnavailable"
    assert f"{server.url}/m.pt" in failure.value.violation.message
    assert SECRET not in shown(failure)


async def test_a_refused_connection_is_an_outage(fetch):
    with pytest.raises(StorageUnavailableError, match="was refused"):
        await fetch(f"http://127.0.0.1:{free_port()}/m.pt")


async def test_a_short_outage_is_ridden_out(fetch):
    faults = [Reply(503), Reply(429)]
    with web_server(lambda request: faults.pop() if faults else weights(request)) as server:
        assert (await fetch(f"{server.url}/m.pt")).digest == sha256(WEIGHTS)


@pytest.mark.parametrize(
    ("userinfo", "environ", "header"),
    [
        ("", {"HTTP_AUTHORIZATION": "Bearer t\n"}, "Bearer t"),
        ("me:p%40ss@", {}, web.basic_auth("me", "p@ss")),
    ],
)
async def test_credentials_follow_a_redirect_only_on_their_own_server(fetch, userinfo, environ, header):
    signed = "/blob?sig=a%2Fb%3D&x=%7E"
    with (
        web_server(weights) as other,
        web_server(
            lambda request: redirect("/moved" if request.path == "/m.pt" else other.url + signed)
        ) as home,
    ):
        fetched = await fetch(f"http://{userinfo}127.0.0.1:{home.port}/m.pt", environ)
    assert read(fetched.root) == {"m.pt": WEIGHTS}
    # The first request only asks whether the server has HTTPS.
    assert home.requests[0].headers["Authorization"] is None
    assert {request.headers["Authorization"] for request in home.requests[1:]} == {header}
    assert {(request.target, request.headers["Authorization"]) for request in other.requests} == {
        (signed, None)
    }


async def test_a_header_with_a_line_break_is_refused_without_being_shown(fetch):
    with web_server(weights) as server, pytest.raises(ViolationError, match="HTTP_AUTHORIZATION") as failure:
        await fetch(f"{server.url}/m.pt", {"HTTP_AUTHORIZATION": f"Bearer\n{SECRET}"})
    assert SECRET not in shown(failure)


async def test_a_private_authority_is_trusted_as_text_or_as_a_file(fetch, private_ca, tmp_path):
    (tmp_path / "ca.pem").write_text(private_ca.pem)
    with web_server(weights, private_ca.context) as server:
        with pytest.raises(ViolationError, match="not trusted"):
            await fetch(f"{server.url}/m.pt")
        for environ in ({"MODELPACT_CA_BUNDLE": private_ca.pem}, {"SSL_CERT_FILE": str(tmp_path / "ca.pem")}):
            assert (await fetch(f"{server.url}/m.pt", environ)).digest == sha256(WEIGHTS)


async def test_https_is_not_followed_down_to_http(fetch, private_ca):
    with (
        web_server(weights) as plain,
        web_server(lambda _: redirect(plain.url), private_ca.context) as server,
        pytest.raises(ViolationError, match="plain HTTP"),
    ):
        await fetch(f"{server.url}/m.pt", {"MODELPACT_CA_BUNDLE": private_ca.pem})
    assert not plain.requests


@pytest.mark.parametrize(
    ("no_proxy", "proxied"), [("", True), ("a.test,127.0.0.1", False), ("127.0.0.0/8", False)]
)
async def test_a_proxy_is_used_unless_the_host_is_excepted(fetch, no_proxy, proxied):
    with web_server(weights) as proxy, web_server(weights) as server:
        await fetch(f"{server.url}/m.pt", {"HTTP_PROXY": proxy.url, "NO_PROXY": no_proxy})
    assert (bool(proxy.requests), bool(server.requests)) == (proxied, not proxied)


async def test_an_archive_keeps_its_digest_when_the_server_calls_its_gzip_an_encoding(fetch):
    archive = tar(MODEL, "gz")
    with web_server(lambda _: Reply(200, archive, {"Content-Encoding": "gzip"})) as server:
        fetched = await fetch(f"{server.url}/m.tar.gz")
    assert (read(fetched.root), fetched.digest) == (MODEL, sha256(archive))


async def test_the_server_names_a_file_whose_address_does_not(fetch):
    offer = {"Content-Disposition": 'attachment; filename="sub/net.pt"'}
    with web_server(lambda _: Reply(200, b"x", offer)) as server:
        assert read((await fetch(f"{server.url}/download/?id=7")).root) == {"net.pt": b"x"}


async def test_a_folder_cannot_be_listed(fetch):
    with web_server(weights) as server, pytest.raises(ViolationError, match="cannot list a folder"):
        await fetch(f"{server.url}/models/")


async def test_a_file_beside_is_asked_for_with_the_same_query(tmp_path):
    with web_server(files({"a/m.pt": b"m", "a/s/x y.npz": b"s"})) as server:
        path = await fetch_beside(f"{server.url}/a/m.pt?sig=a%2Fb", "s/x y.npz", tmp_path, {})
    assert path.read_bytes() == b"s"
    assert server.requests[-1].target == "/a/s/x%20y.npz?sig=a%2Fb"
