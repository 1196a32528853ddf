from pathlib import Path
from tempfile import mkdtemp

import pytest

from modelpact.agent.staging import staging_runner
from modelpact.agentapi.report import Phase
from modelpact.artifacts import staging
from modelpact.render.defaults import Defaults
from modelpact.render.pbtxt import parse_config
from modelpact.render.record import new_record
from tests import models
from tests.unit.agent.fakes import FakeSource, running, until

FOLDER = "pvc://claim/staged/team/model"
BATCHING = {"maxBatchSize": 8, "dynamic": {}}


@pytest.fixture
def stage(tmp_path, monkeypatch):
    """Runs what a Job runs, with a folder for the claim. Gives the report, and the stage on disk."""
    monkeypatch.setenv("MODELPACT_STAGING_DIR", str(tmp_path / "claim"))
    uri = models.linear_model(tmp_path / "source/model.onnx").as_uri()

    async def run(model=None, runtime=None, **spec):
        mesh = {"staging": {"uri": "pvc://claim/staged"}, "runtime": runtime}
        resource = models.resource(model={"uri": uri, **(model or {})}, modelMesh=mesh, **spec)
        source = FakeSource(new_record(resource, "abcd", 1, {}, Defaults()).record)
        runner = staging_runner(source, Path(mkdtemp(dir=tmp_path)), FOLDER)
        async with running(runner):
            await until(lambda: runner.report().phase is Phase.WAITING)
        report = runner.report()
        return report, report.staged and tmp_path / report.staged.uri.removeprefix("pvc://")

    return run


async def test_a_stage_holds_the_batching_and_no_name_and_its_address_follows_its_content(stage):
    (first, folder), (again, _), (other, _) = (
        await stage(batching=BATCHING),
        await stage(batching=BATCHING),
        await stage(),
    )
    config = parse_config((folder / "config.pbtxt").read_text())

    assert (config.name, config.max_batch_size, config.HasField("dynamic_batching")) == ("", 8, True)
    assert (folder / "1/model.onnx").is_file()
    assert first.staged.uri == again.staged.uri != other.staged.uri


@pytest.mark.parametrize(
    ("runtime", "kinds"), [({"name": "theirs"}, []), ({}, ["KIND_CPU"]), ({"gpu": {}}, ["KIND_GPU"])]
)
async def test_the_device_is_stated_only_for_a_runtime_of_our_own(stage, runtime, kinds):
    _, folder = await stage(runtime=runtime)

    groups = parse_config((folder / "config.pbtxt").read_text()).instance_group
    assert [group.Kind.Name(group.kind) for group in groups] == kinds


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"model": {"digest": f"sha256:{'0' * 64}"}}, "DigestMismatch"),
        ({"model": {"config": "sequence_batching {}"}}, "InvalidSpec"),
        ({"model": {"config": "model_transaction_policy {decoupled: true}"}}, "InvalidSpec"),
        (
            {"contract": models.contract([("features", "FP16", [-1, 4])], [("scores", "FP32", [-1, 3])])},
            "DtypeMismatch",
        ),
    ],
)
async def test_a_model_that_its_files_condemn_is_not_staged(stage, tmp_path, fields, code):
    report, _ = await stage(**fields)

    assert [error.code for error in report.result.report.errors] == [code]
    assert not (tmp_path / "claim").exists()


async def test_a_sweep_takes_only_stages_and_only_those_not_kept(stage, tmp_path):
    (_, kept), _ = await stage(), await stage(batching=BATCHING)
    for name in ("notes", f"{'0' * 32}.partial"):
        (kept.parent / name).mkdir()

    await staging.remove_unused_stages(
        FOLDER, [kept.name], {"MODELPACT_STAGING_DIR": str(tmp_path / "claim")}
    )

    assert {path.name for path in kept.parent.iterdir()} == {kept.name, "notes"}
