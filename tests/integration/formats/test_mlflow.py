"""MLflow 3's models from NumPy 2, on the local Triton's NumPy 1. tests/public has more of them."""

import asyncio
import shutil

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from modelpact.agentapi.packages import PackageIndex
from modelpact.agentapi.record import State
from modelpact.api.contract import Encoding
from modelpact.protocols.server import InferRequest
from modelpact.sandbox import host
from tests.estimators import environment
from tests.integration.pool.pod import PoolPod, until
from tests.mlflow_models import BATCHING, PINS, MLflowModels, assert_same, known_requests, save_models
from tests.servers.index import pinned_index
from tests.unit.agent.fakes import running

NAMES = ["categories", "shop", "from_code", "untrue"]
# As MLflow lists them. Every model has the same, so they are installed once.
SAVED_WITH = "mlflow==3.19.0 numpy==2.4.6 pandas==3.0.6 scikit-learn==1.9.1 skops==0.16.0"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    python, variables = environment(PINS)
    return save_models(python, tmp_path_factory.mktemp("mlflow"), NAMES, PINS=SAVED_WITH, **variables)


@pytest.fixture(scope="module")
def index():
    with pinned_index(*PINS) as index, pytest.MonkeyPatch.context() as patch:
        for name, value in index.variables.items():
            patch.setenv(name, value)
        yield index


@pytest.fixture(scope="module")
def server(serving, index):
    server = MLflowModels(serving.repository, serving.triton)
    yield server
    server.client.close()


async def test_a_pipeline_is_served_though_its_numpy_cannot_be_had(server, saved):
    outcome = await server.assert_answers_as_mlflow(saved / "categories")
    assert outcome.passed("Samples", "Values", "OptionalInputs", "RowIndependence", "MergedRows"), outcome
    (warning,) = outcome.report.violations
    assert "numpy==2.4.6" in warning.message


async def test_every_scalar_type_and_params_reach_a_model_with_code_and_artifacts(server, saved):
    await server.assert_answers_as_mlflow(saved / "shop")
    (request, *_), _ = await server.known_requests(saved / "shop")
    for time in (b"soon", b"9999-12-31"):
        with pytest.raises(InferenceServerException, match="the input ordered must be a time"):
            server.infer(server.name, **request | {"ordered": np.full((2, 1), time, object)})

    del request["tip"], request["params.discount"]
    answer = server.infer(server.name, **request, **{"params.suffix": np.array([[b"!"], [b"?"]], object)})
    assert answer["label"].ravel().tolist() == [b"tea!", "café?".encode()]
    assert answer["total"].ravel() == pytest.approx([0, 4 * 8 / 7])


async def test_outputs_are_learnt_from_the_example_and_mlflow_writes_nothing(server, saved):
    await server.assert_answers_as_mlflow(saved / "from_code")
    staged = server.repository / server.name / "1/saved"
    assert {*staged.rglob("*")} == {staged / path.name for path in (saved / "from_code").glob("*[!_]")}


async def test_a_signature_that_is_untrue_is_named(server, saved):
    (error,) = (await server.verify(saved / "untrue")).report.errors
    assert (error.code, error.tensor, error.expected) == ("DtypeMismatch", "output", "INT64")
    assert "infer_signature" in error.fix


async def test_a_pool_member_with_no_contract_answers_as_mlflow_does(tmp_path_factory, saved, index):
    with host.reserve_loopback_address() as address:
        pod = PoolPod(tmp_path_factory.mktemp("pod"), address)
        shutil.copytree(saved / "shop", pod.folder / "claim/shop")
        pod.assign("shop", "shop", admitted=False, contract=None, batching=BATCHING)
        pod.amend("shop", "shop", package_index=PackageIndex(url=index.url))
        async with running(pod), pod.agent_running():
            result = (await pod.revision_report("shop", "shop", "result")).result
            assert result.report.verdict == "Pass", result.report
            admitted = {"state": State.ADMITTED, "result": result, "digest": result.digest}
            pod.amend("shop", "shop", **admitted, packages=[result.lock])
            await until(lambda: pod.is_serving("shop"))
            async with pod.triton.connect("shop") as member:
                requests, expected = known_requests(saved / "shop", await member.metadata())
                sent = (
                    member.infer(InferRequest(request, Encoding.GRPC_RAW, timeout=60)) for request in requests
                )
                assert_same([answer for (answer,) in await asyncio.gather(*sent)], expected)
