"""Ways in which healthy servers and models differ. None of them breaks a contract."""

import json
import time
from dataclasses import replace

from tests.servers import web
from tests.servers.chat import model
from tests.servers.chat.exchange import Exchange, RefusalError, call

# Servers


class Vllm(Exchange):
    """Counts the end-of-turn token, and says `stop` after a call of a named function."""

    reasoning_field = "reasoning"

    def listed(self, name):
        return super().listed(name) | {"owned_by": "vllm", "max_model_len": self.server.context}

    def too_long(self):
        asked = self.max_tokens or 0
        return RefusalError(
            400,
            f"This model's maximum context length is {self.server.context} tokens. However, you requested "
            f"{self.prompt_tokens + asked} tokens ({self.prompt_tokens} in the messages, {asked} in the "
            "completion). Please reduce the length of the messages or completion.",
        )

    def generate(self):
        answer = super().generate()
        return replace(answer, text=[*answer.text, ""])

    def finish_reason(self, answer):
        is_named = isinstance(self.body.get("tool_choice"), dict)
        return "stop" if is_named and not answer.was_cut else super().finish_reason(answer)

    def message(self, answer):
        return {"tool_calls": [], "refusal": None, "reasoning": None} | super().message(answer)


class Sglang(Exchange):
    """Has errors without an envelope, and nulls for all that a chunk lacks."""

    def listed(self, name):
        return super().listed(name) | {"owned_by": "sglang", "max_model_len": self.server.context}

    def error(self, refusal):
        return {"object": "error", "message": refusal.message, "param": None, "code": refusal.status}

    def too_long(self):
        context = self.server.context
        if self.prompt_tokens >= context:
            said = f"The input ({self.prompt_tokens} tokens) is longer than the model's context length"
            return RefusalError(400, f"{said} ({context} tokens).")
        said = f"Requested token count exceeds the model's maximum context length of {context} tokens."
        return RefusalError(
            400, f"{said} You requested a total of {self.prompt_tokens + self.max_tokens} tokens."
        )

    def chunk(self, delta, finish_reason=None):
        nulls = dict.fromkeys(["role", "content", "reasoning_content", "tool_calls"])
        for part in delta.get("tool_calls", ()):
            part |= {"id": part.get("id"), "function": {"name": None} | part["function"]}
        return super().chunk(nulls | delta, finish_reason) | {"usage": None}


class Tgi(Exchange):
    """Takes any model's name, refuses with 422, and gives a function's arguments as an object."""

    def routes(self):
        limits = {"max_input_tokens": self.server.context - 1, "max_total_tokens": self.server.context}
        return super().routes() | {"/info": lambda: web.json(limits)}

    def check_model(self):
        pass

    def error(self, refusal):
        return {"error": refusal.message, "error_type": "validation"}

    def too_long(self):
        return RefusalError(
            422,
            f"Input validation error: `inputs` tokens + `max_new_tokens` must be <= {self.server.context}. "
            f"Given: {self.prompt_tokens} `inputs` tokens and {self.max_tokens or 0} `max_new_tokens`",
        )

    def finish_reason(self, answer):
        return "length" if answer.was_cut else "stop"

    def message(self, answer):
        if answer.function and not answer.was_cut:
            return {
                "role": "assistant",
                "tool_calls": [call(answer.function, json.loads("".join(answer.text)))],
            }
        return super().message(answer)


class Ollama(Exchange):
    """Knows only `max_tokens`, ignores `tool_choice`, and streams a call whole. See also CutsPrompts."""

    reasoning_field = "reasoning"

    def __init__(self, server, request):
        super().__init__(server, request)
        self.max_tokens = self.body.get("max_tokens")
        self.body.pop("tool_choice", None)

    def routes(self):
        is_loaded = bool(self.server.chats)
        loaded = [{"name": name, "context_length": self.server.context} for name in self.server.models]
        return super().routes() | {"/api/ps": lambda: web.json({"models": loaded if is_loaded else []})}

    def unknown_path(self):
        return web.Reply(404, b"404 page not found")

    def check_model(self):
        if self.body["model"] not in self.server.models:
            raise RefusalError(404, f'model "{self.body["model"]}" not found, try pulling it first')

    def check_length(self):
        if self.prompt_tokens >= self.server.context:
            raise self.too_long()

    def deltas(self, answer):
        whole = [{"tool_calls": [{"index": 0, **call(answer.function, "".join(answer.text))}]}]
        deltas = whole if answer.function else super().deltas(answer)
        return [{"role": "assistant", "content": ""} | delta for delta in deltas]


class LlamaCpp(Exchange):
    """States a slot's context, which is less than the model's, and takes any name and any `max_tokens`."""

    def listed(self, name):
        return super().listed(name) | {"meta": {"n_ctx": self.server.context, "n_ctx_train": 131072}}

    def check_model(self):
        pass

    def check_length(self):
        if self.prompt_tokens >= (context := self.server.context):
            said = (
                f"request ({self.prompt_tokens} tokens) exceeds the available context size ({context} tokens)"
            )
            raise RefusalError(400, said, n_prompt_tokens=self.prompt_tokens, n_ctx=context)


class OldTgi(Tgi):
    """Has its own word for a natural end, no list of models, and no end marker or usage in a stream."""

    def routes(self):
        return {path: route for path, route in super().routes().items() if path != "/v1/models"}

    def finish_reason(self, answer):
        return "length" if answer.was_cut else "eos_token"

    def events(self, chunks):
        return [f"data:{json.dumps(chunk)}\n\n".encode() for chunk in chunks]


class HostedReasoner(Exchange):
    """Refuses `max_tokens` and a temperature, and counts reasoning that it does not show, as OpenAI does."""

    def check_options(self):
        if "max_tokens" in self.body:
            said = "Unsupported parameter: 'max_tokens' is not supported with this model."
            raise RefusalError(400, f"{said} Use 'max_completion_tokens' instead.", param="max_tokens")
        if self.body.get("temperature", 1) != 1:
            said = "Unsupported value: 'temperature' does not support 0 with this model."
            raise RefusalError(400, f"{said} Only the default (1) value is supported.", param="temperature")

    def think(self):
        return [""] * 64

    def usage(self, answer):
        details = {"reasoning_tokens": len(answer.reasoning)}
        return super().usage(answer) | {"completion_tokens_details": details}


# Streams


class ProxiedStream(Exchange):
    """Has comments and CRLF in a stream, which arrives in pieces that split lines and characters."""

    def events(self, chunks):
        whole = b": ping\n\n".join([b"", *super().events(chunks)]).replace(b"\n", b"\r\n")
        return [whole[start : start + 61] for start in range(0, len(whole), 61)]


class SeveralTokensAChunk(Exchange):
    """As with speculative decoding."""

    def deltas(self, answer):
        text = ["".join(answer.text[start : start + 3]) for start in range(0, len(answer.text), 3)]
        return super().deltas(replace(answer, text=text))


class RunningUsage(Exchange):
    """Every chunk has the usage so far, and the last one has text beside the finish reason."""

    def chunks(self, answer):
        *deltas, last = self.deltas(answer) or [{}]
        chunks = [
            self.chunk(delta) | {"usage": self.usage(answer.text[:count])}
            for count, delta in enumerate(deltas, 1)
        ]
        return [*chunks, self.chunk(last, self.finish_reason(answer)) | {"usage": self.usage(answer)}]


class TrimsPlainAnswers(Exchange):
    """The model starts with blank lines, which only a stream keeps."""

    def say(self):
        return f"\n\n{super().say()}"

    def message(self, answer):
        return super().message(replace(answer, text=["".join(answer.text).strip()]))


# Models


class DriftsInBatches(Exchange):
    """A greedy answer takes another turn part of the way through, if it shares a batch."""

    def say(self):
        text = super().say()
        return self.drifted(text) if self.server.neighbour(self) else text

    def drifted(self, text):
        words = text.split(" ")
        turn = 3 + self.server.exchanges.index(self) % 5
        if len(words) <= turn:
            return text
        return " ".join([*words[:turn], *model.prose(turn, len(words)).split(" ")[2 : len(words) - turn + 2]])


class DriftsUnderOthersLoad(DriftsInBatches):
    """Every request shares a batch with other callers' requests."""

    def say(self):
        return self.drifted(model.answer(self.prompt))


class Reasons(Exchange):
    sentences = 10

    def think(self):
        return self.tokens(
            f'The user says "{self.prompt[-120:]}". {model.prose(self.prompt, self.sentences)}'
        )


class ReasonsAtLength(Reasons):
    sentences = 150


class ReasonsInTheText(Reasons):
    """The server has no reasoning parser."""

    def think(self):
        return []

    def say(self):
        return f"<think>\n{''.join(Reasons.think(self))}\n</think>\n\n{super().say()}"


class Chatty(Exchange):
    def say(self):
        more = model.prose(self.prompt, 8)
        return f"Sure! Here you are:\n\n**{super().say()}**\n\n---\n\n{more} Anything else? 😊"


class Stubborn(Exchange):
    """Gives every prompt the same short answer, as a guard or a classifier does."""

    def say(self):
        return "I can only help with questions about your order."


class AnswersInChinese(Exchange):
    def say(self):
        return "好的。这个问题的答案并不复杂：请先看清题目，再一步一步地想，最后写下结果。"  # noqa: RUF001


class SmallTokens(Exchange):
    def tokens(self, text):
        return model.tokens(text, longest=2)


class LongTemplate(Exchange):
    """The chat template has a long system prompt."""

    overhead = 560


# Load


class Slow(Exchange):
    def events(self, chunks):
        for event in super().events(chunks):
            time.sleep(0.002)
            yield event

    def generate(self):
        time.sleep(0.05)
        return super().generate()


class RateLimited(Exchange):
    retry_after = "0"

    def reply(self):
        refusal = RefusalError(429, "Rate limit reached", code="rate_limit_exceeded")
        return web.json(self.error(refusal), 429, **{"Retry-After": self.retry_after})


class RateLimitedForAnHour(RateLimited):
    retry_after = "3600"


class Loading(Exchange):
    def authenticate(self):
        raise RefusalError(503, "Loading model")


class OverloadedInStream(Exchange):
    """A gateway has sent the status 200 by the time that its upstream says 429."""

    def chunks(self, answer):
        return [self.error(RefusalError(429, "Rate limit reached", code=429))]


class SmallBodiesOnly(Exchange):
    """A proxy refuses a large request before the server sees it."""

    def reply(self):
        if len(self.request.body) > 4096:
            return web.Reply(413, b"<html><title>413 Request Entity Too Large</title></html>")
        return super().reply()
