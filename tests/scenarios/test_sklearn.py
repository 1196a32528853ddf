"""A pickled estimator is served by pods and by a pool, and is loaded nowhere but in Triton."""

import json
import pickle

import numpy as np
import pytest
import yaml

from modelpact.api.names import HTTP_PORT
from tests.estimators import PINS, assert_same, known_rows, printed_spec, save_models
from tests.scenarios.cluster import eventually, fetch
from tests.scenarios.pools import Pool
from tests.scenarios.tenant import codes
from tests.servers.index import package_index, pinned_wheels
from tests.unit.cli.running import run

pytestmark = pytest.mark.alone


def tell_each_load(path, witness):
    """Make a pickle write a line to `witness` whenever it is loaded, which says whether that is in Triton."""
    code = (
        f"import sys; print('triton_python_backend_utils' in sys.modules, file=open({str(witness)!r}, 'a'))"
    )
    call = b"cbuiltins\nexec\n" + pickle.dumps((code,), 0).removesuffix(pickle.STOP) + pickle.REDUCE
    path.write_bytes(path.read_bytes().removesuffix(pickle.STOP) + call + pickle.POP + pickle.STOP)


def infer(address, model, rows):
    tensor = {"name": "input-0", "datatype": "FP64", "shape": rows.shape, "data": rows.ravel().tolist()}
    request = {"inputs": [tensor], "outputs": [{"name": "predict"}]}
    (output,) = json.loads(fetch(f"http://{address}:{HTTP_PORT}/v2/models/{model}/infer", request))["outputs"]
    return np.reshape(output["data"], output["shape"])


def test_pods_and_a_pool_serve_a_pickle_that_only_triton_loads(team, restart, tmp_path):
    folder, witness = save_models(tmp_path / "saved", ["boosting"]) / "boosting", tmp_path / "loads"
    tell_each_load(folder / "model.pkl", witness)
    spec = printed_spec(folder)
    manifest = yaml.safe_dump(team.manifest("modelpact.dev/v1alpha1", "ModelDeployment", "model", spec=spec))
    assert run("lint", "-", "--model", folder, input=manifest).exit_code == 0
    assert not witness.exists()

    with package_index(host=team.cluster.host) as index:
        index.files |= {path.name: path for path in pinned_wheels(*PINS).glob("*.whl")}
        restart(f"--package-index={index.url}")
        uri = team.upload("boosting", folder / "model.pkl")
        team.deploy(uri, contract=spec["contract"], batching=spec["batching"])
        Pool(team, replicas=1).deploy(f"{uri}model.pkl", "member", contract=None)
        inputs, answers = known_rows(folder, spec["contract"])
        for name in ("model", "member"):
            assert codes(team.wait("Ready", name=name)) == []
            served = eventually(
                lambda name=name: [infer(team.address(name), name, inputs["input-0"][:4])], name
            )
            assert_same(served[0], answers["predict"][:4])
    assert set(witness.read_text().split()) == {"True"}
