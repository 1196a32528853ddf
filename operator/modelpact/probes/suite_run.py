"""Run a suite: its probes, the row search, the late probes, and last whatever guesses."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from modelpact.api.status import Result, Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.findings import (
    COMPARED,
    FREE_AXES,
    ROW_SEARCH,
    Finding,
    cause_key,
    is_mixup,
    poison_in,
    sort_violations,
)
from modelpact.probes import batching
from modelpact.probes.confirmation import confirm, run_once
from modelpact.probes.context import GuessFailedError, ProbeContext
from modelpact.probes.poison import confirm_poison
from modelpact.probes.rows import search_rows
from modelpact.probes.stability import stability
from modelpact.probes.suite import FULL, Probe, Suite, in_triton_upgrade
from modelpact.protocols.server import ReplyTooLargeError, UnreachableError


async def run_suite(
    context: ProbeContext, suite: Suite, starting: Callable[[str], None] = lambda _: None
) -> list[Finding]:
    """Run the probes in order, with the row search before the late ones.

    Raises UnreachableError if the server goes away.
    """
    if context.serving_revision and context.serving_revision.triton_change:
        suite = in_triton_upgrade(suite)
    run = _SuiteRun(context, suite, starting)
    await run.run_probes(late=False)
    # Only now, so that a guess which the model cannot take spoils none of those checks.
    await run.search_rows()
    run.report_unproven_batching()
    await run.run_probes(late=True)
    await run.finish_with_guesses()
    context.row_counts.add_refused(context.confirmed)
    return list(map(context.row_counts.explain, run.findings.values()))


@dataclass
class _SuiteRun:
    """The steps of `run_suite`, and what they have found so far."""

    context: ProbeContext
    suite: Suite
    starting: Callable[[str], None]
    findings: dict[str, Finding] = field(default_factory=dict)
    times_seen: Counter[object] = field(default_factory=Counter)

    async def run_probes(self, *, late: bool) -> None:
        for name, probe in ((name, probe) for name, probe in self.suite.items() if probe.late == late):
            if why := _why_to_skip(self.context, probe):
                self.findings[name] = Finding.skipped(name, why)
                continue
            self.starting(name)
            self.findings[name] = await self._run(name, probe)
            if probe.run is stability:
                await self._repeat_misled()

    async def search_rows(self) -> None:
        """Run the row search if a check has proved too little, and deal with a process that it poisons."""
        context = self.context
        if not context.state.unproven or context.errors:
            return
        self.starting(ROW_SEARCH)
        poison = await self._search_and_repeat()
        if poison and context.options.may_guess:
            # As after a crash, the suite is to run again without guesses, in a new process.
            context.state.poisoned_by_guess = poison
            context.state.search_limit = "the search ended when a guessed value poisoned the process"
        elif poison:
            context.confirmed.append(poison)
            self.findings["Values"] = Finding.failed("Values", poison)

    def report_unproven_batching(self) -> None:
        context = self.context
        name = "Sequences" if context.serving.sequential else "MergedRows"
        if self.suite.get(name) is FULL[name] and context.merges and context.baseline and not context.errors:
            check, violations = self.findings[name].check, self.findings[name].violations
            unproven = batching.unproven_batching(context, check.message)
            self.findings[name] = Finding(check, (*violations, *unproven))

    async def finish_with_guesses(self) -> None:
        """Run each probe's part that guesses. It replaces a skip, and its failure replaces any result."""
        for name, probe in self.suite.items():
            rest = probe.then and replace(probe, run=probe.then, late=True)
            if rest and self.context.options.may_guess and not _why_to_skip(self.context, rest):
                self.starting(FREE_AXES)  # An agent takes a crash under this name for one on a guess.
                earlier, later = self.findings[name], await self._run(name, rest)
                counts = later.check.result is Result.FAILED or (
                    earlier.check.result is Result.SKIPPED and later.check.result is not Result.SKIPPED
                )
                violations = tuple(sort_violations([*earlier.violations, *later.violations]))
                self.findings[name] = Finding((later if counts else earlier).check, violations)

    async def _run(self, name: str, probe: Probe) -> Finding:
        """Run a probe until its faults are confirmed, or it has poisoned the process."""
        context = self.context

        async def attempt() -> Finding:
            finding = await run_once(name, probe.run, context)
            if poison := await confirm_poison(context):
                raise ViolationError(poison)
            context.state.suspected.update(violation.code for violation in finding.violations)
            return finding

        try:
            finding = await confirm(
                name, attempt, context.state.forget_answers, self.times_seen, once=probe.once
            )
        except ViolationError as error:
            finding = Finding.failed(name, error.violation)
        context.confirmed += finding.violations
        return finding

    async def _repeat_misled(self) -> None:
        """Repeat the checks that blamed a difference on something else before its noise was found."""
        context, findings = self.context, self.findings

        def is_explained(violation: Violation) -> bool:
            is_other = violation.code in COMPARED - {codes.NONDETERMINISTIC.name} and not is_mixup(violation)
            return is_other and violation.tensor in context.state.late_noise

        misled = [name for name, finding in findings.items() if any(map(is_explained, finding.violations))]
        for violation in (violation for name in misled for violation in findings[name].violations):
            context.confirmed.remove(violation)
            del self.times_seen[cause_key(violation)]
        for name in misled:
            context.state.forget_answers()
            findings[name] = await self._run(name, self.suite[name])

    async def _search_and_repeat(self) -> Violation | None:
        """Search for rows whose answers differ, and on those repeat the checks that proved too little.

        Returns the violation if that has poisoned the process.
        """
        context, state = self.context, self.context.state
        try:
            state.searched = await search_rows(context)
            if poison := await confirm_poison(context):
                return poison
            for name, probe in self.suite.items() if state.searched else ():
                earlier = self.findings[name] if probe.compares else None
                if not earlier or earlier.check.result in (Result.PASSED, Result.SKIPPED):
                    continue
                state.forget_answers()
                with context.guessing(any(row_set.guessed for row_set in state.searched)):
                    later = await self._run(name, probe)
                if poison := poison_in(later.violations):
                    context.confirmed.remove(poison)
                    return poison
                # A fault that was found and waived stands, whatever the new rows show.
                stands = earlier.check.result is Result.FAILED and later.check.result is not Result.FAILED
                violations = tuple(sort_violations([*later.violations, *earlier.violations]))
                self.findings[name] = Finding((earlier if stands else later).check, violations)
        except (UnreachableError, GuessFailedError, ReplyTooLargeError, ViolationError) as error:
            state.search_limit = "the search ended when the server stopped answering"
            state.stopped_by_guess = not isinstance(error, ReplyTooLargeError)
        return None


def _why_to_skip(context: ProbeContext, probe: Probe) -> str:
    """Say why a probe is not to be run after what the earlier ones found, if it is not."""
    if poison_in(context.confirmed):
        return "an earlier request has poisoned the process"
    if any(violation.code == codes.INFERENCE_TIMEOUT.name for violation in context.confirmed):
        return "the model may still be busy after a request timed out"
    if probe.late and context.errors:
        return "an earlier check has refused the model"
    if probe.late and (context.state.stopped_by_guess or context.state.poisoned_by_guess):
        return "the server stopped on input that the contract does not promise"
    return probe.skip
