"""The model that several rows share: MiniLM, as the demo deploys it."""

import asyncio
import json
import os
from dataclasses import dataclass
from pathlib import Path

import yaml

from benchmarks.figures import CannotRun
from modelpact.api.schema import Json
from modelpact.sandbox import packages
from modelpact.storage.fetching import StorageUnavailableError, fetch
from tests.scenarios import cluster

EXAMPLE = Path(__file__).parents[1] / "examples/minilm/good.yaml"
NAME = "minilm"


def manifest(**model: object) -> Json:
    resource = yaml.safe_load(EXAMPLE.read_text())
    resource["spec"]["model"] |= model
    return resource


def file() -> Path:
    """Downloaded once, into the cache."""
    uri = manifest()["spec"]["model"]["uri"]

    def download(folder: Path, _lock: int) -> None:
        (asyncio.run(fetch(uri, folder, os.environ)).root / "model.onnx").rename(folder / "model.onnx")

    try:
        return packages.build_once(packages.cache_path(NAME, uri), download) / "model.onnx"
    except StorageUnavailableError as outage:
        raise CannotRun(str(outage)) from outage


@dataclass(frozen=True)
class Work:
    """What Triton has counted for the model since it was loaded."""

    requests: int
    # Summed over requests, so a batch counts once for each request in it.
    queue_and_compute: float
    # Summed over executions, so a batch counts once.
    compute: float

    @classmethod
    def of(cls, url: str) -> "Work":
        (stats,) = json.loads(cluster.fetch(f"{url}/v2/models/{NAME}/stats"))["model_stats"]
        totals, steps = stats["inference_stats"], ("compute_input", "compute_infer", "compute_output")
        return cls(
            totals["success"]["count"],
            sum(totals[step]["ns"] for step in ("queue", *steps)) / 1e9,
            sum(batch[step]["ns"] for batch in stats["batch_stats"] for step in steps) / 1e9,
        )

    def __sub__(self, earlier: "Work") -> "Work":
        return Work(
            self.requests - earlier.requests,
            self.queue_and_compute - earlier.queue_and_compute,
            self.compute - earlier.compute,
        )
