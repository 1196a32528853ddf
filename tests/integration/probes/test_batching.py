"""Faults that show only in batches, beside the healthy models that are nearest to them."""

import numpy as np
import pytest

from tests.integration.probes.lab import BATCHED, X, Y
from tests.integration.probes.stored import STREAMING, SUMMING, stored, tensors
from tests.models import contract, node

ROW_CHECKS = ("BatchLimit", "RowsKept", "RowIndependence", "DynamicBatching", "MergedRows")
# Runs all of its requests as one batch, and deals the rows out with DEAL.
MERGING = """
def execute(self, requests):
    parts = [r.inputs()[0].as_numpy() for r in requests]
    y = np.concatenate(parts) * 2
    starts = np.cumsum([0, *map(len, parts)])
    return [pb.InferenceResponse([pb.Tensor("y", DEAL.copy())]) for i, part in enumerate(parts)]
"""


async def detector(lab, **spec):
    """Three boxes for each image, all on the first axis."""
    nodes = [node("MatMul", ["x", "w"], ["wide"]), node("Reshape", ["wide", "shape"], ["y"])]
    weights = {"w": np.random.default_rng(0).random((4, 12), np.float32), "shape": np.array([-1, 4])}
    return await lab.onnx(nodes, outputs=[("y", "FP32", ["found", 4])], weights=weights, **spec)


async def test_rows_that_stand_alone_pass_every_check(lab):
    assert (await lab.onnx([node("Softmax", ["x"], ["y"], axis=1)], batching=BATCHED)).passed(*ROW_CHECKS)


@pytest.mark.parametrize("batching", [BATCHED, {"maxBatchSize": 4}, {"maxBatchSize": 1, "dynamic": {}}])
async def test_detections_on_the_first_axis_are_lost_under_any_batching(lab, batching):
    assert (await detector(lab, batching=batching)).errors == ["BatchRowsLost"]


async def test_a_detector_without_batching_and_a_classifier_of_one_row_lose_nothing(lab):
    assert (await detector(lab)).passed()
    assert (await lab.onnx([node("Neg", ["x"], ["y"])], batching={"maxBatchSize": 1})).passed("RowsKept")


async def test_too_few_rows_are_lost_rows_too(lab):
    nodes = [node("Slice", ["x", "zero", "one"], ["y"])]
    weights = {"zero": np.array([0]), "one": np.array([1])}
    outcome = await lab.onnx(nodes, outputs=[("y", "FP32", ["found", 4])], weights=weights, batching=BATCHED)
    assert outcome.errors == ["BatchRowsLost"]


async def test_rows_that_answer_alike_prove_nothing_until_samples_tell_them_apart(lab):
    above = "(x == 20).astype('float32')"
    outcome = await lab.python(above, batching=BATCHED)
    assert (outcome.verdict, outcome.results["RowsKept"]) == ("Inconclusive", "Inconclusive")

    samples = [{"name": "s", "inputs": [{"name": "x", "data": [[0, 0, 0, 0], [20, 0, 0, 0], [0, 20, 0, 0]]}]}]
    stuck = "np.repeat((x[:1] == 20).astype('float32'), len(x), 0)"
    assert (await lab.python(above, batching=BATCHED, verification={"samples": samples})).passed("RowsKept")
    assert (await lab.python(stuck, batching=BATCHED, verification={"samples": samples})).errors == [
        "BatchRowsLost"
    ]


@pytest.mark.parametrize(
    "predict",
    [
        "x - x.mean(0)",
        "np.cumsum(x, 0)",
        "x[::-1]",
        "x / np.float32(len(x))",
        "np.round(x / x.max() * 127) * x.max() / 127",
        "x if len(x) < 8 else x + 1",
        "x + 1e-2 * np.roll(x, 1, 0) - 1e-2 * x",
    ],
)
async def test_a_row_that_depends_on_its_batch_is_crosstalk(lab, predict):
    assert (await lab.python(f"({predict}).astype('float32')", batching=BATCHED)).errors == ["BatchCrosstalk"]


@pytest.mark.parametrize(
    ("predict", "output"),
    [
        ("x * np.float32(1 + 2e-3 * (len(x) > 1))", Y),
        ("(x * 1e6 + 0.25 * len(x)).astype('float32')", Y),
        ("(x + 4e-3 * (len(x) % 2)).astype('float16')", ("y", "FP16", ["batch", 4])),
        ("x.argmax(1)[:, None]", ("y", "INT64", ["batch", 1])),
        # Padded to the longest row in the batch, as a tokenizer does.
        (
            "(np.arange(int(x[:, 0].max() * 9) + 1) <= x[:, :1] * 9).astype('int64')",
            ("y", "INT64", ["batch", -1]),
        ),
    ],
)
async def test_rounding_between_batch_sizes_and_padding_are_not_crosstalk(lab, predict, output):
    assert (await lab.python(predict, outputs=[output], batching=BATCHED)).passed(
        "RowIndependence", "MergedRows"
    )


@pytest.mark.parametrize(
    ("deal", "errors"),
    [
        ("y[starts[i] : starts[i + 1]]", []),
        ("y[: len(part)]", ["BatchCrosstalk"]),
        ("y[i : i + len(part)]", ["BatchCrosstalk"]),
        ("parts[i - 1]", ["BatchCrosstalk"]),
    ],
)
async def test_a_model_that_splits_its_own_batch_must_give_each_request_its_rows(lab, deal, errors):
    outcome = await lab.python("x", members=MERGING.replace("DEAL", deal), batching=BATCHED)
    assert (outcome.errors, outcome.results["RowIndependence"]) == (errors, "Passed")


async def test_the_last_row_of_a_large_batch_is_compared_too(lab):
    outcome = await lab.python("x * (np.arange(len(x)) < 127)[:, None]", batching={"maxBatchSize": 128})
    assert outcome.errors == ["BatchCrosstalk"]


async def test_a_full_batch_must_work(lab):
    assert (await lab.python("x[:, :] if len(x) < 8 else x[99]", batching=BATCHED)).errors == [
        "InferenceFailed"
    ]


async def test_a_batch_that_can_never_form_is_inconclusive_and_no_alarm(lab):
    batching = {"maxBatchSize": 8, "dynamic": {"preferredBatchSizes": [1]}}
    outcome = await lab.python("x", batching=batching)
    assert (outcome.verdict, outcome.results["DynamicBatching"]) == ("Pass", "Inconclusive")


async def test_the_response_cache_hides_neither_merging_nor_mixed_up_answers(lab):
    cached = {"model": {"config": "response_cache { enable: true }"}, "batching": BATCHED}
    healthy = await lab.python("x * 2", **cached)
    assert healthy.passed(*ROW_CHECKS)
    assert healthy.results["Repeatability"] == "Skipped"
    mixed = await lab.python("x", members=MERGING.replace("DEAL", "y[: len(part)]"), **cached)
    assert mixed.errors == ["BatchCrosstalk"]


@pytest.mark.parametrize(
    ("config", "errors"),
    [
        ("max_batch_size: 8 dynamic_batching { max_queue_delay_microseconds: 5000 }", []),
        ("max_batch_size: 8", ["BatchingInactive"]),
        ("max_batch_size: 4 dynamic_batching { max_queue_delay_microseconds: 5000 }", ["BatchLimitMismatch"]),
        (
            "max_batch_size: 16 dynamic_batching { max_queue_delay_microseconds: 5000 }",
            ["BatchLimitMismatch"],
        ),
        ("max_batch_size: 8 dynamic_batching { max_queue_delay_microseconds: 9000 }", ["ConfigMismatch"]),
    ],
)
async def test_a_stored_config_is_held_to_the_resources_batching(lab, config, errors):
    outcome = await lab.verify(
        stored(lab.folder / "stored", config), contract=contract([X], [Y]), batching=BATCHED
    )
    assert outcome.errors == errors


async def test_a_stored_config_that_runs_on_the_cpu_is_no_gpu(lab):
    folder = stored(lab.folder / "stored", "max_batch_size: 8")
    assert (await lab.verify(folder, options={"gpu": True})).errors == ["GpuUnavailable"]
    assert (await lab.verify(folder)).passed()


async def test_a_model_that_a_python_model_calls_is_loaded_and_its_device_counts(lab):
    call = """
    request = pb.InferenceRequest(
        model_name="callee", requested_output_names=["y"], inputs=[pb.Tensor("x", inputs["x"])]
    )
    return {"y": request.exec().output_tensors()[0].as_numpy()}
    """
    stored(lab.folder / "root/caller", "max_batch_size: 4", call)
    stored(lab.folder / "root/callee", "max_batch_size: 4 instance_group { kind: KIND_MODEL }")
    outcome = await lab.verify(lab.folder / "root", model={"name": "caller"}, options={"gpu": True})
    assert outcome.passed("Inference")
    assert "KIND_MODEL" in outcome.messages["Device"]


async def test_an_ensemble_is_checked_member_by_member(lab):
    def ensemble(name, predict):
        root = lab.folder / name
        stored(
            root / f"{name}-step",
            "max_batch_size: 8 dynamic_batching { max_queue_delay_microseconds: 5000 }",
            predict,
        )
        (root / name / "1").mkdir(parents=True)
        maps = 'input_map { key: "x" value: "x" } output_map { key: "y" value: "y" }'
        step = f'ensemble_scheduling {{ step {{ model_name: "{name}-step" model_version: -1 {maps} }} }}'
        (root / name / "config.pbtxt").write_text(
            f'platform: "ensemble" max_batch_size: 8 {tensors()} {step}'
        )
        return lab.verify(root, model={"name": name})

    healthy = await ensemble("healthy", "return {'y': inputs['x']}")
    assert healthy.passed(*ROW_CHECKS)
    assert healthy.messages["DynamicBatching"].startswith("in healthy-step, 16 requests ran as")
    assert (await ensemble("mixing", "return {'y': np.cumsum(inputs['x'], 0)}")).errors == ["BatchCrosstalk"]


@pytest.mark.parametrize(("key", "errors"), [("request.correlation_id()", []), ("0", ["BatchCrosstalk"])])
async def test_a_sequence_model_is_called_in_sequences_and_must_keep_them_apart(lab, key, errors):
    config = "max_batch_size: 4 sequence_batching { oldest { max_candidate_sequences: 4 } }"
    outcome = await lab.verify(stored(lab.folder / "stored", config, members=SUMMING.replace("KEY", key)))
    assert (outcome.errors, outcome.results["Encodings"]) == (errors, "Passed")
    assert outcome.results["Sequences"] == ("Failed" if errors else "Passed")


@pytest.mark.parametrize(
    ("responses", "verdict", "errors"),
    [
        ("[x, x * 2, x * 3]", "Pass", []),
        ("[x, x * 2, x / 0]", "Fail", ["NonFiniteOutput"]),
        ("[]", "Inconclusive", []),
    ],
)
async def test_every_response_of_a_decoupled_model_is_checked(lab, responses, verdict, errors):
    config = "model_transaction_policy { decoupled: true }"
    outcome = await lab.verify(
        stored(lab.folder / "stored", config, members=STREAMING.replace("RESPONSES", responses))
    )
    assert (outcome.verdict, outcome.errors) == (verdict, errors)


async def test_a_check_that_a_size_limit_cut_short_is_not_passed(lab):
    limited = "assert len(x) < 8, 'the request exceeds the maximum allowed input size'\nreturn {'y': x}"
    outcome = await lab.python(limited, batching={"maxBatchSize": 8})
    assert [violation.code for violation in outcome.report.violations] == ["MessageTooLarge"]
    assert {outcome.results[name] for name in ("BatchLimit", "RowIndependence")} == {"Inconclusive"}
