"""A record gives the ModelMesh stage that it gave before. A stage's name is a hash of its files."""

import base64
import hashlib
import json
import os
import subprocess
import sys

import yaml

from tests.golden.files import golden, load
from tests.scenarios.cluster import eventually, fetch
from tests.servers.processes import free_port


def run_staging_job(rendered, source, folder):
    """Run a rendered Job's command with `source` on its claim. Return the address and files of its stage."""
    objects = {manifest["kind"]: manifest for manifest in yaml.safe_load_all(rendered.read_bytes())}
    (container,) = objects["Job"]["spec"]["template"]["spec"]["containers"]
    claim, address = folder / "claim", f"127.0.0.1:{free_port()}"
    (claim / "source").mkdir(parents=True)
    for name, content in source.items():
        (claim / "source" / name).write_bytes(base64.b64decode(content))
    (folder / "record.json").write_text(objects["ConfigMap"]["data"]["record.json"])
    (folder / "volume").mkdir()
    # Of a repeated option, the last counts.
    here = [f"--record={folder}", f"--volume={folder / 'volume'}", f"--listen={address}"]
    mounts = {"MODELPACT_CLAIM_DIR": str(claim), "MODELPACT_STAGING_DIR": str(claim)}

    def final_report():
        report = json.loads(fetch(f"http://{address}/report"))
        return report if report["phase"] == "Waiting" else None

    command = [sys.executable, "-m", "modelpact", *container["args"], *here]
    with subprocess.Popen(command, env=os.environ | mounts) as job:
        try:
            uri = eventually(final_report, "the Job's report", patience=60)["staged"]["uri"]
        finally:
            job.kill()
    stage = claim.joinpath(*uri.split("/")[3:])
    files = {
        str(file.relative_to(stage)): hashlib.sha256(file.read_bytes()).hexdigest()
        for file in sorted(stage.rglob("*"))
        if file.is_file()
    }
    return {"uri": uri, "files": files, "config": (stage / "config.pbtxt").read_text()}


@golden("stages/*.json")
def test_a_stored_job_stages_the_same_files_at_the_same_address(path, tmp_path):
    before = load(path)
    rendered = path.parents[1] / "rendered" / f"{path.stem}.yaml"

    assert run_staging_job(rendered, before["source"], tmp_path) == before["stage"]
