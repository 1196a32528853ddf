"""How a healthy server answers one request. A fault or a habit is a subclass that replaces a step."""

import json
from dataclasses import dataclass, field

from tests.servers import web
from tests.servers.chat import model


class RefusalError(Exception):
    def __init__(self, status, message, **details):
        self.status, self.message, self.details = status, message, details


@dataclass
class Answer:
    """What was generated, in tokens. With a `function`, the text is its arguments."""

    text: list[str]
    reasoning: list[str] = field(default_factory=list)
    function: str | None = None
    was_cut: bool = False

    def __len__(self):
        return len(self.reasoning) + len(self.text)


class Exchange:
    reasoning_field = "reasoning_content"
    # The tokens that the chat template adds.
    overhead = 12

    def __init__(self, server, request):
        self.server, self.request = server, request
        self.body = json.loads(request.body or "{}")
        self.streams = bool(self.body.get("stream"))
        self.max_tokens = self.body.get("max_completion_tokens") or self.body.get("max_tokens")
        self.format = self.body.get("response_format", {}).get("type", "text")
        self.tools = [tool["function"] for tool in self.body.get("tools", ())]
        self.prompt = "\n".join(message["content"] or "" for message in self.body.get("messages", ()))
        self.prompt_tokens = len(self.tokens(self.prompt + "".join(map(str, self.tools)))) + self.overhead

    def reply(self):
        routes = {f"{self.server.prefix}{path}": route for path, route in self.routes().items()}
        try:
            self.authenticate()
            return routes.get(self.request.path, self.unknown_path)()
        except RefusalError as refusal:
            return web.json(self.error(refusal), refusal.status)

    def routes(self):
        return {"/health": web.Reply, "/v1/models": self.models, "/v1/chat/completions": self.chat}

    def unknown_path(self):
        return web.json({"detail": "Not Found"}, 404)

    def error(self, refusal):
        kind = "invalid_request_error" if refusal.status < 500 else "server_error"
        return {"error": {"message": refusal.message, "type": kind, **refusal.details}}

    def authenticate(self):
        given = self.request.headers.get("Authorization", "")
        if self.server.key and given != f"Bearer {self.server.key}":
            raise RefusalError(401, f"Incorrect API key provided: {given.removeprefix('Bearer ')}")

    def models(self):
        return web.json({"object": "list", "data": [*map(self.listed, self.server.models)]})

    def listed(self, name):
        return {"id": name, "object": "model", "created": 1700000000, "owned_by": "tests"}

    def chat(self):
        self.check_model()
        self.check_options()
        self.check_length()
        with self.server.generating(self):
            answer = self.cut(self.generate())
        self.server.count(self.prompt_tokens, len(answer))
        if self.streams:
            return web.Reply(200, self.events(self.chunks(answer)), {"Content-Type": "text/event-stream"})
        return web.json(self.completion(answer))

    def check_model(self):
        if self.body["model"] not in self.server.models:
            raise RefusalError(404, f"The model `{self.body['model']}` does not exist.")

    def check_options(self):
        if "stream_options" in self.body and not self.streams:
            raise RefusalError(400, "Stream options can only be defined when `stream=True`.")

    def check_length(self):
        if self.prompt_tokens + (self.max_tokens or 1) > self.server.context:
            raise self.too_long()

    def too_long(self):
        return RefusalError(400, "Your input exceeds the context window of this model.")

    def tokens(self, text):
        return model.tokens(text)

    def generate(self):
        if function := self.chosen_function():
            arguments = model.instance(function.get("parameters", {"type": "object"}), self.prompt)
            return Answer(self.tokens(json.dumps(arguments)), self.think(), function["name"])
        return Answer(self.tokens(self.formatted()), self.think())

    def think(self):
        return []

    def say(self):
        return model.answer(self.prompt)

    def formatted(self):
        if self.format == "json_schema":
            return json.dumps(
                model.instance(self.body["response_format"]["json_schema"]["schema"], self.prompt)
            )
        if self.format == "json_object":
            return json.dumps({"answer": model.answer(self.prompt)})
        return self.say()

    def chosen_function(self):
        choice = self.body.get("tool_choice", "auto")
        if isinstance(choice, dict):
            return next(tool for tool in self.tools if tool["name"] == choice["function"]["name"])
        wanted = [tool for tool in self.tools if model.wants_tool(tool, self.prompt)]
        return next(iter({"auto": wanted, "required": wanted + self.tools, "none": []}[choice]), None)

    def room(self):
        """How many tokens may be generated."""
        left = max(self.server.context - self.prompt_tokens, 1)
        return min(self.max_tokens or left, left)

    def cut(self, answer):
        room = self.room()
        text = answer.text[: max(room - len(answer.reasoning), 0)]
        return Answer(text, answer.reasoning[:room], answer.function if text else None, len(answer) > room)

    def finish_reason(self, answer):
        return "length" if answer.was_cut else "tool_calls" if answer.function else "stop"

    def usage(self, answer):
        return counts(self.prompt_tokens, len(answer))

    def completion(self, answer):
        choice = {"index": 0, "message": self.message(answer), "finish_reason": self.finish_reason(answer)}
        return self.envelope("chat.completion", [choice]) | {"usage": self.usage(answer)}

    def message(self, answer):
        text = "".join(answer.text)
        message = {"role": "assistant", "content": None if answer.function or not answer.text else text}
        if answer.reasoning:
            message[self.reasoning_field] = "".join(answer.reasoning)
        if answer.function:
            message["tool_calls"] = [call(answer.function, text)]
        return message

    def envelope(self, kind, choices):
        names = {"id": "chatcmpl-1", "object": kind, "created": 1700000000, "model": self.body["model"]}
        return names | {"choices": choices}

    def deltas(self, answer):
        thoughts = [{self.reasoning_field: token} for token in answer.reasoning]
        if not answer.function:
            return thoughts + [{"content": token} for token in answer.text]
        parts = [call(answer.function, ""), *({"function": {"arguments": token}} for token in answer.text)]
        return thoughts + [{"tool_calls": [{"index": 0, **part}]} for part in parts]

    def chunks(self, answer):
        chunks = [*map(self.chunk, [{"role": "assistant", "content": ""}, *self.deltas(answer)])]
        chunks.append(self.chunk({}, self.finish_reason(answer)))
        if self.body.get("stream_options", {}).get("include_usage"):
            chunks.append(self.envelope("chat.completion.chunk", []) | {"usage": self.usage(answer)})
        return chunks

    def chunk(self, delta, finish_reason=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return self.envelope("chat.completion.chunk", [choice])

    def events(self, chunks):
        lines = [*(json.dumps(chunk, ensure_ascii=False) for chunk in chunks), "[DONE]"]
        return [f"data: {line}\n\n".encode() for line in lines]


def counts(prompt, completion):
    return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}


def call(name, arguments):
    return {"id": "call_1", "type": "function", "function": {"name": name, "arguments": arguments}}
