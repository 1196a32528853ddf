"""`python -m benchmarks [ROW...]`: measure each row, and say whether it meets its targets."""

import argparse
import os
import sys
import time
from importlib import import_module

from benchmarks import machine, report
from benchmarks.figures import CannotRun

# A row is the module of that name, whose `measure()` yields figures.
ROWS = {
    "fetch": "Fetching 1 GiB from S3, against kserve-storage",
    "suite": "The full suite for MiniLM on a warm Triton",
    "evaluation": "Evaluating 100,000 rows with Accuracy, F1 and Auc, against a plain client",
    "ready": "Apply to Ready for MiniLM on a real kubelet, against a bare Triton Deployment",
    "serving": "Throughput and p99 of MiniLM with periodic checks on, against a bare Triton",
    "embeddings": "Throughput of MiniLM as the format huggingface, against sentence-transformers",
    "footprint": "The agent at rest, and modelpact lint",
    "fleet": "1,000 ModelDeployments, from the operator's start",
    "idle": "1,000 ModelDeployments at rest, and one change among them",
    "status": "modelpact status -A on 1,000 ModelDeployments, against kubectl get",
    "placement": "Placing 5,000 models on a pool of 100 pods",
}


def run(row: str) -> str:
    """Print the row's figures as they come, and return its outcome."""
    print(f"\n{row}: {ROWS[row]} (load {os.getloadavg()[0]:.1f} at the start)", flush=True)
    start, figures = time.monotonic(), []
    try:
        for figure in import_module(f"benchmarks.{row}").measure():
            print(report.describe(figure), flush=True)
            figures.append(figure)
    except CannotRun as reason:
        print(f"  not run: {reason}")
        return "not run"
    print(f"  took {time.monotonic() - start:.0f} s")
    outcomes = {figure.outcome for figure in figures}
    return next((outcome for outcome in ("MISSED", "unresolved") if outcome in outcomes), "met")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}; all by default")
    rows = parser.parse_args().rows or list(ROWS)
    if unknown := [row for row in rows if row not in ROWS]:
        parser.error(f"there is no row {unknown[0]}: choose from {', '.join(ROWS)}")
    print(machine.hardware())
    outcomes = {row: run(row) for row in rows}
    print("", *(f"{row:12}{outcome}" for row, outcome in outcomes.items()), sep="\n")
    return int("MISSED" in outcomes.values())


if __name__ == "__main__":
    sys.exit(main())
