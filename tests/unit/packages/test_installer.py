"""The installer with the real uv and an index on loopback, for containers that are only described."""

import errno
import json
from dataclasses import replace

import pytest

from modelpact.agentapi.packages import PackageIndex
from modelpact.artifacts.package_needs import PackageNeeds
from modelpact.contract.catalogue import ViolationError
from modelpact.formats.requirements import parse_line
from modelpact.packages import installer
from modelpact.packages.choices import left_out, unmet_pins
from modelpact.packages.container import Container, Description
from modelpact.packages.failures import InstallDelayedError
from modelpact.packages.index import cluster_access, users_access
from tests.servers import web
from tests.servers.certificates import authority
from tests.servers.index import package_index, wheel
from tests.unit.cli.running import run

PASSWORD = "a long/p@ssword"


def container(python="3.12.3", machine="x86_64", glibc="2.39", numpy="1.26.4", **packages):
    """Each of `packages` is a version, followed by its dependencies."""
    listed = [
        {"name": name, "version": text.split()[0], "requires": text.split()[1:]}
        for name, text in packages.items()
    ]
    return Container.of(
        Description(python=python, machine=machine, glibc=glibc, numpy=numpy, standard=[], packages=listed)
    )


def needs(*stated, **others):
    return PackageNeeds(
        **{kind: tuple(map(parse_line, texts)) for kind, texts in {"stated": stated, **others}.items()}
    )


@pytest.fixture
def index():
    with package_index() as index:
        for version in ("1.0", "2.0"):
            index.add("lib", version)
        index.add("app", "1.0", ["lib>=2"])
        yield index


@pytest.fixture
def install(index, tmp_path):
    async def install(needs, within=None, locks=(), *, access=None, check_disk=lambda: None, **options):
        async def ask():
            return within or container()

        access = access or cluster_access(PackageIndex(url=index.url), {}, {})
        access = replace(access, variables={**access.variables, "UV_HTTP_RETRIES": "0"})
        own = installer.Installer(ask, access, tmp_path / "store", tmp_path / "uv", check_disk)
        try:
            return await own.install(needs, locks, **options)
        finally:
            assert [*tmp_path.glob("uv"), *tmp_path.glob("store/draft*")] == []

    return install


async def test_a_lock_has_versions_and_hashes_and_gives_the_same_once_the_index_has_newer(
    index, install, tmp_path
):
    digest = index.add("lib", "2.1", ["numpy"])
    lock = await install(needs("app"))
    assert (lock.installed, lock.provided) == ({"app": "1.0", "lib": "2.1"}, {"numpy": "1.26.4"})
    assert lock.hashes["lib"] == [digest]
    assert "127.0.0.1" not in json.dumps(lock.dump())

    folder = installer.folder_of(lock, tmp_path / "store")
    folder.rename(tmp_path / "first pod")
    index.add("lib", "3.0")
    assert await install(needs("app"), locks=[lock], keeps_versions=True) == lock
    assert "2.1" in (folder / "lib/__init__.py").read_text()

    folder.rename(tmp_path / "second pod")
    index.add("lib", "2.1", files={"lib.py": "another file under the same name"})
    with pytest.raises(ViolationError, match="Hash mismatch"):
        await install(needs("app"), locks=[lock])


async def test_wheels_are_chosen_for_the_containers_python_processor_and_glibc(index, install):
    for version, tag in {
        "1.0": "cp38-cp38-manylinux2014_x86_64",
        "2.0": "cp312-cp312-manylinux_2_28_x86_64",
        "3.0": "cp312-cp312-manylinux_2_39_x86_64",
        "4.0": "cp312-cp312-manylinux_2_28_aarch64",
    }.items():
        index.add("native", version, tag=tag)
    kinds = [
        container("3.8.10"),
        container(glibc="2.35"),
        container(glibc="2.43"),
        container(machine="aarch64"),
    ]

    locks = [await install(needs("native", "lib; python_version < '3.9'"), kind) for kind in kinds]

    assert [lock.installed["native"] for lock in locks] == ["1.0", "2.0", "3.0", "4.0"]
    assert ["lib" in lock.installed for lock in locks] == [True, False, False, False]


async def test_another_python_keeps_a_locks_versions_where_it_can_and_an_admitted_revision_must(
    index, install
):
    index.add("native", "1.0", tag="cp310-cp310-manylinux_2_28_x86_64")
    lock = await install(needs("native", "lib"), container("3.10.1"))
    index.add("native", "2.0", tag="cp312-cp312-manylinux_2_28_x86_64")
    index.add("lib", "3.0")

    assert (await install(needs("native", "lib"), locks=[lock])).installed == {"lib": "2.0", "native": "2.0"}
    with pytest.raises(ViolationError, match="native==1"):
        await install(needs("native", "lib"), locks=[lock], keeps_versions=True)


async def test_the_containers_packages_count_and_are_replaced_only_where_they_do_not_do(index, install):
    has_all = container(torch="2.9.1+cu128 nvidia-cublas lib<2", lib="1.0")
    lock = await install(needs("torch==2.9.1", "lib", "numpy"), has_all)
    assert (lock.installed, lock.provided["torch"], index.requests) == ({}, "2.9.1+cu128", [])

    assert (await install(needs("app"), has_all)).installed == {"app": "1.0", "lib": "2.0"}
    with pytest.raises(ViolationError, match="torch"):
        await install(needs("app", "torch"), has_all)


@pytest.mark.parametrize(
    ("asked", "reason", "fix"),
    [
        (["lib==9"], "no version of lib==9", "a version that the index has"),
        (["absent"], "absent was not found", "a version that the index has"),
        (["source"], "no usable wheels", "nothing is built from source"),
        (["windows"], "no wheels with a matching platform", "nothing is built from source"),
        (["app", "lib<2"], "you require lib<2", "agree with each other"),
        (["numpy>=2"], "numpy>=2", "NumPy is held to the container's 1.26.4"),
        (["modern"], "on numpy>=2", "NumPy is held to the container's 1.26.4"),
        ([f"lib==1.0 --hash=sha256:{'0' * 64}"], "Hash mismatch", "original wheel"),
        (["points-away"], "URL dependenc", "another version"),
        (["damaged"], "damaged", "another version"),
    ],
)
async def test_a_lasting_failure_has_the_resolvers_reason_and_a_fix(index, install, asked, reason, fix):
    index.files["source-1.0.tar.gz"] = b"never read"
    index.files["damaged-1.0-py3-none-any.whl"] = b"no zip"
    index.add("windows", "1.0", tag="py3-none-win_amd64")
    index.add("modern", "1.0", ["numpy>=2"])
    index.add("numpy", "2.0")
    index.add("points-away", "1.0", [f"lib @ {index.url}/../files/lib-1.0-py3-none-any.whl"])

    with pytest.raises(ViolationError) as raised:
        await install(needs(*asked))

    fault = raised.value.violation
    assert (fault.code, reason in fault.message, fix in fault.fix) == ("DependencyUnavailable", True, True), (
        fault
    )


@pytest.mark.parametrize("path", ["/simple/", "/files/"])
@pytest.mark.parametrize("status", [401, 403, 429, 503])
async def test_an_index_that_fails_or_denies_is_a_delay_and_no_refusal(index, install, path, status):
    index.intercept = lambda request: request.path.startswith(path) and web.Reply(status)
    with pytest.raises(InstallDelayedError, match="denies access" if status < 429 else "cannot be read"):
        await install(needs("lib"))


async def test_the_deadline_ends_an_install_from_a_silent_index(index, install, monkeypatch):
    monkeypatch.setattr(installer, "DEADLINE_SECONDS", 0.3)
    index.intercept = lambda request: web.Reply(
        200, b"never", {"Content-Type": "text/html"}, cut=0, stall=True
    )
    with pytest.raises(InstallDelayedError, match="were not installed in"):
        await install(needs("lib"))


async def test_a_full_disk_delays_and_packages_beyond_the_limit_are_refused(
    index, install, monkeypatch, tmp_path
):
    def full():
        raise OSError(errno.ENOSPC, "the kubelet would evict pods")

    with pytest.raises(InstallDelayedError, match="would evict pods"):
        await install(needs("lib"), check_disk=full)
    monkeypatch.setattr(installer, "MAX_BYTES", 2**20)
    index.add("large", "1.0", files={"large.py": "#" * 2**21})
    with pytest.raises(ViolationError, match="more than the limit"):
        await install(needs("large"))
    assert list(tmp_path.glob("store/*")) == []


async def test_with_installs_forbidden_the_image_is_enough_or_the_model_is_refused(index, install):
    forbidden = cluster_access(PackageIndex(url=index.url, forbidden=True), {}, {})
    wanted = needs(runner=["lib"], preferred=["lib==2.0", "app==1.0"], saved=["other==3"])

    lock = await install(wanted, container(lib="1.0", other="1.0"), access=forbidden)
    with pytest.raises(ViolationError, match=r"installs are forbidden here.*lib was not found in the image"):
        await install(needs("lib"), access=forbidden)

    assert (lock.installed, lock.provided["lib"], index.requests) == ({}, "1.0", [])


async def test_an_image_that_has_all_needs_no_index_even_if_other_versions_are_preferred(index, install):
    index.intercept = lambda request: web.Reply(503)
    lock = await install(needs(runner=["lib"], preferred=["lib==2.0"]), container(lib="1.0"))
    assert lock.versions["lib"] == "1.0"


@pytest.mark.parametrize(
    ("wanted", "version"),
    [
        (needs(runner=["lib"], preferred=["lib==1.0"]), "1.0"),
        (needs(runner=["lib"], preferred=["lib==0.1"]), "1.0"),
        (needs("app", preferred=["lib==1.0"]), "2.0"),
        (needs("lib>1", preferred=["lib==1.0"]), "2.0"),
        (needs("lib==1.0+cpu"), "1.0"),
        (needs(saved=["lib==1.0+cpu", "numpy==2.3.1"]), "1.0"),
        (needs(saved=["lib==1.5"]), "1.0"),
        (needs(saved=["lib==1.6"]), "1.0"),
        (needs(preferred=["lib==1.5"], runner=["lib>1"]), "2.0"),
        (needs(preferred=["lib==0.1", "lib<0.2"]), "1.0"),
        (needs(saved=["lib==1.0"], runner=["lib>=2"]), "2.0"),
        (needs(saved=["lib==9"]), None),
        (needs(saved=["lib==1.0", "app==1.0"]), None),
        (needs("lib==1.5"), None),
    ],
)
async def test_only_a_pin_that_the_user_did_not_state_yields(index, install, wanted, version):
    index.add("lib", "1.5", tag="cp37-cp37m-manylinux2014_x86_64")
    index.add("lib", "1.6", ["numpy>=2"])
    index.add("numpy", "2.3.1")
    if version is None:
        with pytest.raises(ViolationError):
            await install(wanted)
    else:
        assert (await install(wanted)).installed["lib"] == version


@pytest.mark.parametrize("line", ["windows==1.0", "windows"])
async def test_a_saved_package_with_no_wheel_is_left_out_and_a_stated_one_refused(index, install, line):
    index.add("windows", "1.0", tag="cp312-cp312-win_amd64")
    frozen = needs(saved=["lib==1.0", line, "other; sys_platform == 'win32'"])
    lock = await install(frozen)
    assert (lock.installed, left_out(frozen.saved, lock.versions)) == ({"lib": "1.0"}, ["windows"])
    with pytest.raises(ViolationError, match="no wheels"):
        await install(needs(line))


async def test_the_fix_says_when_a_package_was_asked_for_by_the_models_files(install):
    with pytest.raises(ViolationError) as caught:
        await install(needs(saved=["lib==1.0", "private==1.0"]))
    assert "saved with the model ask for private:" in caught.value.violation.fix


async def test_a_package_that_needs_numpy_2_without_saying_so_is_held_back(index, install):
    for version in ("25.0", "26.0"):
        index.add("pyarrow", version)
    saved = needs(saved=["pyarrow==26.0"])
    assert (await install(saved)).installed == {"pyarrow": "25.0"}
    assert (await install(saved, container(numpy="2.1.0"))).installed == {"pyarrow": "26.0"}


def test_a_pin_is_reported_as_unmet_only_for_another_version():
    lines = needs("a==1.0+cpu", "b==1", "c==1.0", "d>3").stated
    assert list(unmet_pins(lines, {"a": "1.0", "b": "1.0.0", "c": "2.0", "d": "4"})) == [("c==1.0", "2.0")]


async def test_the_admins_secret_opens_a_private_index_and_shows_nowhere(install, tmp_path):
    issuer = authority(tmp_path)
    secret = {"username": "robot\n", "password": f"{PASSWORD}\n", "ca.crt": issuer.pem}
    with package_index(issuer.context) as index:
        index.add("private", "1.0")
        index.credentials, settings = ("robot", PASSWORD), PackageIndex(url=index.url, secret="index")

        async def delay(secret):
            with pytest.raises(InstallDelayedError) as raised:
                await install(needs("private"), access=cluster_access(settings, secret, {}))
            return raised.value.violation

        assert "certificate" in (await delay({})).message
        denied = await delay(secret | {"password": "another password"})
        assert ("another password" in denied.message, "the Secret index" in denied.fix) == (False, True)
        assert (await install(needs("private"), access=cluster_access(settings, secret, {}))).installed
    assert not any(b"p@ssword" in path.read_bytes() for path in tmp_path.glob("store/**/*") if path.is_file())


async def test_the_admins_proxy_is_used_and_none_of_a_tenants_variables(index, install):
    with package_index() as tenants, web.web_server(index.handle) as proxy:
        variables = dict.fromkeys(("UV_INDEX", "UV_FIND_LINKS", "PIP_INDEX_URL", "HTTP_PROXY"), tenants.url)
        settings = PackageIndex(url=index.url, proxy=proxy.url)
        await install(needs("lib"), access=cluster_access(settings, {}, variables | {"NO_PROXY": "*"}))

    assert (tenants.requests, index.requests, bool(proxy.requests)) == ([], [], True)
    assert set(cluster_access(None, {}, variables).variables) == {"UV_NO_CONFIG", "HTTP_PROXY"}


@pytest.mark.parametrize("way", ["PIP_INDEX_URL", "UV_DEFAULT_INDEX", "pip.conf", "uv.toml", "find-links"])
async def test_a_command_uses_the_users_pip_or_uv_settings(index, install, tmp_path, way):
    environ = {"HOME": str(tmp_path), "XDG_CONFIG_DIRS": str(tmp_path), "PIP_CONFIG_FILE": "/dev/null"}
    (tmp_path / "wheels").mkdir()
    if way == "pip.conf":
        (tmp_path / way).write_text(f"[global]\nindex_url = {index.url}\nfind-links =\n  {tmp_path}/absent\n")
        environ["PIP_CONFIG_FILE"] = str(tmp_path / way)
    elif way == "uv.toml":
        (tmp_path / ".config/uv").mkdir(parents=True)
        (tmp_path / ".config/uv" / way).write_text(f'[[index]]\nurl = "{index.url}"\ndefault = true\n')
    elif way == "find-links":
        name, data = wheel("lib", "2.0")
        (tmp_path / "wheels" / name).write_bytes(data)
        environ |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path / "wheels")}
    else:
        environ[way] = index.url
    # Should a setting be missed, the request for PyPI ends here.
    environ["HTTPS_PROXY"] = index.url.removesuffix("/simple")

    assert (await install(needs("lib"), access=users_access(environ))).installed == {"lib": "2.0"}


def test_the_operator_refuses_an_index_address_with_a_password_and_does_not_repeat_it():
    result = run("operator", "--package-index=https://user:hunter2@a.example/simple", input="")
    assert (result.exit_code, "--package-secret" in result.output, "hunter2" in result.output) == (
        2,
        True,
        False,
    )
