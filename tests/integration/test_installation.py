"""What a newcomer runs: the package outside its checkout, the README's first run, and the demo."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import urllib.request
import venv
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement

from modelpact.sandbox import host, layout
from modelpact.sandbox.cluster import controlplane
from tests.generated import ROOT
from tests.servers.processes import free_port
from tests.unit.test_dependencies import EXTRAS, PROJECT

INSTALL = "python3 -m venv .venv && .venv/bin/pip install --editable '.[sandbox]'"


def needed(requirements, extras):
    """Yield the distributions that pip would install for these requirements, some more than once."""
    for requirement in map(Requirement, requirements):
        marker = requirement.marker
        if not marker or any(marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            yield (found := distribution(requirement.name))
            yield from needed(found.requires or (), requirement.extras)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A folder with the examples and, in place of INSTALL, a `.venv` that holds our wheel."""
    source, home = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("home")
    shutil.copytree(ROOT / "operator", source / "operator", ignore=shutil.ignore_patterns("*.egg-info"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    shutil.copytree(ROOT / "examples", home / "examples")
    venv.create(home / ".venv", symlinks=True)
    pip, python = [sys.executable, "-m", "pip"], home / ".venv/bin/python"
    subprocess.run([*pip, "wheel", "-q", "--no-deps", "-w", home, source], check=True)
    (wheel,) = home.glob("*.whl")
    subprocess.run([*pip, "--python", python, "install", "-q", "--no-deps", wheel], check=True)
    (packages,) = (home / ".venv/lib").glob("python*/site-packages")
    # Of our own libraries, it borrows only those that `make demo` installs.
    borrowed = needed([*PROJECT["dependencies"], *EXTRAS["demo"]], ())
    for library in {library.name: library for library in borrowed}.values():
        for name in {file.parts[0] for file in library.files} - {"..", "__pycache__"}:
            if not (packages / name).exists():
                (packages / name).symlink_to(library.locate_file(name))
    where = subprocess.check_output([python, "-c", "import modelpact; print(modelpact.__file__)"], cwd=home)
    assert where.decode().startswith(str(packages))
    return home


def test_the_first_run_in_the_readme_ends_with_the_real_models_answer(home):
    hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
    try:
        urllib.request.urlopen(f"{hub}/Xenova/all-MiniLM-L6-v2/resolve/main/config.json", timeout=20).close()
    except OSError as error:
        pytest.skip(f"{hub} cannot be reached: {error}")
    block = re.search(r"```sh\n(.*?)\n```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    install, *commands = block.splitlines()
    assert (install, commands[-1].split()[0]) == (INSTALL, "curl")

    try:
        result = subprocess.run(["sh", "-ec", "\n".join(commands)], cwd=home, capture_output=True, text=True)
    finally:
        subprocess.run([home / ".venv/bin/modelpact", "sandbox", "down"], cwd=home, check=True)

    assert result.returncode == 0, result.stdout + result.stderr
    (output,) = json.loads(result.stdout.splitlines()[-1])["outputs"]
    assert output["shape"] == [1, 4, 384]
    # The start of the sentence's embedding, which is the normalised mean over its tokens.
    mean = np.reshape(output["data"], (4, 384)).mean(axis=0)
    assert mean[:3] / np.linalg.norm(mean) == pytest.approx([-0.0345, 0.0310, 0.0067], abs=1e-3)


@pytest.fixture
def bare_cache():
    """A cache with only Kubernetes and Triton. It lies in the real one, so that hard links work."""
    prefixes = controlplane.programs().parent, layout.environment()
    with tempfile.TemporaryDirectory(dir=host.cache()) as folder:
        (environments := Path(folder, "environments")).mkdir()
        for prefix in prefixes:
            (environments / prefix.name).symlink_to(prefix)
        yield Path(folder)


def test_the_demo_runs_from_a_wheel_without_the_hub_and_installs_no_framework(home, bare_cache):
    environment = os.environ | {
        "HF_ENDPOINT": f"http://127.0.0.1:{free_port()}",
        "MODELPACT_CACHE": str(bare_cache),
    }
    command = [home / ".venv/bin/python", "examples/demo.py"]

    result = subprocess.run(command, cwd=home, env=environment, capture_output=True, text=True)

    assert result.returncode == 0, result.stdout + result.stderr
    for words in (
        "557 of 600 digits",
        "error QualityRegressed",
        "575 of 600 digits",
        "cannot be reached",
        "minilm: Pass",
        "error BatchCrosstalk",
        "still answers",
        "Stopped the sandbox",
    ):
        assert words in result.stdout
    installed = {path.name.rpartition("-")[0] for path in (bare_cache / "environments").iterdir()}
    assert installed == {"kubernetes", "triton", "tritonserver"}
