"""The table of a language model's probes, and one run of them."""

from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field

from modelpact.api.endpoint import Depth
from modelpact.api.generation import Feature
from modelpact.api.status import Report, Result, Severity, Violation
from modelpact.api.verification import Waiver
from modelpact.contract import catalogue as codes
from modelpact.contract.findings import Finding, build_report, cause_key, is_fatal
from modelpact.probes.confirmation import confirm, run_once
from modelpact.probes.generation import answers, context_length, features
from modelpact.probes.generation.context import ChatContext, GenerationInput
from modelpact.probes.generation.crosstalk import crosstalk
from modelpact.probes.generation.default_limit import default_limit
from modelpact.probes.generation.prompts import prompts
from modelpact.probes.generation.served_model import served_model
from modelpact.probes.generation.streaming import streaming
from modelpact.protocols.endpoints import ExternalServer
from modelpact.protocols.openai.client import connect_openai
from modelpact.protocols.server import BusyError, UnreachableError


@dataclass(frozen=True)
class ChatProbe:
    """One check of a language model. It returns its evidence, or fails as any probe does."""

    run: Callable[[ChatContext], Awaitable[str]]
    # It sends a long prompt, so only the full suite runs it.
    heavy: bool = False
    # It checks a promise of the spec's, so the verdict is no Pass if it proves nothing.
    decisive: bool = False


SERVED_MODEL, INFERENCE = "ServedModel", "Inference"
# Crosstalk comes early, since no answer is quoted in a status unless it has passed.
SUITE: Mapping[str, ChatProbe] = {
    SERVED_MODEL: ChatProbe(served_model),
    INFERENCE: ChatProbe(answers.inference, decisive=True),
    "Crosstalk": ChatProbe(crosstalk),
    "Text": ChatProbe(answers.text),
    "Stopping": ChatProbe(answers.stopping),
    "FinishReason": ChatProbe(answers.finish_reason),
    "Usage": ChatProbe(answers.token_usage),
    Feature.STREAMING: ChatProbe(streaming),
    "DefaultLimit": ChatProbe(default_limit),
    Feature.JSON_OBJECT: ChatProbe(features.json_object, decisive=True),
    Feature.JSON_SCHEMA: ChatProbe(features.json_schema, decisive=True),
    Feature.TOOLS: ChatProbe(features.tools, decisive=True),
    "Prompts": ChatProbe(prompts, decisive=True),
    "Stability": ChatProbe(answers.stability),
    "Context": ChatProbe(context_length.context_filled, heavy=True, decisive=True),
    "ContextOverflow": ChatProbe(context_length.context_exceeded, heavy=True),
}


async def verify_generation(
    params: GenerationInput,
    external: ExternalServer,
    review: Finding,
    starting: Callable[[str], None] = lambda _: None,
) -> Report:
    """Run the suite, and report it after `review`, the Spec check. `starting` is told each check's name.

    Raises BadAddressError, and UnreachableError if the server is too busy, or goes away before any fault.
    """
    waivers = params.verification.waive
    async with connect_openai(external) as client:
        run = _SuiteRun(ChatContext(client, params))
        for name, probe in SUITE.items():
            starting(name)
            try:
                run.findings[name] = run.without_probing(name, probe) or await run.probe(name, probe)
            except UnreachableError as error:
                # What has been proved stands, and may be why the server has gone.
                findings = [review, *run.findings.values(), Finding.inconclusive(name, str(error))]
                report = unreached_report(findings, waivers)
                if isinstance(error, BusyError) or not report.errors:
                    raise
                return report
    return build_report([review, *run.findings.values()], waivers, conclusive=run.is_conclusive)


def unreached_report(findings: Sequence[Finding], waivers: Sequence[Waiver]) -> Report:
    """Build the report of a run that ended early, with the checks that have no finding as skipped."""
    reached = {finding.check.name for finding in findings}
    skipped = (
        Finding.skipped(name, "the run ended early, so it has no result")
        for name in SUITE
        if name not in reached
    )
    return build_report([*findings, *skipped], waivers, conclusive=False)


@dataclass
class _SuiteRun:
    """What the probes have found so far."""

    context: ChatContext
    findings: dict[str, Finding] = field(default_factory=dict)
    times_seen: Counter[object] = field(default_factory=Counter)
    # The checks that have passed in any attempt.
    proved: set[str] = field(default_factory=set)

    @property
    def is_conclusive(self) -> bool:
        """Whether the model has written any text, and no promise was left unproved without a warning."""
        if self.context.is_exhausted or not self.context.has_answered:
            return False
        return not any(
            finding.check.result is Result.INCONCLUSIVE and not finding.violations
            for name, finding in self.findings.items()
            if SUITE[name].decisive and name not in self.proved
        )

    async def probe(self, name: str, probe: ChatProbe) -> Finding:
        """Run a probe until its faults are confirmed. Each is reported as last seen, when it may quote."""
        latest: dict[object, Violation] = {}

        async def attempt() -> Finding:
            finding = await run_once(name, probe.run, self.context)
            latest.update((cause_key(fault), fault) for fault in finding.violations)
            if finding.check.result is Result.PASSED:
                self.proved.add(name)
            return finding

        finding = await confirm(name, attempt, self.context.forget_answers, self.times_seen)
        if finding.check.result is not Result.FAILED:
            return finding
        errors = (fault for fault in finding.violations if fault.severity is Severity.ERROR)
        self.context.proved_codes.update(fault.code for fault in errors)
        pairs = ((first, latest[cause_key(first)]) for first in finding.violations)
        return Finding.of(
            name, (last if last.severity is first.severity else first for first, last in pairs), ""
        )

    def without_probing(self, name: str, probe: ChatProbe) -> Finding | None:
        """Return the finding of a probe that is not to be run."""
        params = self.context.params
        faults = [fault for finding in self.findings.values() for fault in finding.violations]
        if any(map(is_fatal, faults)):
            return Finding.skipped(name, "the server does not have the model")
        if INFERENCE in self.findings and INFERENCE not in self.proved:
            return Finding.skipped(name, "no ordinary chat was answered")
        if any(fault.code == codes.INFERENCE_TIMEOUT.name for fault in faults):
            return Finding.skipped(name, "the server may still be busy after a request timed out")
        if probe.heavy and params.generation.context_length and params.depth is Depth.LIGHT:
            return Finding.skipped(name, "only the full suite sends long prompts: set spec.suite to Full")
        earlier = params.earlier.checks if probe.heavy and params.earlier else ()
        passed = (check for check in earlier if check.name == name and check.result is Result.PASSED)
        return next(map(Finding, passed), None)
