"""Each fault that LLM servers are known for gets its own code, and no other."""

import pytest

from tests.servers.chat import faults, habits
from tests.servers.chat.server import Sometimes, chat_server

ERRORS = {
    "InferenceFailed": [
        faults.NoChatTemplate,
        faults.DeadEngine,
        faults.ErrorAsSuccess,
        faults.RunsOutOfMemory,
        faults.RefusesSchemas,
        faults.NoToolParser,
    ],
    "GenerationNeverStops": [
        faults.StartsAnotherTurn,
        faults.StartsAnotherTurnUnmarked,
        faults.RepeatsItsTurn,
        faults.RunsOnInProse,
        faults.RunsOnUnseen,
        faults.IgnoresMaxTokens,
    ],
    "FinishReasonWrong": [
        faults.AlwaysSaysStop,
        faults.AlwaysSaysLength,
        faults.StreamAlwaysSaysStop,
        faults.NoFinishReason,
        faults.CutsAtSixteenByDefault,
    ],
    "StreamMismatch": [
        faults.StreamLosesFirstToken,
        faults.StreamLosesLastToken,
        faults.StreamRepeatsLastToken,
        faults.StreamLosesSpaces,
        faults.StreamSendsAllTextSoFar,
        faults.StreamShowsEndOfTurn,
        faults.StreamBreaksCharacters,
        faults.StreamEndsEarly,
        faults.StreamIgnored,
        faults.ErrorInStream,
    ],
    "ContextTooShort": [faults.CutsPrompts, faults.CutsPromptsToHalf, habits.SmallBodiesOnly],
    "UsageMismatch": [
        faults.NoUsage,
        faults.UsageOfZero,
        faults.WrongTotal,
        faults.CountsPromptAsCompletion,
        faults.CountsOneCompletionToken,
        faults.CountsNoCachedPrompt,
        faults.StreamCountsPromptForEachChunk,
    ],
    "FormatNotEnforced": [
        faults.IgnoresFormats,
        faults.IgnoresJsonObject,
        faults.IgnoresFormatsInStream,
        faults.TakesSchemaAsAnyJson,
        faults.IgnoresEnums,
        faults.FencesJson,
    ],
    "ToolCallMissing": [
        faults.IgnoresTools,
        faults.CallsAsText,
        faults.StreamsCallsAsText,
        faults.LosesArguments,
        faults.StreamLosesEndOfArguments,
        faults.QuotesArgumentsTwice,
        faults.StreamLosesFunctionName,
    ],
    "DegenerateText": [
        faults.RepeatsOneToken,
        faults.RepeatsAPhrase,
        faults.RandomTokens,
        faults.UndecodableText,
        faults.EmptyAnswers,
        faults.GarbageInBatches,
    ],
    "BatchCrosstalk": [
        faults.AnswersItsNeighbour,
        faults.GoesOnWithItsNeighbour,
        faults.AnswersFromStaleCache,
    ],
}
CASES = [pytest.param(fault, code, id=fault.__name__) for code, shapes in ERRORS.items() for fault in shapes]


@pytest.mark.parametrize(("fault", "code"), CASES)
def test_a_fault_gets_its_code_and_no_other(verify_chats, fault, code):
    with chat_server(fault) as server:
        found = verify_chats(server)

    assert (found.exit, set(found.codes)) == (1, {code})


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        (faults.FailsOnLongPrompts, "InferenceFailed"),
        (faults.CutsPromptsAndCountsThemWhole, "ContextTooShort"),
        (faults.NoUsageInStream, "UsageMismatch"),
        (habits.OldTgi, "StreamMismatch"),
    ],
)
def test_a_lesser_fault_is_a_warning(verify_chats, fault, code):
    with chat_server(fault) as server:
        found = verify_chats(server)

    assert (found.exit, set(found.codes)) == (0, {code})


@pytest.mark.parametrize("habit", [habits.DriftsUnderOthersLoad, habits.Reasons, habits.Chatty])
@pytest.mark.parametrize(
    ("fault", "code"),
    [
        (faults.StartsAnotherTurnUnmarked, "GenerationNeverStops"),
        (faults.AlwaysSaysStop, "FinishReasonWrong"),
        (faults.StreamLosesFirstToken, "StreamMismatch"),
        (faults.CutsPrompts, "ContextTooShort"),
        (faults.IgnoresFormats, "FormatNotEnforced"),
        (faults.CallsAsText, "ToolCallMissing"),
    ],
)
def test_a_models_habit_hides_no_fault(verify_chats, fault, code, habit):
    with chat_server(fault, habit, habits.Vllm) as server:
        assert set(verify_chats(server).codes) == {code}


@pytest.mark.parametrize("offset", range(3))
@pytest.mark.parametrize(
    ("fault", "codes"),
    [
        (faults.DeadEngine, {"InferenceFailed"}),
        (faults.RepeatsOneToken, {"DegenerateText"}),
        (faults.WrongTotal, {"UsageMismatch"}),
        # A stream that lacks what its plain answer has may be reported as that too.
        (faults.NoFinishReason, {"FinishReasonWrong", "StreamMismatch"}),
    ],
)
def test_the_light_suite_finds_one_bad_replica_in_three(verify_chats, fault, codes, offset):
    with chat_server(Sometimes(fault, lambda number: number % 3 == offset)) as server:
        found = verify_chats(server, suite="Light")

    assert found.codes
    assert set(found.codes) <= codes


@pytest.mark.parametrize("dialect", [habits.Vllm, habits.Sglang, habits.Tgi, habits.LlamaCpp, habits.Ollama])
def test_a_context_shorter_than_declared_is_found_however_the_server_refuses(verify_chats, dialect):
    with chat_server(dialect, context=1800) as server:
        found = verify_chats(server, generation={"contextLength": 2048, "features": []})

    assert set(found.codes) == {"ContextTooShort"}


def test_each_fault_of_tritons_frontend_is_reported_in_one_run(verify_chats):
    reported = (faults.CutsAtSixteenByDefault, faults.AlwaysSaysStop, faults.IgnoresJsonObject)
    with chat_server(*reported, faults.RefusesSchemas, faults.FailsOnLongPrompts) as server:
        found = verify_chats(server)

    assert set(found.codes) == {"FinishReasonWrong", "FormatNotEnforced", "InferenceFailed"}
    failed = {name for name, result in found.results.items() if result == "Failed"}
    assert failed == {"FinishReason", "DefaultLimit", "JsonObject", "JsonSchema"}


def test_ollama_cuts_prompts_and_makes_no_forced_call(verify_chats):
    with chat_server(faults.CutsPromptsToHalf, habits.Ollama) as server:
        assert set(verify_chats(server).codes) == {"ContextTooShort", "ToolCallMissing"}


def test_a_feature_that_is_not_declared_is_neither_tried_nor_passed(verify_chats):
    with chat_server(faults.IgnoresFormats, faults.NoToolParser, faults.StreamEndsEarly) as server:
        found = verify_chats(server, generation={"features": []})

    assert (found.exit, found.codes) == (0, [])
    assert {found.results[name] for name in ("Streaming", "JsonObject", "JsonSchema", "Tools")} == {"Skipped"}
    assert not any(chat.streams or chat.tools or chat.format != "text" for chat in server.chats)


@pytest.mark.parametrize("dialect", [habits.Vllm, habits.Ollama, habits.LlamaCpp])
def test_a_model_that_is_not_served_is_not_found_even_if_any_name_is_answered(verify_chats, dialect):
    with chat_server(dialect) as server:
        assert verify_chats(server, model="another").codes == ["ModelNotFound"]


def test_a_prompt_whose_answer_lacks_its_text_is_named(verify_chats):
    messages = [{"role": "user", "content": "What is the capital of Italy?"}]
    prompts = [{"name": city.lower(), "messages": messages, "contains": city} for city in ("Rome", "Milan")]
    with chat_server() as server:
        (violation,) = verify_chats(server, generation={"prompts": prompts}).violations

    assert (violation["code"], violation["field"]) == ("SampleMismatch", "spec.generation.prompts[1]")
