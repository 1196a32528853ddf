"""The probes in order, and the rule that a fault counts only once it has been seen twice."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from modelpact.api.status import Result, Severity, Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import Refusal
from modelpact.contract.findings import Finding, arrange, cause
from modelpact.probes import extremes
from modelpact.probes.bench import Bench, Probe, Skip, Subject, Undecided
from modelpact.probes.clients import clients
from modelpact.probes.config import device, served_config
from modelpact.probes.crosstalk import merged_rows, row_independence
from modelpact.probes.encodings import encodings
from modelpact.probes.inference import inference
from modelpact.probes.latency import latency
from modelpact.probes.limit import batch_limit
from modelpact.probes.lost_rows import rows_kept
from modelpact.probes.merging import dynamic_batching
from modelpact.probes.metadata import metadata
from modelpact.probes.repeatability import repeatability
from modelpact.probes.samples import samples
from modelpact.probes.sequences import sequences
from modelpact.probes.serving import discover
from modelpact.protocols.server import Oversized

Suite = Mapping[str, Probe]

FULL: Suite = {
    "Metadata": metadata,
    "ServedConfig": served_config,
    "Device": device,
    "Inference": inference,
    "Repeatability": repeatability,
    "Samples": samples,
    "Dimensions": extremes.dimensions,
    "Values": extremes.values,
    "OptionalInputs": extremes.optional_inputs,
    "Text": extremes.text,
    "Encodings": encodings,
    "Sequences": sequences,
    "BatchLimit": batch_limit,
    "RowsKept": rows_kept,
    "RowIndependence": row_independence,
    "DynamicBatching": dynamic_batching,
    "MergedRows": merged_rows,
    "Clients": clients,
    "Latency": latency,
}
# For a model that carries traffic.
LIGHT: Suite = {name: FULL[name] for name in ("Metadata", "Device", "Inference", "Samples")}
# For a later pod of a revision that is already admitted.
GATE: Suite = {name: FULL[name] for name in ("Device", "Inference")}

ATTEMPTS = 3


@dataclass(frozen=True)
class Outcome:
    findings: list[Finding]
    # Whether any inference was checked. Without one, nothing may pass.
    conclusive: bool
    answer_shapes: dict[str, list[int]]


async def run_suite(
    subject: Subject, suite: Suite, starting: Callable[[str], None] = lambda _: None
) -> Outcome:
    """Raises Unreachable if the server goes away."""
    bench = Bench(subject, await discover(subject.server))
    sightings: Counter[object] = Counter()
    findings = []
    for name, probe in suite.items():
        starting(name)
        if any(each.code == codes.INFERENCE_TIMEOUT.name for each in bench.confirmed):
            findings.append(
                Finding.skipped(name, "the model may still be busy with a request that timed out")
            )
        else:
            findings.append(await _confirmed(name, probe, bench, sightings))
            bench.confirmed += findings[-1].violations
    answer = bench.first.answer if bench.first else {}
    shapes = {
        each.name: list(answer[each.name].shape) for each in subject.terms.outputs if each.name in answer
    }
    return Outcome(list(map(bench.row_counts.explained, findings)), bench.answered > 0, shapes)


async def _confirmed(name: str, probe: Probe, bench: Bench, sightings: Counter[object]) -> Finding:
    """Runs a failed probe again, whole. Sightings add up over the suite, which catches a flaky model."""
    suspected: list[Violation] = []
    for _ in range(ATTEMPTS):
        finding = await _attempt(name, probe, bench)
        sightings.update({cause(each) for each in finding.violations})
        suspected = arrange([*suspected, *finding.violations])
        sure = [each for each in suspected if each.severity is Severity.WARNING or sightings[cause(each)] > 1]
        if len(sure) == len(suspected):
            break
    if any(each.severity is Severity.ERROR for each in sure):
        return Finding.of(name, sure, "")
    if len(sure) < len(suspected):
        return Finding.inconclusive(name, f"seen once, and not on repeating: {suspected[0].message}")
    return finding


async def _attempt(name: str, probe: Probe, bench: Bench) -> Finding:
    bench.noticed = []
    try:
        evidence = await probe(bench)
        return Finding.of(name, arrange(bench.noticed), evidence)
    except Refusal as refusal:
        return Finding.of(name, arrange([*bench.noticed, refusal.violation]), "")
    except Skip as why:
        unproven = Finding.skipped(name, str(why))
    except Undecided as why:
        unproven = Finding.inconclusive(name, str(why))
    except Oversized:
        unproven = Finding.inconclusive(name, "an answer was too large to read here")
    noticed = Finding.of(name, arrange(bench.noticed), "")
    return noticed if noticed.check.result is Result.FAILED else Finding(unproven.check, noticed.violations)
