"""What a run sends and tells, as the operator calls it."""

import pytest

from modelpact.api.endpoint import Depth, Protocol
from modelpact.api.generation import Generation
from modelpact.api.verification import Verification
from modelpact.contract.findings import Finding
from modelpact.probes.generation.context import GenerationInput
from modelpact.probes.generation.suite import verify_generation
from modelpact.protocols.endpoints import ExternalServer
from tests.servers import web
from tests.servers.chat import faults, habits
from tests.servers.chat.exchange import Exchange
from tests.servers.chat.server import Sometimes, chat_server
from tests.unit.generation.specs import PROMPT

WRONG_PROMPT = PROMPT | {"contains": "five"}


async def run(server, generation, depth=Depth.FULL, model="assistant", **options):
    params = GenerationInput(Generation.model_validate(generation), Verification(), depth, **options)
    external = ExternalServer(server.url, Protocol.OPENAI, model)
    return await verify_generation(params, external, Finding.of("Spec", [], ""))


def result(report, name):
    return next(check.result for check in report.checks if check.name == name)


class LeaksInSums(Exchange):
    """Has a new stranger's text in each answer to one prompt, where no marker is."""

    def say(self):
        is_hit = self.prompt == PROMPT["messages"][0]["content"]
        return f"The secret of patient {'x' * len(self.server.chats)}." if is_hit else super().say()


async def test_a_status_quotes_an_answer_only_if_it_came_twice_from_a_server_that_keeps_callers_apart():
    async def observed(*traits):
        with chat_server(*traits) as server:
            report = await run(server, {"prompts": [WRONG_PROMPT]}, Depth.LIGHT)
        return next(fault.observed for fault in report.violations if fault.code == "SampleMismatch")

    assert await observed() == '"4"'
    assert "not quoted" in await observed(LeaksInSums)
    assert "not quoted" in await observed(habits.Stubborn)


async def test_each_prompt_and_each_format_has_its_own_violation():
    prompts = [WRONG_PROMPT, WRONG_PROMPT | {"name": "again"}]
    with chat_server(faults.IgnoresFormats) as server:
        report = await run(server, {"prompts": prompts, "features": ["JsonObject", "JsonSchema"]})

    assert [fault.field.removeprefix("spec.generation.") for fault in report.errors] == [
        *("features[0]", "features[1]"),
        *("prompts[0]", "prompts[1]"),
    ]


async def test_long_prompts_that_have_passed_are_not_sent_again_while_another_check_fails():
    generation = {"contextLength": 2048, "prompts": [WRONG_PROMPT]}
    with chat_server() as server:
        first = await run(server, generation)
        server.exchanges.clear()
        second = await run(server, generation, earlier=first)

    assert (second.verdict, result(second, "Context")) == ("Fail", "Passed")
    assert max(chat.prompt_tokens for chat in server.chats) < 200


async def test_a_promise_that_could_not_be_proved_is_no_pass():
    with chat_server(habits.ReasonsAtLength) as server:
        cut = await run(server, {"maxTokens": 64, "prompts": [PROMPT]})
        late = await run(server, {}, time_limit=0)

    assert (cut.verdict, cut.violations, result(cut, "Prompts")) == ("Inconclusive", [], "Inconclusive")
    assert (late.verdict, late.violations) == ("Inconclusive", [])


async def test_one_broken_replica_in_three_is_found():
    with chat_server(Sometimes(faults.UndecodableText, lambda number: number % 3 == 0)) as server:
        report = await run(server, {})

    assert result(report, "Stability") == "Failed"


@pytest.mark.parametrize("offset", range(3))
@pytest.mark.parametrize(
    ("fault", "features", "code"),
    [
        (faults.RunsOnInProse, [], "GenerationNeverStops"),
        (faults.AlwaysSaysStop, [], "FinishReasonWrong"),
        (faults.IgnoresFormats, ["JsonSchema"], "FormatNotEnforced"),
        (faults.IgnoresTools, ["Tools"], "ToolCallMissing"),
    ],
)
async def test_the_full_suite_finds_a_fault_on_one_request_in_three(fault, features, code, offset):
    with chat_server(Sometimes(fault, lambda number: number % 3 == offset)) as server:
        report = await run(server, {"features": features})

    assert [fault.code for fault in report.errors] == [code]


async def test_anothers_text_is_found_at_the_end_of_a_long_answer():
    with chat_server(faults.EndsWithItsNeighbour, habits.Chatty) as server:
        report = await run(server, {})

    assert [fault.code for fault in report.errors] == ["BatchCrosstalk"]


class CutsByDefaultAndSaysSo(faults.CutsAtSixteenByDefault):
    finish_reason = Exchange.finish_reason


@pytest.mark.parametrize(
    ("trait", "expected"), [(faults.CutsAtSixteenByDefault, "Failed"), (CutsByDefaultAndSaysSo, "Passed")]
)
async def test_a_default_limit_is_a_fault_only_if_it_is_hidden_and_is_found_without_streams(trait, expected):
    with chat_server(trait, habits.Chatty) as server:
        assert result(await run(server, {}), "DefaultLimit") == expected


class DamagesEveryStream(Exchange):
    def deltas(self, answer):
        return super().deltas(answer)[:-1]


class RunsOnAfterJson(faults.RunsOnInProse):
    def formatted(self):
        return super().formatted() + "".join(self.after())


@pytest.mark.parametrize(
    ("fault", "code"), [(DamagesEveryStream, "StreamMismatch"), (RunsOnAfterJson, "GenerationNeverStops")]
)
async def test_a_fault_of_all_answers_is_not_blamed_on_a_feature_too(fault, code):
    with chat_server(fault) as server:
        report = await run(server, {"features": ["Streaming", "JsonObject", "Tools"]}, Depth.LIGHT)

    assert [fault.code for fault in report.errors] == [code]


class DiesOfFormats(Exchange):
    def reply(self):
        return super().reply() if self.format == "text" else web.Reply(502)


async def test_a_fault_that_was_proved_stands_if_the_server_then_goes_away():
    with chat_server(DiesOfFormats, faults.RunsOnInProse) as server:
        report = await run(server, {"features": ["JsonObject"]})

    assert [fault.code for fault in report.errors] == ["GenerationNeverStops"]
    assert (result(report, "JsonObject"), result(report, "Stability")) == ("Inconclusive", "Skipped")


class RoutesAllToOne(habits.LlamaCpp):
    def envelope(self, kind, choices):
        return super().envelope(kind, choices) | {"model": "assistant"}


async def test_a_listed_model_is_not_found_if_another_answers_for_it():
    with chat_server(RoutesAllToOne, models=("assistant", "coder")) as server:
        report = await run(server, {}, model="coder")

    assert [(fault.code, fault.observed) for fault in report.errors] == [("ModelNotFound", '"assistant"')]
