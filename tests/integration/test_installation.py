"""What a newcomer runs: the package outside its checkout, and the demo."""

import os
import shutil
import site
import subprocess
import sys
import venv

from tests.generated import ROOT
from tests.servers.processes import free_port


def test_the_demo_runs_from_an_installed_wheel_with_the_hub_out_of_reach(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT / "operator", source / "operator", ignore=shutil.ignore_patterns("*.egg-info"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    venv.create(tmp_path / "venv", symlinks=True)
    python = tmp_path / "venv/bin/python"
    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, source], check=True
    )
    (wheel,) = tmp_path.glob("*.whl")
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-deps", wheel], check=True
    )
    # Its dependencies are borrowed. A plain path, unlike a site directory, brings no link to the checkout.
    (packages,) = (tmp_path / "venv/lib").glob("python*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    demo = shutil.copytree(ROOT / "examples", tmp_path / "examples") / "demo.py"
    environment = os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{free_port()}"}

    result = subprocess.run([python, demo], cwd=tmp_path, env=environment, capture_output=True, text=True)

    assert result.returncode == 0, result.stdout + result.stderr
    for words in (
        "cannot be reached",
        "minilm: Pass",
        "error BatchCrosstalk",
        "still answers",
        "Stopped the sandbox",
    ):
        assert words in result.stdout
    where = subprocess.check_output(
        [python, "-c", "import modelpact; print(modelpact.__file__)"], cwd=tmp_path
    )
    assert where.decode().startswith(str(packages))
