"""Real inputs, and the answers that they must get."""

from modelpact.contract import catalogue as codes
from modelpact.contract.arrays import Array
from modelpact.contract.closeness import Leeway, Ruler
from modelpact.probes.bench import Bench, Skip, Undecided


async def samples(bench: Bench) -> str:
    examples = bench.subject.examples
    absent = f"the files of {', '.join(examples.out_of_reach)} are not at hand"
    if not examples.usable:
        raise Skip(absent if examples.out_of_reach else "there are no samples")
    # A known answer is judged by its own size, whatever made-up inputs gave.
    ruler = Ruler(bench.verification.tolerance)
    comparing = bench.verification.deterministic
    for example in examples.usable:
        answer = await bench.ask(example.inputs, f"the sample {example.name}")
        for name, expected in example.outputs.items() if comparing else ():
            gap = (
                ruler.gap(name, _like(expected, answer[name]), answer[name], Leeway.OTHER_RUN)
                if name in answer
                else None
            )
            if gap or name not in answer:
                got = gap.description if gap else "nothing"
                message = f"the sample {example.name} got {got} in {name}"
                bench.noticed.append(codes.SAMPLE_MISMATCH.at(message, tensor=name, observed=got))
    if examples.out_of_reach:
        raise Undecided(absent)
    known = sum(bool(example.outputs) for example in examples.usable)
    if known and not comparing:
        raise Undecided("the samples were answered, but with deterministic false no answer is compared")
    return f"{len(examples.usable)} answered, {known} against a known answer"


def _like(expected: Array, observed: Array) -> Array:
    """An answer may be written without its axes of size 1, as [0.1, 0.9] for [[0.1, 0.9]]."""
    return (
        expected.reshape(observed.shape) if expected.squeeze().shape == observed.squeeze().shape else expected
    )
