"""What answers prove of a server, with no server."""

import math

import pytest

from modelpact.api.generation import Prompt
from modelpact.contract.generation import endings, features, markers, naming, refusals, usage
from modelpact.contract.generation.chat import ListedModel, ToolCall, Usage
from modelpact.contract.generation.context_length import ANSWER_TOKENS, SHORT_PROMPTS, TokenScale, long_prompt
from modelpact.contract.generation.prompts import check_prompt
from modelpact.contract.generation.quoting import excerpt
from modelpact.contract.generation.text import check_text, flaw_in
from tests.unit.generation.answers import answer, found
from tests.unit.generation.specs import PROMPT


@pytest.mark.parametrize(
    "text",
    [
        "4",
        "**Paris** 🎉",
        "Paris. Paris is the capital. The capital is Paris. Paris is the capital of France.",
        "Die Hauptstadt Frankreichs ist selbstverständlich Paris, wie jedes deutsche Schulkind weiß.",
        "フランスの首都はパリ (Paris) です。",
        "फ़्रांस की राजधानी पेरिस है और यह सीन नदी के किनारे बसा है।",
        "| Country | Capital |\n|---|---|\n| France | Paris |",
        "It is 巴\ufffd",
    ],
)
def test_text_that_is_only_brief_chatty_or_foreign_has_no_flaw(text):
    assert flaw_in(answer(text)) is None


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (" \n", "is empty"),
        ("!" * 100, "repeats"),
        ("It is" + " the end of" * 40, "repeats"),
        ("".join(" periodont" * (n % 7) + "ionError" * (n % 5) for n in range(30)), "repeats"),
        ("Paris<|eot_id|>", "<|eot_id|>"),
        ("Paris.</s>", "</s>"),
        ("TheĠcapitalĠisĠParis", "tokenizer"),
        ("Par\ufffd\ufffd\x00is", "garbage"),
        ("xkcdq vbnmw aB3xY qwrtp zzkkt getElement oiuytr", "garbage"),
        ("получ ification 的有 على πο", "garbage"),
    ],
)
def test_degenerate_text_is_named(text, words):
    assert words in flaw_in(answer(text)).description


def test_reasoning_is_no_answer_once_the_model_has_ended():
    assert flaw_in(answer("", "length", reasoning="The user asks for a capital")) is None
    assert "all reasoning" in flaw_in(answer("", reasoning="The user asks for a capital")).description


def test_one_degenerate_answer_of_three_is_a_warning_and_two_are_an_error():
    sound, empty = answer("Paris"), answer("")
    assert found(check_text([sound, sound, empty], "questions", excerpt)) == ["DegenerateText?"]
    assert found(check_text([sound, empty, empty], "questions", excerpt)) == ["DegenerateText"]


def test_a_cut_answer_that_is_called_complete_is_known_by_a_longer_one():
    short = answer("one two three four", limit=4)
    assert not endings.is_proved_cut(short, answer("one two three four", limit=32))
    assert endings.is_proved_cut(short, answer("one two three four five six", limit=32))
    assert found(endings.check_finish_reasons([short], cut=[short])) == ["FinishReasonWrong"]


def test_an_answer_that_drifts_to_an_early_end_is_not_taken_for_cut():
    assert not endings.is_proved_cut(answer("No.", limit=4), answer("one two three four five six", limit=32))


def test_length_is_true_of_an_answer_that_the_servers_own_limit_cut():
    limited, longer = answer("word " * 20, "length"), answer("word " * 32, "length", limit=32)
    assert found(endings.check_finish_reasons([limited, limited], cut=[])) == []
    assert found(endings.check_finish_reasons([limited, longer], cut=[])) == ["FinishReasonWrong"]
    assert found(endings.check_finish_reasons([answer("Paris", "length")], cut=[])) == ["FinishReasonWrong"]


def test_an_answer_that_fills_max_tokens_has_not_stopped_whatever_it_is_called():
    assert not endings.has_stopped(answer("word " * 128, "stop"), [])
    assert endings.has_stopped(answer("Paris", "eos_token"), [])


def test_only_the_text_proves_that_max_tokens_was_ignored():
    assert found(endings.check_limit_kept(answer("word " * 9, limit=4))) == ["GenerationNeverStops"]
    assert found(endings.check_limit_kept(answer("one two three four", limit=4, tokens=40))) == []


@pytest.mark.parametrize(
    ("counts", "is_wrong"),
    [
        (Usage(16, 6, 22), False),
        (Usage(16, 7, 23), False),
        (Usage(16, 6, 42, reasoning=20), False),
        (Usage(16, 6, 23), True),
        (Usage(0, 6, 6), True),
        (Usage(16, 1, 17), True),
        (Usage(16, 6), True),
        (Usage(), True),
    ],
)
def test_counts_must_add_up_and_fit_the_text(counts, is_wrong):
    violations = usage.check_usage([answer("The capital of France is Paris.", usage=counts)])
    assert found(violations) == ["UsageMismatch"] * is_wrong


def test_a_count_that_ignores_the_prompt_is_wrong():
    counts = Usage(40, 1, 41)
    answers = [answer("Paris", usage=counts), answer("Paris", usage=counts, prompt="word " * 40)]
    assert found(usage.check_usage(answers)) == ["UsageMismatch"]


@pytest.mark.parametrize(
    ("text", "reason", "is_object", "fits"),
    [
        ('{"shade": "teal"}', "stop", True, True),
        ('{"shade": "red"}', "stop", True, False),
        ('{"shade": "teal", "more": 1}', "stop", True, False),
        ('{\n "shade": \n\n\n', "length", True, True),
        ('{"shade": ', "stop", False, False),
        ("{", "length", True, None),
        ("", "length", None, None),
        ('{"shade": "teal"} And so', "length", False, False),
        ('```json\n{"shade": "teal"}\n```', "stop", False, False),
        ("[1]", "stop", False, False),
        ("Hello, and", "length", False, False),
    ],
)
def test_a_format_is_judged_on_as_much_as_came(text, reason, is_object, fits):
    given = answer(text, reason)
    assert (features.is_json_object(given), features.fits_schema(given)) == (is_object, fits)


@pytest.mark.parametrize(
    ("text", "calls", "words"),
    [
        ("Hello", [], "only text"),
        ('<tool_call>{"name": "get_weather"}', [], "the call as text"),
        ("", [ToolCall("get_time", "{}")], "another tool"),
        ("", [ToolCall("get_weather", '{"city": ')], "not a JSON object"),
        ("", [ToolCall("get_weather", "{}")], "no city"),
    ],
)
def test_a_missing_call_says_what_came_instead(text, calls, words):
    (violation,) = features.check_tool_call(answer(text, tool_calls=calls), "field", excerpt)
    assert words in violation.observed


def test_part_of_anothers_marker_is_crosstalk_in_any_case_and_even_in_reasoning():
    own, other = "K7QX42MZ", "B3RT95WD"
    assert not markers.has_foreign_marker(answer(own, prompt=own), [own, other])
    assert markers.has_foreign_marker(answer(own, prompt=own, reasoning="def b3rt95()"), [own, other])


@pytest.mark.parametrize("context", [256, 8192, 2**20])
@pytest.mark.parametrize("characters_per_token", [1, 3.3, 3.5, 4, 4.7])
def test_long_prompts_fall_on_the_right_side_of_the_context(context, characters_per_token):
    def count(sentences):
        return 30 + math.ceil(len(long_prompt(sentences, "K7QX42MZ")) / characters_per_token)

    scale = TokenScale.of({sentences: count(sentences) for sentences in SHORT_PROMPTS})
    filling, exceeding = scale.filling(context), scale.exceeding(context)

    assert 0.97 * context - 80 < count(filling) <= context - ANSWER_TOKENS
    assert count(exceeding) > context
    assert not scale.is_cut(filling, count(filling))
    assert scale.is_cut(exceeding, context)


@pytest.mark.parametrize("counts", [(50, 50, 50), (50, None, 98), (50, 146, 20), (0, 0, 0)])
def test_counts_that_do_not_follow_the_prompt_measure_nothing(counts):
    assert TokenScale.of(dict(zip(SHORT_PROMPTS, counts, strict=True))) is None


@pytest.mark.parametrize(
    ("status", "words", "code", "setting"),
    [
        (400, "maximum context length is 4096", "ContextTooShort", "--max-model-len"),
        (413, "Request Entity Too Large", "ContextTooShort", "client_max_body_size"),
        (500, "the prompt is too long", "ContextTooShort", "--max-model-len"),
        (500, "CUDA out of memory", "InferenceFailed", "--gpu-memory-utilization"),
    ],
)
def test_the_refusal_of_a_prompt_that_fits_names_the_likely_setting(status, words, code, setting):
    violation = refusals.fitting_prompt_refused(8000, 8192, status, words)
    assert (violation.code, setting in violation.fix) == (code, True)


def test_an_answer_is_another_models_only_if_it_names_one_that_is_listed_apart():
    models = [ListedModel("llama:latest"), ListedModel("qwen", ["chat"])]
    assert naming.is_other_model(models, "llama", "qwen")
    assert not naming.is_other_model(models, "chat", "qwen")
    assert not naming.is_other_model(models, "llama", "/weights/llama")


def test_a_prompts_text_counts_in_its_own_case_and_not_in_reasoning():
    prompt = Prompt.model_validate(PROMPT | {"contains": "Paris"})
    assert found(check_prompt(prompt, answer("It is Paris."), "field", excerpt)) == []
    assert found(check_prompt(prompt, answer("Lyon", reasoning="Paris"), "field", excerpt)) == [
        "SampleMismatch"
    ]
    assert "another case" in next(check_prompt(prompt, answer("paris"), "field", excerpt)).fix


def test_an_excerpt_is_short_and_has_nothing_that_a_terminal_obeys():
    assert excerpt('a\n"\x1b[2J\u202e\ud800é') == r'"a\n\"\u001b[2J\u202e\ud800é"'
    assert len(excerpt("a" * 10_000)) < 100
