"""The OrdinaryInputs probe: zeros, constant rows, and odd texts and images, which random input never is."""

from functools import partial

import numpy as np

from modelpact.api.status import Severity, Violation
from modelpact.contract import catalogue as codes
from modelpact.contract.arrays import Arrays
from modelpact.contract.catalogue import ViolationError
from modelpact.contract.ordinary import Case, Kind, image_cases, number_cases, shorter_texts, text_cases
from modelpact.contract.tolerance import Rounding
from modelpact.probes import guesses, rows
from modelpact.probes.context import InconclusiveError, ProbeContext, SkippedError
from modelpact.probes.shapes import is_answered


async def ordinary_inputs(context: ProbeContext) -> str:
    """Check that such input is answered where the contract promises it, and is never answered wrongly."""
    request = context.synthesizer("ordinary").request(context.base.sizes)
    makers = number_cases, text_cases, image_cases
    cases = [case for make_cases in makers for case in make_cases(context.interface, request)]
    if not cases:
        raise SkippedError("no input holds measurements or free text")
    answered, doubts = [], []
    # What is promised comes first, since a guess may stop the server.
    pending = sorted(cases, key=lambda case: not case.promised)
    while pending and not any(map(context.is_error, context.violations)):
        if why := _why_not_to_send(context, case := pending.pop(0)):
            doubts.append(why)
        elif faults := await _faults_of(context, case, {**request, **case.inputs}):
            doubts.append(faults[0].message)
            if case.kind is Kind.LONG_TEXT:  # A longer text would only fail too.
                pending = [
                    other for other in pending if (other.kind, other.tensor) != (case.kind, case.tensor)
                ]
        else:
            answered.append(case.what)
            if case.kind in (Kind.ZEROS, Kind.SHORT_TEXT, Kind.BLACK_IMAGE):
                await _compare_neighbours(context, case, request)
    message = f"answered {'; '.join(answered)}"
    if doubts:
        raise InconclusiveError("; ".join([*dict.fromkeys(doubts), *([message] if answered else [])]))
    return message


async def _compare_neighbours(context: ProbeContext, case: Case, ordinary: Arrays) -> None:
    """Send a row of zeros, the shortest text or a black image beside itself, and beside an ordinary row.

    A floor or a scale that is taken over the whole batch may change only a row that is far below the rest.
    A model that leaves out empty text gives its row the next one's answer.
    """
    blank = {**ordinary, **case.inputs}
    if rows.max_rows_to_compare(context, blank) < 2 or not context.fits(context.base.sizes, 4):
        return
    with context.guessing(not case.promised):
        quiet, loud = [(await rows.send_rows(context, [blank, other]))[0] for other in (blank, ordinary)]
    for name in (name for name in context.comparable(quiet, loud) if not context.is_noisy(name)):
        if diff := context.comparator.compare_rows(name, quiet[name], loud[name], Rounding.SAME_SHAPE):
            violation = codes.BATCH_CROSSTALK.at(
                f"a row with {case.what} gets a different {name} beside an ordinary row: {diff.description}",
                tensor=name,
                field="spec.batching",
                observed=diff.description,
            )
            context.violations.append(violation)


def _why_not_to_send(context: ProbeContext, case: Case) -> str | None:
    if case.promised:
        too_large = case.text_bytes > context.options.budget // 2
        return f"{case.what} would not fit in memory here" if too_large else None
    if not context.options.may_guess:
        return guesses.STOPPED_BEFORE
    if case.kind is Kind.LONG_TEXT and not guesses.may_exceed(context):
        return f"{guesses.NOT_EXCEEDED}: declare values.maxLength to have long text tried"
    if case.kind is Kind.SHORT_TEXT and context.shared:
        return "on a server that may have clients, empty text is not guessed: declare values.minLength"
    return None


async def _faults_of(context: ProbeContext, case: Case, inputs: Arrays) -> list[Violation]:
    """Send a case, and add its violations to the context, each with the fix for that case."""
    since, what = len(context.violations), f"a request with {case.what}"
    send = (
        partial(_send_promised, context)
        if case.promised
        else partial(guesses.send_guess, context, fix=case.fix)
    )
    answer = await send(inputs, what)
    if isinstance(answer, Violation):
        faults = [answer.replace(tensor=case.tensor)]
    else:
        faults = [_weighed(case, answer, fault) for fault in context.violations[since:]]
    fix = case.fix
    if faults and case.kind is Kind.LONG_TEXT and (length := await _answered_length(context, case, inputs)):
        fix += f", such as {length}, which is answered"
    context.violations[since:] = [fault.replace(fix=fix) for fault in faults]
    return faults


async def _send_promised(context: ProbeContext, inputs: Arrays, what: str) -> Arrays | Violation:
    """Return the answer to a request, or the Error if it was refused."""
    try:
        return await context.send(inputs, what)
    except ViolationError as error:
        if error.violation.code != codes.INFERENCE_FAILED.name or context.poison:
            raise
        return error.violation


def _weighed(case: Case, answer: Arrays, fault: Violation) -> Violation:
    """Make a warning of infinity for a guessed number. It may be the right answer, as it is for log(0)."""
    is_guess = case.kind in (Kind.ZEROS, Kind.CONSTANT) and not case.promised
    if (
        is_guess
        and fault.code == codes.NON_FINITE_OUTPUT.name
        and not np.isnan(answer[fault.tensor or ""]).any()
    ):
        return fault.replace(severity=Severity.WARNING)
    return fault


async def _answered_length(context: ProbeContext, case: Case, inputs: Arrays) -> int | None:
    """Find a length of text that is answered rightly, below one that was not."""
    tensor = next(tensor for tensor in context.interface.inputs if tensor.name == case.tensor)
    for length, texts in shorter_texts(tensor, inputs[tensor.name]):
        if await is_answered(context, {**inputs, tensor.name: texts}):
            return length
    return None
