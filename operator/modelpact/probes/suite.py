"""The probes in order, and the rule that a fault counts only once it has been seen twice."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from modelpact.api.status import Result, Severity, Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.findings import ROW_SEARCH, Finding, arrange, cause, is_mixup
from modelpact.probes import extremes
from modelpact.probes.clients import clients
from modelpact.probes.config import device, served_config
from modelpact.probes.context import GuessFailed, ModelUnderTest, Probe, ProbeContext, Skip, Undecided
from modelpact.probes.crosstalk import row_independence
from modelpact.probes.encodings import encodings
from modelpact.probes.inference import inference
from modelpact.probes.latency import latency
from modelpact.probes.limit import batch_limit
from modelpact.probes.lost_rows import rows_kept
from modelpact.probes.merged_rows import merged_rows
from modelpact.probes.merging import dynamic_batching
from modelpact.probes.metadata import metadata
from modelpact.probes.repeatability import repeatability
from modelpact.probes.samples import samples
from modelpact.probes.search import search
from modelpact.probes.sequences import sequences
from modelpact.probes.serving import discover
from modelpact.probes.unproven import unproven_batching
from modelpact.protocols.server import ReplyTooLargeError, UnreachableError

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

# These prove something only on rows whose answers differ, so they run again once a search has found some.
_COMPARING = ("Repeatability", "Encodings", "Sequences", "RowsKept", "RowIndependence", "MergedRows")

ATTEMPTS = 3


@dataclass(frozen=True)
class Outcome:
    findings: list[Finding]
    # Whether any inference was checked. Without one, nothing may pass.
    conclusive: bool
    answer_shapes: dict[str, list[int]]


async def run_suite(
    subject: ModelUnderTest, suite: Suite, starting: Callable[[str], None] = lambda _: None
) -> Outcome:
    """Raises UnreachableError if the server goes away."""
    bench = ProbeContext(subject, await discover(subject.server, subject.others))
    sightings: Counter[object] = Counter()
    findings: dict[str, Finding] = {}
    for name, probe in suite.items():
        starting(name)
        if any(each.code == codes.INFERENCE_TIMEOUT.name for each in bench.confirmed):
            findings[name] = Finding.skipped(
                name, "the model may still be busy with a request that timed out"
            )
        else:
            findings[name] = await _confirmed(name, probe, bench, sightings)
            bench.confirmed += findings[name].violations
    # Last, so that a guess which the model cannot take spoils no other check.
    if bench.evidence.wanted and not bench.errors:
        starting(ROW_SEARCH)
        await _again_on_telling_rows(bench, suite, findings, sightings)
    name = "Sequences" if bench.serving.sequential else "MergedRows"
    if suite.get(name) is FULL[name] and bench.merges and bench.first and not bench.errors:
        check, violations = findings[name].check, findings[name].violations
        findings[name] = Finding(check, (*violations, *unproven_batching(bench, check.message)))
    answer = bench.first.answer if bench.first else {}
    shapes = {
        each.name: list(answer[each.name].shape) for each in subject.terms.outputs if each.name in answer
    }
    return Outcome(list(map(bench.row_counts.explained, findings.values())), bench.answered > 0, shapes)


async def _again_on_telling_rows(
    bench: ProbeContext, suite: Suite, findings: dict[str, Finding], sightings: Counter[object]
) -> None:
    """Searches for rows whose answers differ, and on those repeats the checks that proved too little."""
    evidence = bench.evidence
    try:
        evidence.found = await search(bench)
        for name in filter(suite.__contains__, _COMPARING if evidence.found else ()):
            earlier = findings[name]
            if earlier.check.result in (Result.PASSED, Result.SKIPPED):
                continue
            evidence.forget_answers()
            with bench.guessing(any(pool.guessed for pool in evidence.found)):
                later = await _confirmed(name, suite[name], bench, sightings)
            bench.confirmed += later.violations
            # A fault that was found and waived stands, whatever the new rows show.
            stands = earlier.check.result is Result.FAILED and later.check.result is not Result.FAILED
            violations = tuple(arrange([*later.violations, *earlier.violations]))
            findings[name] = Finding((earlier if stands else later).check, violations)
    except (UnreachableError, GuessFailed, ReplyTooLargeError, ViolationError):
        evidence.search_limit = "the search ended when the server stopped answering"


async def _confirmed(name: str, probe: Probe, bench: ProbeContext, sightings: Counter[object]) -> Finding:
    """Runs a failed probe again, whole. Sightings add up over the suite, which catches a flaky model."""
    suspected: list[Violation] = []
    for _ in range(ATTEMPTS):
        finding = await _attempt(name, probe, bench)
        sightings.update({cause(each) for each in finding.violations})
        suspected = arrange([*suspected, *finding.violations])
        sure = [each for each in suspected if _needs_no_repeat(each) or sightings[cause(each)] > 1]
        if len(sure) == len(suspected):
            break
        bench.evidence.forget_answers()
    if any(each.severity is Severity.ERROR for each in sure):
        return Finding.of(name, sure, "")
    if len(sure) < len(suspected):
        return Finding.inconclusive(name, f"seen once, and not on repeating: {suspected[0].message}")
    return finding


def _needs_no_repeat(violation: Violation) -> bool:
    """A mix-up is reported only once it has been seen in several rows."""
    seen_often = violation.code == codes.BATCH_CROSSTALK.name and is_mixup(violation)
    return seen_often or violation.severity is Severity.WARNING


async def _attempt(name: str, probe: Probe, bench: ProbeContext) -> Finding:
    bench.noticed = []
    try:
        evidence = await probe(bench)
        return Finding.of(name, arrange(bench.noticed), evidence)
    except ViolationError as refusal:
        bench.noticed.append(refusal.violation)
        unproven = Finding.inconclusive(name, refusal.violation.message)  # Where that is only a warning.
    except Skip as why:
        unproven = Finding.skipped(name, str(why))
    except Undecided as why:
        unproven = Finding.inconclusive(name, str(why))
    except ReplyTooLargeError:
        unproven = Finding.inconclusive(name, "an answer was too large to read here")
    noticed = Finding.of(name, arrange(bench.noticed), "")
    return noticed if noticed.check.result is Result.FAILED else Finding(unproven.check, noticed.violations)
