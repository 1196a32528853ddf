"""Run one probe, and count a fault only once it has been seen twice."""

from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Protocol, TypeVar

from modelpact.api.status import Result, Severity, Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.findings import Finding, cause_key, is_mixup, sort_violations
from modelpact.probes.context import InconclusiveError, SkippedError
from modelpact.protocols.server import ReplyTooLargeError

ATTEMPTS = 3


class Collector(Protocol):
    """Where the current attempt of a probe puts the faults that do not end it."""

    violations: list[Violation]


Context = TypeVar("Context", bound=Collector)


async def confirm(
    name: str,
    attempt: Callable[[], Awaitable[Finding]],
    forget_answers: Callable[[], None],
    times_seen: Counter[object],
    *,
    once: bool = False,
) -> Finding:
    """Make an attempt, and again, whole, until each fault has been seen twice.

    The counts add up over the suite, which catches a flaky model.
    """
    suspected: list[Violation] = []
    for _ in range(ATTEMPTS):
        finding = await attempt()
        times_seen.update(set(map(cause_key, finding.violations)))
        suspected = sort_violations([*suspected, *finding.violations])
        sure = [
            fault
            for fault in suspected
            if once or _needs_no_repeat(fault) or times_seen[cause_key(fault)] > 1
        ]
        if len(sure) == len(suspected):
            break
        forget_answers()
    if any(fault.severity is Severity.ERROR for fault in sure):
        return Finding.of(name, sure, "")
    if len(sure) < len(suspected):
        return Finding.inconclusive(name, f"seen once, and not on repeating: {suspected[0].message}")
    return finding


def _needs_no_repeat(violation: Violation) -> bool:
    """Whether it is a warning, or a mix-up, which is reported only once chance cannot explain it."""
    seen_often = violation.code == codes.BATCH_CROSSTALK.name and is_mixup(violation)
    return seen_often or violation.severity is Severity.WARNING


async def run_once(name: str, probe: Callable[[Context], Awaitable[str]], context: Context) -> Finding:
    """Run a probe, and turn what it returns or raises into a finding."""
    context.violations = []
    try:
        message = await probe(context)
        return Finding.of(name, sort_violations(context.violations), message)
    except ViolationError as error:
        context.violations.append(error.violation)
        unproven = Finding.inconclusive(name, error.violation.message)  # Where that is only a warning.
    except SkippedError as why:
        unproven = Finding.skipped(name, str(why))
    except InconclusiveError as why:
        unproven = Finding.inconclusive(name, str(why))
    except ReplyTooLargeError:
        unproven = Finding.inconclusive(name, "an answer was too large to read here")
    found = Finding.of(name, sort_violations(context.violations), "")
    return found if found.check.result is Result.FAILED else Finding(unproven.check, found.violations)
