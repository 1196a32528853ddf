"""Builds the node's images with buildah. None is pulled from a registry."""

import json
import os
import resource
import shlex
import ssl
from pathlib import Path

from modelpact import __version__
from modelpact.sandbox import host, layout, packages
from modelpact.sandbox.host import SandboxError
from tests.e2e.node import programs
from tests.e2e.node.programs import run, say

MODELPACT = f"localhost/modelpact:{__version__}"
TRITON = "localhost/tritonserver:e2e"
PAUSE = "localhost/pause:e2e"
BASE = "localhost/base:e2e"

PROJECT = Path(__file__).parents[3]
DOCKERFILES = Path(__file__).with_name("dockerfiles")
BOOTSTRAP = ("--variant=essential", "--include=python3-venv,libstdc++6,ca-certificates", "bookworm")


def archives(scratch):
    """Return an archive of each image. Only modelpact's own is built every time, into `scratch`."""
    if host.cache().is_relative_to("/tmp"):
        raise SandboxError(
            f"the Triton image keeps its files at their paths in {host.cache()}, which a pod's own /tmp "
            "would hide. Set MODELPACT_CACHE to a folder outside /tmp"
        )
    key = [BOOTSTRAP, programs.BUILDAH, (DOCKERFILES / "base.Dockerfile").read_text()]
    store = packages.build_once(packages.cache_path("images", key), _bootstrap)
    prefix, root = layout.environment(), layout.install().root
    triton = [f"--build-context=prefix={prefix}", f"--build-context=layout={root}"]
    triton += [f"--build-arg=PREFIX={prefix}", f"--build-arg=LAYOUT={root}"]
    return [
        _kept(store, "pause", PAUSE),
        _kept(store, "triton", TRITON, *triton),
        _modelpact(store, scratch / "modelpact.tar"),
    ]


def _bootstrap(store, _lock):
    say("Building a Debian base image (first use only)")
    for name in ("var", "tmp", "base"):
        (store / name).mkdir()
    (store / "policy.json").write_text(json.dumps({"default": [{"type": "insecureAcceptAnything"}]}))
    helpers = json.dumps([str(programs.debian() / "usr/lib/podman")])
    (store / "containers.conf").write_text(f"[engine]\nhelper_binaries_dir = {helpers}\n")

    rootfs = store / "base/rootfs.tar"
    mmdebstrap = programs.debian() / "usr/bin/mmdebstrap"
    run("unshare", "--mount", mmdebstrap, "--dpkgopt=force-unsafe-io", *BOOTSTRAP, rootfs)
    _build(store, BASE, f"--file={DOCKERFILES}/base.Dockerfile", rootfs.parent)
    rootfs.unlink()


def _kept(store, name, image, *options):
    dockerfile = DOCKERFILES / f"{name}.Dockerfile"

    def build(folder, _lock):
        say(f"Building {image} (first use only)")
        _build(store, image, f"--file={dockerfile}", *options, DOCKERFILES)
        _export(store, image, folder / "image.tar")
        _buildah(store, "rmi", image)

    key = [store.name, dockerfile.read_text(), options]
    return packages.build_once(packages.cache_path(f"image-{name}", key), build) / "image.tar"


def _modelpact(store, archive):
    say(f"Building {MODELPACT}")
    # With layers, a failed build leaves its container, and that would make every later pruning fail.
    options = ["--layers", "--force-rm", f"--build-arg=BASE_IMAGE={BASE}", "--build-arg=PIP_INDEX_URL"]
    # pip must trust whatever proxy the host trusts.
    if bundle := ssl.get_default_verify_paths().cafile:
        options.append(f"--volume={bundle}:/etc/ssl/certs/ca-certificates.crt:ro")
    # A stage with a name outlives the pruning of what earlier builds left.
    for stage in ("requirements", "dependencies"):
        _build(store, f"localhost/{stage}", f"--target={stage}", *options, PROJECT)
    _build(store, MODELPACT, *options, PROJECT)
    _export(store, MODELPACT, archive)
    _buildah(store, "rmi", "--prune")
    return archive


def _build(store, image, *options):
    # buildah's own limits may be more than the host allows.
    limits = [
        "--ulimit={}={}:{}".format(name, *resource.getrlimit(limit))
        for name, limit in (("nofile", resource.RLIMIT_NOFILE), ("nproc", resource.RLIMIT_NPROC))
    ]
    flags = [
        "--isolation=chroot",
        "--network=host",
        "--pull=never",
        f"--signature-policy={store}/policy.json",
    ]
    _buildah(store, "build", *flags, *limits, f"--tag={image}", *options)


def _export(store, image, archive):
    _buildah(
        store, "push", f"--signature-policy={store}/policy.json", image, f"docker-archive:{archive}:{image}"
    )


def _buildah(store, *arguments):
    # buildah writes to /var/lib and /run whatever its flags say.
    private = f'mount --bind {shlex.quote(str(store))}/var /var/lib && mount -t tmpfs tmpfs /run && exec "$@"'
    variables = {"CONTAINERS_CONF": f"{store}/containers.conf", "TMPDIR": f"{store}/tmp"}
    command = [programs.buildah(), "--storage-driver=overlay", *arguments]
    run("flock", store, "unshare", "--mount", "sh", "-c", private, "sh", *command, env=os.environ | variables)
