"""Faults that users of vLLM, llama.cpp, Ollama, SGLang, TGI and Triton's OpenAI frontend have reported."""

import json
import random
from dataclasses import replace
from itertools import accumulate, cycle, islice

from tests.servers import web
from tests.servers.chat import model
from tests.servers.chat.exchange import Answer, Exchange, RefusalError, counts

# Chats that fail, while /health and /v1/models answer


class NoChatTemplate(Exchange):
    def check_options(self):
        raise RefusalError(
            400, "default chat template is no longer allowed, so you must provide a chat template"
        )


class DeadEngine(Exchange):
    def generate(self):
        raise RefusalError(500, "Stub process 'llm_0_0' is not healthy.")


class ErrorAsSuccess(Exchange):
    def chat(self):
        return web.json(self.error(RefusalError(500, "CUDA error: an illegal memory access")))


class ErrorInStream(Exchange):
    def chunks(self, answer):
        return [*super().chunks(answer)[:2], self.error(RefusalError(500, "EngineCore encountered an issue"))]


# Generation that never stops


class StartsAnotherTurn(Exchange):
    """The end of a turn is not among the tokens that stop generation."""

    between = "<|im_end|>\n<|im_start|>assistant\n"

    def after(self):
        return self.tokens("".join(self.between + model.prose(turn, 2) for turn in range(60)))

    def generate(self):
        answer = super().generate()
        if answer.function or self.format != "text":  # A grammar ends these.
            return answer
        return replace(answer, text=[*answer.text, *islice(cycle(self.after()), self.server.context)])


class StartsAnotherTurnUnmarked(StartsAnotherTurn):
    """The same, where special tokens are left out of the text."""

    between = "assistant\n\n"


class RepeatsItsTurn(StartsAnotherTurn):
    def after(self):
        return self.tokens(f"assistant\n\n{self.say()}")


class RunsOnInProse(StartsAnotherTurn):
    between = " "


class RunsOnUnseen(StartsAnotherTurn):
    """Goes on with special tokens alone, so the text looks complete."""

    def after(self):
        return [""]


# Finish reasons


class AlwaysSaysStop(Exchange):
    def finish_reason(self, answer):
        return super().finish_reason(replace(answer, was_cut=False))


class AlwaysSaysLength(Exchange):
    def finish_reason(self, answer):
        return "length"


class StreamAlwaysSaysStop(Exchange):
    def finish_reason(self, answer):
        return super().finish_reason(replace(answer, was_cut=answer.was_cut and not self.streams))


class NoFinishReason(Exchange):
    def finish_reason(self, answer):
        return None


class CutsAtSixteenByDefault(Exchange):
    def room(self):
        return super().room() if self.max_tokens else 16

    def finish_reason(self, answer):
        return super().finish_reason(answer) if self.max_tokens else "stop"


class IgnoresMaxTokens(Exchange):
    def room(self):
        return self.server.context - self.prompt_tokens


# Streams


class AltersStream(Exchange):
    def deltas(self, answer):
        is_prose = not answer.function and self.format == "text"
        text = [token for token in answer.text if token]
        return super().deltas(replace(answer, text=self.altered(text)) if is_prose else answer)


class StreamLosesFirstToken(AltersStream):
    def altered(self, text):
        return text[1:]


class StreamLosesLastToken(AltersStream):
    def altered(self, text):
        return text[:-1]


class StreamRepeatsLastToken(AltersStream):
    def altered(self, text):
        return text + text[-1:]


class StreamLosesSpaces(AltersStream):
    def altered(self, text):
        return [token.strip() for token in text]


class StreamSendsAllTextSoFar(AltersStream):
    def altered(self, text):
        return list(accumulate(text))


class StreamShowsEndOfTurn(AltersStream):
    def deltas(self, answer):
        return Exchange.deltas(self, answer) if answer.was_cut else super().deltas(answer)

    def altered(self, text):
        return [*text, "<|im_end|>"]


class StreamBreaksCharacters(AltersStream):
    """Decodes each byte of a character alone."""

    def altered(self, text):
        return [token.encode().decode("ascii", "replace") for token in text]


class StreamEndsEarly(Exchange):
    def events(self, chunks):
        return super().events(chunks)[:2]


class StreamIgnored(Exchange):
    def chat(self):
        self.streams = False
        self.body.pop("stream_options", None)
        return super().chat()


# Context


class CutsPrompts(Exchange):
    """Keeps the end of a prompt that is too long, and says nothing."""

    def kept(self):
        return self.server.context - 1

    def check_length(self):
        if self.prompt_tokens >= self.server.context:
            self.prompt = "".join(self.tokens(self.prompt)[self.overhead - self.kept() :])
            self.prompt_tokens = self.kept()


class CutsPromptsToHalf(CutsPrompts):
    def kept(self):
        return self.server.context // 2 + 2


class CutsPromptsAndCountsThemWhole(CutsPrompts):
    def usage(self, answer):
        return counts(Exchange(self.server, self.request).prompt_tokens, len(answer))


class FailsOnLongPrompts(Exchange):
    def too_long(self):
        return RefusalError(500, "Internal Server Error")


class RunsOutOfMemory(Exchange):
    """Cannot hold a prompt of half its context."""

    def generate(self):
        if self.prompt_tokens > self.server.context // 2:
            raise RefusalError(500, "CUDA out of memory")
        return super().generate()


# Usage


class NoUsage(Exchange):
    def usage(self, answer):
        return None


class UsageOfZero(Exchange):
    def usage(self, answer):
        return counts(0, 0)


class WrongTotal(Exchange):
    def usage(self, answer):
        return super().usage(answer) | {"total_tokens": len(answer)}


class CountsPromptAsCompletion(Exchange):
    def usage(self, answer):
        return counts(self.prompt_tokens, self.prompt_tokens + len(answer))


class CountsOneCompletionToken(Exchange):
    def usage(self, answer):
        return counts(self.prompt_tokens, 1)


class CountsNoCachedPrompt(Exchange):
    def usage(self, answer):
        is_cached = any(other.prompt == self.prompt for other in self.server.exchanges if other is not self)
        return counts(0 if is_cached else self.prompt_tokens, len(answer))


class NoUsageInStream(Exchange):
    def chunks(self, answer):
        return [chunk for chunk in super().chunks(answer) if chunk["choices"]]


class StreamCountsPromptForEachChunk(Exchange):
    def usage(self, answer):
        return counts(self.prompt_tokens * (len(answer) if self.streams else 1), len(answer))


# Formats


class IgnoresFormats(Exchange):
    def formatted(self):
        return self.say()


class IgnoresJsonObject(Exchange):
    def formatted(self):
        return self.say() if self.format == "json_object" else super().formatted()


class IgnoresFormatsInStream(Exchange):
    def formatted(self):
        return self.say() if self.streams else super().formatted()


class TakesSchemaAsAnyJson(Exchange):
    def formatted(self):
        self.format = self.format.replace("json_schema", "json_object")
        return super().formatted()


class IgnoresEnums(Exchange):
    def formatted(self):
        if self.format != "json_schema":
            return super().formatted()
        value = json.loads(super().formatted())
        return json.dumps(dict.fromkeys(value, "unsure") if isinstance(value, dict) else "unsure")


class FencesJson(Exchange):
    """Only tells the model about the format."""

    def formatted(self):
        return super().formatted() if self.format == "text" else f"```json\n{super().formatted()}\n```"


class RefusesSchemas(Exchange):
    def check_options(self):
        if self.format == "json_schema":
            raise RefusalError(422, "Input should be 'text' or 'json_object'")


# Tools


class IgnoresTools(Exchange):
    def chosen_function(self):
        return None


class NoToolParser(Exchange):
    def check_options(self):
        if self.tools:
            raise RefusalError(400, "tool choice requires --tool-call-parser to be set")


class CallsAsText(Exchange):
    def generate(self):
        answer = super().generate()
        written = (
            f'<tool_call>\n{{"name": "{answer.function}", "arguments": {"".join(answer.text)}}}\n</tool_call>'
        )
        return Answer(self.tokens(written)) if answer.function else answer


class StreamsCallsAsText(CallsAsText):
    def generate(self):
        return super().generate() if self.streams else Exchange.generate(self)


class LosesArguments(Exchange):
    def cut(self, answer):
        return super().cut(replace(answer, text=self.arguments(answer.text)) if answer.function else answer)

    def arguments(self, text):
        return ["{", "}"]


class StreamLosesEndOfArguments(LosesArguments):
    def arguments(self, text):
        return text[:-2] if self.streams else text


class QuotesArgumentsTwice(LosesArguments):
    def arguments(self, text):
        return self.tokens(json.dumps("".join(text)))


class StreamLosesFunctionName(Exchange):
    def deltas(self, answer):
        deltas = super().deltas(answer)
        return [delta for delta in deltas if "id" not in delta.get("tool_calls", [{}])[0]]


# Text that is not language


class RepeatsOneToken(Exchange):
    """What logits that are not numbers give."""

    def say(self):
        return "!" * self.server.context


class RepeatsAPhrase(Exchange):
    def say(self):
        return "It is" + " the end of" * self.server.context


class RandomTokens(Exchange):
    pieces = (
        *(
            "ÑĤ",
            " получ",
            "ification",
            "的",
            "_{",
            " Bundes",
            "ました",
            "\ufffd",
            ");\r\n",
            " kvin",
            "ěl",
            "Ġ",
        ),
        *("getElement", " على", "๑", "]]>", "izzare", " 있", "SERVER", "\\<", " πο", "ująć", "0", "QName"),
    )

    def say(self):
        return "".join(random.Random(self.prompt).choices(self.pieces, k=self.server.context))


class UndecodableText(Exchange):
    def say(self):
        return "\ufffd" * 24


class EmptyAnswers(Exchange):
    def generate(self):
        answer = super().generate()
        return answer if answer.function or self.format != "text" else Answer([""])


class GarbageInBatches(RepeatsOneToken):
    def say(self):
        return super().say() if self.server.neighbour(self) else Exchange.say(self)


# One caller's text in another's answer


class AnswersItsNeighbour(Exchange):
    def say(self):
        return model.answer((self.server.neighbour(self) or self).prompt)


class GoesOnWithItsNeighbour(Exchange):
    def say(self):
        neighbour = self.server.neighbour(self)
        return f"{super().say()} {model.answer(neighbour.prompt)}" if neighbour else super().say()


class EndsWithItsNeighbour(Exchange):
    """Only answers of some length have the other's text, after their own."""

    def say(self):
        own, neighbour = super().say(), self.server.neighbour(self)
        return f"{own} {neighbour.prompt}" if neighbour and len(self.tokens(own)) > 32 else own


class AnswersFromStaleCache(Exchange):
    """Takes an earlier prompt that starts alike, and is about as long, for this one."""

    def say(self):
        alike = (
            other.prompt
            for other in self.server.chats
            if other.prompt[:16] == self.prompt[:16] and abs(other.prompt_tokens - self.prompt_tokens) < 16
        )
        return model.answer(next(alike))
