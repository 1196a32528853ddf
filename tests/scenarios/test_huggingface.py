"""From `init hf://` to a pool's member that a printed client sends photographs to."""

import runpy

import numpy as np
import pytest
import yaml

from tests.command import modelpact
from tests.huggingface import IMAGES, NEWEST, assert_as_the_library, publish, save_models
from tests.scenarios.cluster import eventually, fetch
from tests.scenarios.pools import Pool
from tests.servers.hub import hub_server
from tests.servers.index import pinned_index

pytestmark = pytest.mark.alone


def test_an_image_classifier_from_the_hub_answers_its_clients_as_timm_does(team, restart, monkeypatch):
    folder = save_models(team.folder, ["timm_resnet"]) / "timm_resnet"
    (folder / "pytorch_model.bin").write_bytes(b"a copy")
    with hub_server() as hub, pinned_index(*NEWEST) as index:
        restart(f"--package-index={index.url}")
        team.cluster.apply(team.manifest("v1", "Secret", "hub", stringData=hub.environ))
        spec = publish(hub, folder)
        model = spec.pop("model") | {"secretRef": {"name": "hub"}}
        Pool(team, replicas=1, secretRefs=[{"name": "hub"}]).deploy(model["uri"], model=model, **spec)
        team.wait("Ready")
    assert not [request for request in hub.site.requests if request.path.endswith(".bin")]

    # The Service follows the pod's labels a moment later.
    eventually(lambda: fetch(f"http://{team.address()}:8000/v2/models/model/ready"))

    manifest = team.manifest(
        "modelpact.dev/v1alpha1", "ModelDeployment", "model", spec=spec | {"model": model}
    )
    for encoding in ("HttpJson", "GrpcRaw"):
        printed = modelpact("client", "-", "--encoding", encoding, input=yaml.safe_dump(manifest))
        (program := team.folder / "client.py").write_text(printed.stdout)
        port, answers = 8000 if encoding == "HttpJson" else 8001, []
        for number in range(len(IMAGES)):
            arguments = ["client.py", f"{team.address()}:{port}", str(team.folder / "images" / str(number))]
            monkeypatch.setattr("sys.argv", arguments)
            # The client's last loop leaves the one output in `array`.
            answers.append(runpy.run_path(str(program), run_name="__main__")["array"])
        assert_as_the_library(np.concatenate(answers), folder)
