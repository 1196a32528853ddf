"""Equal answers prove nothing: the search for rows whose answers differ, and BatchingUnproven."""

import pytest

from modelpact.probes.verification import LoadedModel, VerificationInput, verify_model
from modelpact.protocols.endpoints import connect
from tests import models
from tests.integration.probes.dealing import dealing, sample, waiving
from tests.integration.probes.lab import BATCHED, Outcome, X, Y
from tests.integration.probes.stored import SUMMING, stored, tensors

COMPARING = ("Repeatability", "Encodings", "RowsKept", "RowIndependence", "MergedRows")
QUIET = "np.where(x > 5, x, 0)"
# No guess finds this.
RARE = "np.where(x == 77, x, 0)"
IDS = ("x", "INT64", ["batch", 4])
MERGES = "max_batch_size: 8 dynamic_batching { max_queue_delay_microseconds: 5000 }"


@pytest.mark.parametrize(
    ("predict", "tensor"),
    [(QUIET, X), ("np.where(x < -200, x, 0)", X), (f"{QUIET}.astype('float32')", IDS)],
    ids=["larger", "negative", "integers"],
)
async def test_a_model_that_is_quiet_on_small_values_is_checked_on_others(lab, predict, tensor):
    healthy = await lab.python(predict, [tensor], members=dealing("own"), batching=BATCHED)
    assert healthy.passed(*COMPARING), healthy
    swapping = await lab.python(predict, [tensor], members=dealing("swapped"), batching=BATCHED)
    assert swapping.errors == ["BatchCrosstalk"]


async def test_a_quiet_output_is_checked_beside_one_that_varies(lab):
    outputs = [Y, ("z", "FP32", ["batch", 4])]
    mixing = await lab.python(f"return {{'y': x, 'z': {QUIET}[::-1]}}", outputs=outputs, batching=BATCHED)
    assert [(error.code, error.tensor) for error in mixing.report.errors] == [("BatchCrosstalk", "z")]

    constant = await lab.python("return {'y': x, 'z': x * 0}", outputs=outputs, batching=BATCHED)
    assert constant.verdict == "Pass"
    assert {constant.results[name] for name in COMPARING} == {"Inconclusive"}
    assert [(found.code, found.tensor) for found in constant.report.violations] == [("BatchingUnproven", "z")]


async def test_with_no_varying_row_the_verdict_is_inconclusive_and_each_fix_works(lab):
    outcome = await lab.python(RARE, batching=BATCHED)
    assert (outcome.verdict, outcome.errors) == ("Inconclusive", ["BatchingUnproven"])
    assert {outcome.results[name] for name in COMPARING} == {"Inconclusive"}

    telling = {"samples": [sample([[77, 0, 0, 0]])]}
    assert (await lab.python(RARE, batching=BATCHED, verification=telling)).passed(*COMPARING)
    assert (await lab.python(RARE, batching={"maxBatchSize": 8})).passed()
    assert (await lab.python(RARE, batching=BATCHED, verification=waiving("BatchingUnproven"))).passed()


@pytest.mark.parametrize("deal", ["swapped", "shifted", "duplicated", "broadcast"])
async def test_a_mixup_shows_though_there_are_only_two_distinct_answers(lab, deal):
    telling = {"samples": [sample([[77, 0, 0, 0]])]}
    mixing = await lab.python(RARE, members=dealing(deal), batching=BATCHED, verification=telling)
    assert mixing.errors == ["BatchCrosstalk"]


async def test_a_telling_sample_is_found_among_many_and_in_a_shape_of_its_own(lab):
    free = [("x", "FP32", ["batch", -1])], [("y", "FP32", ["batch", -1])]
    dull = sample([[row, 0] for row in range(8)], name="dull")
    verification = {"samples": [dull, sample([[0, 77, 0]])]}
    for deal, errors in (("own", []), ("shifted", ["BatchCrosstalk"])):
        outcome = await lab.python(
            RARE, *free, members=dealing(deal), batching=BATCHED, verification=verification
        )
        assert outcome.errors == errors


@pytest.mark.parametrize(
    ("refusal", "verification"),
    [
        ("raise ValueError('out of range')", {}),
        ("return {'y': x * np.nan}", {}),
        ("return {'y': x * 0 - 1}", {}),
        ("import time; time.sleep(1.5)", {"timeout": "1s"}),
    ],
    ids=["error", "nan", "range", "timeout"],
)
async def test_what_a_guess_breaks_is_not_held_against_the_model(lab, refusal, verification):
    predict = f"if x.max() > 1 or x.min() < 0:\n    {refusal}\nreturn {{'y': x * 0}}"
    outputs = [(*Y, {"values": {"min": 0}})]
    outcome = await lab.python(predict, outputs=outputs, batching=BATCHED, verification=verification)
    assert [violation.code for violation in outcome.report.violations] == ["BatchingUnproven"]


async def test_no_value_is_guessed_beyond_a_declared_range(lab):
    bounded = (*X, {"values": {"min": 0, "max": 1}})
    assert (await lab.python(QUIET, [bounded], batching=BATCHED)).errors == ["BatchingUnproven"]


@pytest.mark.parametrize(
    "where",
    [{"options": {"gpu": "it cannot be told"}}, {"pool": {"name": "shared"}}, {"options": {"pooled": True}}],
)
async def test_no_integer_is_guessed_where_an_index_out_of_range_could_harm_others(lab, where):
    outcome = await lab.python(f"{QUIET}.astype('float32')", [IDS], batching=BATCHED, **where)
    assert outcome.errors == ["BatchingUnproven"]
    assert "no integer is guessed" in outcome.report.errors[0].message


@pytest.mark.parametrize(
    ("predict", "deal", "errors"),
    [(QUIET, "own", []), (QUIET, "swapped", ["BatchCrosstalk"]), (RARE, "own", ["BatchingUnproven"])],
)
async def test_a_member_that_merges_is_checked_in_an_ensemble_that_takes_no_batch(lab, predict, deal, errors):
    root, name = lab.folder / "root", f"whole-{deal}-{len(errors)}"
    stored(root / f"{name}-step", MERGES, f"x = inputs['x']\nreturn {{'y': {predict}}}", dealing(deal))
    (root / name / "1").mkdir(parents=True)
    maps = 'input_map { key: "x" value: "x" } output_map { key: "y" value: "y" }'
    step = f'ensemble_scheduling {{ step {{ model_name: "{name}-step" model_version: -1 {maps} }} }}'
    whole = tensors().replace("dims: 4", "dims: [-1, 4]")
    (root / name / "config.pbtxt").write_text(f'platform: "ensemble" max_batch_size: 0 {whole} {step}')

    outcome = await lab.verify(root, model={"name": name})

    assert outcome.errors == errors
    assert (outcome.results["MergedRows"] == "Passed") == (not errors)


async def test_a_stored_config_that_merges_needs_varying_rows_too(lab):
    folder = stored(lab.folder / "stored", MERGES, "return {'y': inputs['x'] * 0}")
    assert (await lab.verify(folder)).errors == ["BatchingUnproven"]


@pytest.mark.parametrize(("key", "errors"), [("request.correlation_id()", []), ("0", ["BatchCrosstalk"])])
async def test_quiet_sequences_are_played_again_on_values_that_tell(lab, key, errors):
    config = "max_batch_size: 4 sequence_batching { oldest { max_candidate_sequences: 4 } }"
    quiet = SUMMING.replace("KEY", key).replace(".as_numpy()", ".as_numpy().clip(5) - 5")
    outcome = await lab.verify(stored(lab.folder / "stored", config, members=quiet))
    assert (outcome.errors, outcome.results["Sequences"]) == (errors, "Failed" if errors else "Passed")


class Untelling:
    """A server that passes on inference and metadata only, as ModelMesh does."""

    def __init__(self, server):
        self.encodings, self.infer, self.metadata = server.encodings, server.infer, server.metadata

    async def config(self, member=None):
        return None

    statistics = config


@pytest.mark.parametrize(("deal", "errors"), [("own", []), ("swapped", ["BatchCrosstalk"])])
async def test_a_server_that_hides_its_config_is_checked_though_no_batching_is_promised(lab, deal, errors):
    name = f"theirs-{deal}"
    stored(lab.repository / name, MERGES, members=dealing(deal))
    await lab.load(name)
    resource = models.resource(
        name, contract=models.contract([("x", "FP32", [1, 4])], [("y", "FP32", [1, 4])])
    )
    async with connect(f"grpc://{lab.triton.grpc}", model=name) as server:

        async def present():
            return LoadedModel(Untelling(server))

        outcome = Outcome((await verify_model(VerificationInput(resource), present)).report)
    assert outcome.errors == errors
    assert outcome.results["MergedRows"] != "Passed"
