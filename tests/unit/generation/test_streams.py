"""Drift is no fault of a stream, and excuses none."""

import random

import pytest

from modelpact.contract.generation.chat import StreamEnd
from modelpact.contract.generation.quoting import excerpt
from modelpact.contract.generation.streams import StreamComparison, check_ending
from tests.servers.chat.model import prose
from tests.unit.generation.answers import answer, found, streamed

LIMIT = 32


def words(seed):
    return prose(seed, 8).split()


def steady(_):
    return words(0)[:LIMIT]


def one_of_two(chance):
    return (words(0)[:9] + words(chance.choice([1, 2])))[:LIMIT]


def sometimes_skips_a_word(chance):
    return (words(0)[:9] + words(0)[chance.choice([9, 10]) :])[:LIMIT]


def turns_anywhere(chance):
    return (words(0)[: chance.randrange(8, LIMIT)] + words(chance.random()))[:LIMIT]


def samples(chance):
    return words(chance.random())[: chance.randrange(8, LIMIT + 1)]


def count_accusations(model, deliver, runs):
    """Compare as the probe does, many times, and count the comparisons that report the stream."""
    chance, accusations = random.Random(0), 0
    for _ in range(runs):
        comparison = StreamComparison()
        while not comparison.is_settled:
            tokens = model(chance)
            fields = {"reason": "length" if len(tokens) == LIMIT else "stop", "tokens": len(tokens)}
            if comparison.needs_stream:
                comparison.streamed.append(streamed(" ".join(deliver(tokens)), **fields))
            else:
                comparison.plain.append(answer(" ".join(tokens), **fields))
        accusations += bool(list(comparison.violations(excerpt)))
    return accusations


@pytest.mark.parametrize("model", [steady, one_of_two, sometimes_skips_a_word, turns_anywhere, samples])
def test_drift_alone_is_hardly_ever_reported_even_once(model):
    assert count_accusations(model, list, runs=100) <= 1


@pytest.mark.parametrize("model", [steady, one_of_two, sometimes_skips_a_word, turns_anywhere])
@pytest.mark.parametrize(
    "deliver",
    [
        lambda tokens: tokens[1:],
        lambda tokens: tokens[:-1],
        lambda tokens: tokens[::2],
        lambda tokens: tokens[:20] + tokens[21:],
        lambda tokens: tokens[:3] + tokens[2:],
        lambda tokens: tokens * 2,
        lambda tokens: [],
    ],
    ids=["first", "last", "every-other", "middle", "one-doubled", "all-doubled", "all"],
)
def test_a_stream_that_loses_or_doubles_text_is_reported_under_drift(model, deliver):
    assert count_accusations(model, deliver, runs=10) == 10


def test_white_space_at_the_ends_and_half_a_last_character_are_no_difference():
    assert StreamComparison([answer("你好\ufffd")], [streamed("\n\n你好")]).match


def test_reasoning_that_only_one_of_them_shows_is_no_difference():
    assert StreamComparison([answer("Paris")], [streamed("Paris", reasoning="A capital")]).match


@pytest.mark.parametrize(
    ("reason", "end", "codes"),
    [
        ("stop", StreamEnd(done=True), []),
        ("stop", StreamEnd(), ["StreamMismatch?"]),
        (None, StreamEnd(done=True), ["StreamMismatch"]),
        ("stop", StreamEnd(fault="broke off"), ["StreamMismatch"]),
    ],
)
def test_a_stream_must_say_that_it_is_whole(reason, end, codes):
    assert found(check_ending(streamed("Paris", reason, stream=end), answer("Paris"))) == codes
