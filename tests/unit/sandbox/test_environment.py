import json
import sys

from modelpact.sandbox import environment
from modelpact.sandbox.backends.imports import FrameworkFinder

NEEDED = {"HOME": "/home/ann", "PIP_INDEX_URL": "https://ann:hunter2@index.example", "https_proxy": "a:b@c:1"}


def test_a_framework_is_installed_with_the_users_settings_which_the_model_is_not_given(tmp_path, monkeypatch):
    given = environment.triton_variables(NEEDED | {"HF_TOKEN": "hunter2"}, tmp_path)
    for name, value in (given | {"PODS_SECRET": "sesame"}).items():
        monkeypatch.setenv(name, value)
    seen = tmp_path / "seen"
    install = [
        sys.executable,
        "-c",
        f"import json, os; json.dump(dict(os.environ), open({str(seen)!r}, 'w'))",
    ]
    framework = {"complete": str(seen), "install": install, "preload": [], "path": str(tmp_path)}
    (tmp_path / "frameworks.json").write_text(json.dumps({"framework": framework}))
    monkeypatch.setattr(sys, "path", [*sys.path])

    FrameworkFinder(tmp_path / "frameworks.json").find_spec("framework")

    installers = json.loads(seen.read_text())
    assert list(given) == [environment.INSTALLER_FILE]
    assert installers.items() >= NEEDED.items()
    assert installers.keys().isdisjoint({"HF_TOKEN", "PODS_SECRET"})
