"""The violation for a model that merges requests, where no check could show that each gets its own answer."""

from collections.abc import Iterator

from modelpact.api.status import Severity, Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.guesses import open_inputs
from modelpact.probes.context import ProbeContext


def unproven_batching(bench: ProbeContext, why: str) -> Iterator[Violation]:
    """`why` is what the check of concurrent requests said."""
    evidence = bench.evidence
    # An output whose answers depend on nothing but their neighbours has been reported for that.
    mixing = {known.tensor for known in bench.confirmed if known.code == codes.BATCH_CROSSTALK.name}
    for name in (tensor.name for tensor in bench.terms.outputs if tensor.name not in evidence.recognised):
        severity = Severity.ERROR
        if name in evidence.unrecognised:
            cause = f"merged answers in {name} are too far from those alone to tell whose they are"
        elif name in mixing:
            continue
        elif name in evidence.wanted:
            beyond = " by more than its noise" if bench.is_noisy(name) else ""
            limit = f" ({evidence.search_limit})" if evidence.search_limit else ""
            cause = f"no two rows were found whose {name} differs{beyond}{limit}"
            # It may well be a constant, and another output shows that responses reach the right requests.
            severity = Severity.WARNING if evidence.recognised else Severity.ERROR
        else:
            cause = f"{name} could not be compared ({why})"
        yield codes.BATCHING_UNPROVEN.at(
            f"requests are merged, and {cause}, so a client that got another's {name} would go unnoticed",
            tensor=name,
            field="spec.batching.dynamic",
            fix=_fix(bench, name),
            severity=severity,
        )


def _fix(bench: ProbeContext, name: str) -> str:
    if not bench.base.synthetic:
        ways = [f"add samples of one shape that get different answers in {name}"]
    else:
        ways = [
            f"add a sample whose {name} differs from that of made-up input, such as one with a real finding"
        ]
        if names := [tensor.name for tensor in open_inputs(bench.terms)]:
            ways.append(f"declare the values that {', '.join(names)} may take")
    if bench.serving.merges_sequences:
        ways.append("set the model's batch limit to 1")
    elif members := [member for member in bench.serving.all_mergers if member]:
        ways.append(f"remove dynamic_batching from the config of {', '.join(members)}")
    else:
        ways.append("remove spec.batching.dynamic, and dynamic_batching if the model has its own config")
    return f"{'; or '.join(ways)}; or waive BatchingUnproven"
