"""The node's programs. They are unpacked into the cache, so the host gains no package and no service."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from modelpact.sandbox import host, packages
from modelpact.sandbox.cluster import controlplane
from modelpact.sandbox.host import SandboxError

# The kubelet of 1.35 refuses cgroup v1.
KUBELET = ("kubernetes-node=1.34", "coredns=1.8")
# Debian's buildah cannot run unless it is installed.
BUILDAH = ("buildah=1.43",)
DEBIAN = (
    "conntrack",
    "containerd",
    "containernetworking-plugins",
    "iproute2",
    "iptables",
    "mmdebstrap",
    "netavark",
    "runc",
)
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
ELSEWHERE = "Test on a cluster of your own instead: make e2e KUBECONFIG=FILE IMAGE=NAME"


def require_host():
    host.require_platform()
    if os.geteuid():
        raise SandboxError(f"a kubelet needs root. {ELSEWHERE}")
    missing = [name for name in ("apt-get", "dpkg", "perl", "unshare") if not shutil.which(name)]
    if missing:
        raise SandboxError(
            f"the node is made on Debian, and this host lacks {', '.join(missing)}. {ELSEWHERE}"
        )
    trial = subprocess.run(
        ["unshare", "--net", "--mount", "--cgroup", "true"], capture_output=True, text=True
    )
    if trial.returncode:
        raise SandboxError(f"cannot make namespaces here ({trial.stderr.strip()}). {ELSEWHERE}")


def environment():
    """Install what is missing, and return the variables under which it all runs."""
    root = debian()
    libraries = root / "usr/lib/x86_64-linux-gnu"
    folders = [
        controlplane.programs(),
        packages.environment("kubelet", KUBELET) / "bin",
        *(root / name for name in ("alternatives", "usr/sbin", "usr/bin", "sbin", "bin")),
        SYSTEM_PATH,
    ]
    return {
        "PATH": ":".join(map(str, folders)),
        "LD_LIBRARY_PATH": f"{libraries}:{root}/lib/x86_64-linux-gnu",
        "XTABLES_LIBDIR": str(libraries / "xtables"),
    }


def buildah():
    return packages.environment("buildah", BUILDAH) / "bin/buildah"


def debian():
    # Only the libraries that the host lacks are fetched, so the result suits this release alone.
    release = Path("/etc/os-release").read_text()
    return packages.build_once(packages.cache_path("debian", [DEBIAN, release]), _unpack)


def _unpack(root, _lock):
    say(f"Unpacking {', '.join(DEBIAN)} into {root} (first use only)")
    apt = root / "apt"
    for name in ("lists", "archives"):
        (apt / name / "partial").mkdir(parents=True)
    command = ["apt-get", "-qq", f"-oDir::State::lists={apt}/lists", f"-oDir::Cache={apt}"]
    run(*command, "update")
    run(*command, "install", "--download-only", "--reinstall", "--no-install-recommends", *DEBIAN)
    for package in apt.glob("archives/*.deb"):
        run("dpkg", "--extract", package, root)
    shutil.rmtree(apt)

    (root / "alternatives").mkdir()
    for family in ("iptables", "ip6tables"):
        for suffix in ("", "-save", "-restore"):
            (root / "alternatives" / f"{family}{suffix}").symlink_to(root / "usr/sbin/xtables-nft-multi")


def run(*command, **options):
    """Run a command quietly and return its output, or fail with the end of what it said."""
    words = [str(word) for word in command]
    result = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options)
    if result.returncode:
        ending = [*result.stdout.splitlines()[-15:], *result.stderr.splitlines()[-15:]]
        raise SandboxError("\n  ".join([f"`{' '.join(words)}` failed:", *ending]))
    return result.stdout


def say(message):
    print(message, file=sys.stderr, flush=True)
