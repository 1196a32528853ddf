"""The Inference probe: one ordinary request, which is the baseline of the later probes."""

from dataclasses import replace

from modelpact.contract import catalogue as codes
from modelpact.contract import sizing
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.samples import DecodedSample
from modelpact.contract.synthesis import Synthesizer
from modelpact.contract.tolerance import magnitude
from modelpact.probes.context import Baseline, InconclusiveError, ProbeContext, SkippedError

_OR_SAMPLES = (
    "fix the model, or say what it takes: bound its axes in spec.contract.dimensions and its inputs with "
    "values; if it needs real data, give samples and set spec.verification.synthetic to false"
)


async def inference(context: ProbeContext) -> str:
    """Check that an ordinary request is answered. If it fails, a sample becomes the baseline."""
    samples = context.model.samples.usable
    if not context.verification.synthetic:
        if not samples:
            raise SkippedError("spec.verification.synthetic is false, and there is no sample")
        await _use_sample(context, samples[0])
        return f"the sample {samples[0].name} was answered"
    try:
        sizes = await _find_working_sizes(context)
    except ViolationError as error:
        if samples and error.violation.code == codes.INFERENCE_FAILED.name:
            await _use_sample(context, samples[0])
        raise
    if not context.base.answer:
        raise InconclusiveError("the stream ended without a response")
    return f"a request with {sizing.describe(sizes)} was answered"


async def _find_working_sizes(context: ProbeContext) -> sizing.Sizes:
    """Try likely sizes until the model answers, and make that request the baseline."""
    candidates = sizing.ordinary_sizes(context.interface)
    if len(candidates) > 1:  # The contract leaves a size open, so a sample's is the best guess.
        for sample in context.model.samples.usable[:1]:
            candidates.insert(0, candidates[0] | sizing.sizes_of(context.interface, sample.inputs))
    # An answer too large for the budget must not keep its fault from being confirmed.
    context.baseline = None
    candidates = list(filter(context.fits, candidates))
    if not candidates:
        raise SkippedError("even an ordinary request would not fit in memory here")
    failures = []
    for sizes in candidates:
        inputs = Synthesizer(context.interface, "inference").request(sizes)
        try:
            answer = await context.send(inputs, f"a request with {sizing.describe(sizes)}")
        except ViolationError as error:
            if error.violation.code != codes.INFERENCE_FAILED.name:
                raise
            failures.append(error.violation)
        else:
            _set_baseline(context, Baseline(sizes, inputs, answer, synthetic=True))
            return sizes
    raise ViolationError(failures[0].replace(fix=_OR_SAMPLES))


async def _use_sample(context: ProbeContext, sample: DecodedSample) -> None:
    answer = await context.send(sample.inputs, f"the sample {sample.name}")
    sizes = sizing.ordinary_sizes(context.interface)[0] | sizing.sizes_of(context.interface, sample.inputs)
    _set_baseline(context, Baseline(sizes, sample.inputs, answer, synthetic=False))


def _set_baseline(context: ProbeContext, baseline: Baseline) -> None:
    context.baseline = baseline
    scales = {name: magnitude(array) for name, array in baseline.answer.items()}
    context.comparator = replace(context.comparator, scales=scales)
