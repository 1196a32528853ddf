"""`spec.generation`: what a server that speaks OpenAI's API promises of its chats."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field, Strict

from modelpact.api.scalars import NameOrNumber
from modelpact.api.schema import AS_SET, KEYED, UNIQUE, Rule, Schema

MAX_PROMPTS = 16
MIN_CONTEXT, MAX_CONTEXT = 256, 2**20


class Feature(StrEnum):
    """A part of the API that a server may lack, or accept and ignore."""

    STREAMING = "Streaming"
    JSON_OBJECT = "JsonObject"
    JSON_SCHEMA = "JsonSchema"
    TOOLS = "Tools"


class Role(StrEnum):
    """Who says a message."""

    SYSTEM = "system"
    DEVELOPER = "developer"
    USER = "user"
    ASSISTANT = "assistant"


class Message(Schema):
    """One turn of a chat."""

    role: Role = Field(description="Who says it.")
    content: str = Field(min_length=1, max_length=8192, description="What is said.")


class Prompt(Schema):
    """A real chat, and optionally what its answer must say."""

    name: NameOrNumber = Field(description="What reports call this prompt.")
    messages: list[Message] = Field(min_length=1, max_length=16, description="The chat so far.")
    contains: NameOrNumber | None = Field(
        None,
        description="Text that the answer must have, in the same case and outside its reasoning. Left out, "
        "any answer with text will do.",
    )


class Generation(Schema):
    """`spec.generation`."""

    rules = (
        Rule(
            "an answer must leave room for its prompt, so maxTokens must be less than contextLength",
            "!has(self.maxTokens) || !has(self.contextLength) || self.maxTokens < self.contextLength",
            lambda self: (
                not (self.max_tokens and self.context_length) or self.max_tokens < self.context_length
            ),
            field="maxTokens",
        ),
    )

    context_length: Annotated[int, Strict(), Field(ge=MIN_CONTEXT, le=MAX_CONTEXT)] | None = Field(
        None,
        description="The tokens that one request may have, prompt and answer together. The full suite sends "
        "a prompt that nearly fills them, and one that is too long.",
    )
    features: Annotated[list[Feature], Field(max_length=len(Feature)), *AS_SET] = Field(
        [], description="What clients rely on. Each is tried, and the others are not."
    )
    prompts: Annotated[list[Prompt], Field(max_length=MAX_PROMPTS), KEYED, UNIQUE] = Field(
        [], description="Chats of your own. Every run sends them."
    )
    max_tokens: Annotated[int, Strict(), Field(ge=32, le=16384)] | None = Field(
        None,
        description="The most tokens that a probe lets one answer have, its reasoning included. By default "
        "1024, or 2048 for a model that reasons.",
    )
