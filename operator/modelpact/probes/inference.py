"""One ordinary request, on which the later probes build."""

from dataclasses import replace

from modelpact.contract import catalogue as codes
from modelpact.contract import sizing
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.closeness import magnitude
from modelpact.contract.samples import Example
from modelpact.contract.synthesis import Synthesizer
from modelpact.probes.context import Exchange, ProbeContext, Skip, Undecided

_OR_SAMPLES = (
    "mend the model, or say what it takes: bound its axes in spec.contract.dimensions and its inputs with "
    "values; if it needs real data, give samples and set spec.verification.synthetic to false"
)


async def inference(bench: ProbeContext) -> str:
    examples = bench.subject.examples.usable
    if not bench.verification.synthetic:
        if not examples:
            raise Skip("spec.verification.synthetic is false, and there is no sample")
        await _adopt(bench, examples[0])
        return f"the sample {examples[0].name} was answered"
    try:
        sizes = await _first_that_works(bench)
    except ViolationError as refusal:
        if examples and refusal.violation.code == codes.INFERENCE_FAILED.name:
            await _adopt(bench, examples[0])
        raise
    if not bench.base.answer:
        raise Undecided("the stream ended without a response")
    return f"a request with {sizing.describe(sizes)} was answered"


async def _first_that_works(bench: ProbeContext) -> sizing.Sizes:
    candidates = sizing.ordinary_sizes(bench.terms)
    if len(candidates) > 1:  # The contract leaves a size open, so a sample's is the best guess.
        candidates[:0] = (candidates[0] | _sizes(bench, each) for each in bench.subject.examples.usable[:1])
    bench.first = None  # An answer too large for the budget must not keep its fault from being confirmed.
    candidates = list(filter(bench.fits, candidates))
    if not candidates:
        raise Skip("even an ordinary request would not fit in memory here")
    failures = []
    for sizes in candidates:
        inputs = Synthesizer(bench.terms, "inference").request(sizes)
        try:
            answer = await bench.ask(inputs, f"a request with {sizing.describe(sizes)}")
        except ViolationError as refusal:
            if refusal.violation.code != codes.INFERENCE_FAILED.name:
                raise
            failures.append(refusal.violation)
        else:
            _keep(bench, Exchange(sizes, inputs, answer, synthetic=True))
            return sizes
    raise ViolationError(failures[0].replace(fix=_OR_SAMPLES))


async def _adopt(bench: ProbeContext, example: Example) -> None:
    answer = await bench.ask(example.inputs, f"the sample {example.name}")
    sizes = sizing.ordinary_sizes(bench.terms)[0] | _sizes(bench, example)
    _keep(bench, Exchange(sizes, example.inputs, answer, synthetic=False))


def _sizes(bench: ProbeContext, example: Example) -> sizing.Sizes:
    return sizing.sizes_of(bench.terms, {name: array.shape for name, array in example.inputs.items()})


def _keep(bench: ProbeContext, exchange: Exchange) -> None:
    bench.first = exchange
    bench.ruler = replace(
        bench.ruler, scales={name: magnitude(each) for name, each in exchange.answer.items()}
    )
