"""Noise, a tolerance and a waiver excuse drift, and never an answer that is another request's."""

import numpy as np
import pytest

from tests.integration.probes.dealing import dealing, sample, waiving
from tests.integration.probes.lab import BATCHED, X, Y

NOISY = "(x + 0.01 * self.random.normal(size=x.shape)).astype('float32')"
RANDOM = {"deterministic": False}
WIDE = {"tolerance": {"absolute": 0.05}}
WAIVED = waiving("BatchCrosstalk")
# 1,000 classes of nearly equal probability, which drift a little when requests are merged.
UNIFORM = """
drift = 1e-3 * self.merged * np.cos(np.arange(1000) ** 2)
e = np.exp(0.1 * x @ np.sin(np.arange(4000) ** 2).reshape(4, 1000) + drift)
return {'y': (e / e.sum(1, keepdims=True)).astype('float32')}
"""
CLASSES = [X], [("y", "FP32", ["batch", 1000])]
DRIFTING = "x + np.float32(0.03 * self.merged)"


@pytest.mark.parametrize(
    "verification", [RANDOM, waiving("Nondeterministic"), {"tolerance": {"absolute": 2}}]
)
async def test_a_noisy_model_is_compared_against_its_noise(lab, verification):
    def verify(deal):
        return lab.python(NOISY, members=dealing(deal), batching=BATCHED, verification=verification)

    healthy = await verify("own")
    assert healthy.passed("Encodings", "RowsKept", "RowIndependence", "MergedRows"), healthy
    assert (await verify("swapped")).errors == ["BatchCrosstalk"]


async def test_noise_does_not_hide_a_row_that_follows_its_batch(lab):
    outcome = await lab.python(
        f"{NOISY} + x.mean(0)", members=dealing("own"), batching=BATCHED, verification=RANDOM
    )
    assert outcome.errors == ["BatchCrosstalk"]


async def test_a_model_that_is_all_noise_cannot_be_proved_to_keep_requests_apart(lab):
    random = "self.random.random(x.shape, 'float32')"
    outcome = await lab.python(random, members=dealing("own"), batching=BATCHED, verification=RANDOM)
    assert (outcome.verdict, outcome.errors) == ("Inconclusive", ["BatchingUnproven"])


@pytest.mark.parametrize(("known", "errors"), [(1.02, []), (900, ["SampleMismatch"])])
async def test_a_noisy_models_samples_are_compared_against_its_noise(lab, known, errors):
    verification = RANDOM | {"samples": [sample([[1, 2, 3, 4]], [[known, 2, 3, 4]])]}
    outcome = await lab.python(NOISY, members=dealing("own"), verification=verification)
    assert (outcome.errors, outcome.results["Samples"]) == (errors, "Failed" if errors else "Passed")


@pytest.mark.parametrize("deal", ["swapped", "shifted", "duplicated", "broadcast"])
async def test_a_tolerance_wider_than_the_answers_excuses_no_mixup(lab, deal):
    outcome = await lab.python(UNIFORM, *CLASSES, members=dealing(deal), batching=BATCHED, verification=WIDE)
    assert outcome.errors == ["BatchCrosstalk"]


async def test_drift_is_still_excused_by_a_tolerance_or_a_waiver(lab):
    def verify(predict, *tensors, **verification):
        return lab.python(
            predict, *tensors, members=dealing("own"), batching=BATCHED, verification=verification
        )

    assert (await verify(UNIFORM, *CLASSES, **WIDE)).passed("RowsKept", "RowIndependence", "MergedRows")
    assert (await verify(DRIFTING)).errors == ["BatchCrosstalk"]
    assert (await verify(DRIFTING, **WIDE)).passed("MergedRows")
    assert (await verify(DRIFTING, **WAIVED)).passed()


@pytest.mark.parametrize(
    ("predict", "output"),
    [
        (DRIFTING, Y),
        ("(x[:, :1] > 0.5).astype('int64')", ("y", "INT64", ["batch", 1])),
        ("np.array([[str(row).encode()] for row in x], object)", ("y", "BYTES", ["batch", 1])),
    ],
    ids=["floats", "labels", "text"],
)
async def test_a_waiver_excuses_no_mixup(lab, predict, output):
    outcome = await lab.python(
        predict, outputs=[output], members=dealing("swapped"), batching=BATCHED, verification=WAIVED
    )
    assert (outcome.verdict, outcome.errors) == ("Fail", ["BatchCrosstalk"])
    assert "no tolerance or waiver" in outcome.report.errors[0].fix


@pytest.mark.parametrize("batching", [BATCHED, {"maxBatchSize": 8}])
@pytest.mark.parametrize("predict", ["x[::-1]", "np.repeat(x[:1], len(x), 0)"])
async def test_no_waiver_excuses_rows_that_are_mixed_up_within_a_request(lab, predict, batching):
    verification = waiving("BatchCrosstalk", "BatchRowsLost", "BatchingUnproven")
    assert (await lab.python(predict, batching=batching, verification=verification)).verdict == "Fail"


async def test_ids_that_differ_in_few_places_are_not_taken_for_rounding(lab):
    ids = "np.concatenate([(x * 1000).astype('int64'), np.zeros((len(x), 996), 'int64')], 1)"
    outputs = [("y", "INT64", ["batch", 1000])]
    outcome = await lab.python(ids, outputs=outputs, members=dealing("swapped"), batching=BATCHED)
    assert outcome.errors == ["BatchCrosstalk"]


async def test_samples_that_get_each_others_answers_fail_whatever_the_tolerance(lab):
    rows = np.array([[1, 2, 3, 4], [4, 3, 1, 2]]) / 1000

    def verify(known):
        samples = [sample([x.tolist()], [y.tolist()], f"s{x[0]}") for x, y in zip(rows, known, strict=True)]
        return lab.python("x", verification=WIDE | waiving("SampleMismatch") | {"samples": samples})

    assert (await verify(rows[::-1])).errors == ["SampleMismatch"]
    healthy = await verify(rows)
    assert (healthy.verdict, healthy.results["Samples"]) == ("Pass", "Inconclusive")
