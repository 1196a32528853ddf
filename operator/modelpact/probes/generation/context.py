"""What the probes of a language model share: a bounded way to ask it, and what it has answered."""

import json
import math
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from modelpact.api.endpoint import Depth
from modelpact.api.generation import Feature, Generation
from modelpact.api.scalars import seconds
from modelpact.api.status import Report, Violation
from modelpact.api.verification import Verification
from modelpact.contract import catalogue as codes
from modelpact.contract.catalogue import Code, ViolationError
from modelpact.contract.generation import endings, markers, quoting, refusals
from modelpact.contract.generation.chat import Answer, Chat, ListedModel
from modelpact.contract.generation.usage import generated_tokens
from modelpact.probes.context import InconclusiveError, SkippedError
from modelpact.protocols import server
from modelpact.protocols.openai.client import ChatRefusedError, OpenAiClient

# The max_tokens of an ordinary chat, and of one that is sent again since its answer was cut.
SHORT_ANSWER, LONG_ANSWER, LONG_REASONING = 128, 1024, 2048
# A run ends at this many chats, or once its answers have the tokens of so many long ones.
MAX_CHATS, MAX_LONG_ANSWERS = 160, 16
# Each of the user's prompts adds to both.
_CHATS_PER_PROMPT, _LONG_ANSWERS_PER_PROMPT = 4, 2
# A request may take verification.timeout, and that again for so many tokens to write or characters to read.
_TOKENS_PER_TIMEOUT, _CHARACTERS_PER_TIMEOUT, _MOST_TIMEOUTS = 64, 2048, 30
_TEMPLATE_TOKENS, _LEAST_ANSWER = 64, 32
# So many chats in a row meet each of three replicas that take turns.
REPEATS = 3


@dataclass(frozen=True)
class GenerationInput:
    """What a server is held to, and the limits that a caller puts on the probes."""

    generation: Generation
    verification: Verification
    depth: Depth
    # Whether the report is for the person who runs the probes, and not for a status that many can read.
    is_private: bool = False
    # In seconds. Checks that it leaves no time for are Inconclusive.
    time_limit: float = math.inf
    # The last report on this spec. Long prompts are not sent again if they showed no fault then.
    earlier: Report | None = None


@dataclass(eq=False)
class ChatContext:
    """One run of the suite on one model."""

    client: OpenAiClient
    params: GenerationInput

    def __post_init__(self) -> None:
        self.generation = self.params.generation
        self.listed: ListedModel | None = None
        # What the current attempt of the current probe has found.
        self.violations: list[Violation] = []
        # The codes of the errors that earlier probes have proved.
        self.proved_codes: set[str] = set()
        # Whether the model reasons before it answers, and whether any answer has had text.
        self.reasons = self.has_answered = False
        # Whether answers are their own callers'. None until the Crosstalk check has shown either.
        self.is_isolated: bool | None = None
        # Whether a limit of the run has kept a chat from being answered.
        self.is_exhausted = False
        # The one in every long prompt, so that they all count the same.
        self.marker = markers.new_marker()
        # Every answer of the run.
        self.history: list[Answer] = []
        self._markers = [self.marker]
        self._answers: list[tuple[Chat, Answer]] = []
        self._chats = self._tokens = 0
        self._deadline = time.monotonic() + self.params.time_limit

    def feature_field(self, feature: Feature) -> str:
        """Return the field that declares a feature. Skips the probe if none does."""
        if feature not in self.generation.features:
            raise SkippedError(f"spec.generation.features does not list {feature}")
        return f"spec.generation.features[{self.generation.features.index(feature)}]"

    def has_found(self, code: Code) -> bool:
        """Whether an earlier probe has proved an error with this code."""
        return code.name in self.proved_codes

    @property
    def can_stream(self) -> bool:
        """Whether streams are declared, and not known to be damaged."""
        return Feature.STREAMING in self.generation.features and not self.has_found(codes.STREAM_MISMATCH)

    def new_marker(self) -> str:
        """Make a marker, which from now on only the answers to chats that have it may repeat."""
        self._markers.append(markers.new_marker())
        return self._markers[-1]

    def quote(self, text: str) -> str:
        """Quote generated text, unless it may be another caller's.

        For a status, the Crosstalk check must have passed, and two answers must have had that text.
        """
        if self.params.is_private:
            may_quote = self.is_isolated is not False
        else:
            start = text[: quoting.LONGEST]
            may_quote = bool(self.is_isolated) and sum(start in seen.generated for seen in self.history) > 1
        return quoting.excerpt(self.client.redact(text)) if may_quote else quoting.withheld(text)

    def forget_answers(self) -> None:
        """Have every chat sent anew, so that a fault is confirmed on new answers."""
        self._answers.clear()

    async def ask(self, chat: Chat, what: str) -> Answer:
        """Get an answer, or the one that this chat already has. Raises ViolationError if it is refused."""
        with self.reporting_refusal(what):
            return await self.recall(chat, what)

    async def recall(self, chat: Chat, what: str) -> Answer:
        """Get an answer, or the one that this chat already has. Raises ChatRefusedError."""
        answer = next((answer for asked, answer in self._answers if asked == chat), None)
        if answer is None:
            self._answers.append((chat, answer := await self.send(chat, what)))
        return answer

    async def whole_answer(self, chat: Chat, what: str, *, at_length: bool = False) -> Answer:
        """Get an answer with room for any reasoning before it, or `at_length` with all the room there is.

        Raises ChatRefusedError.
        """
        if not (at_length or self.reasons):
            answer = await self.recall(self._fitted(chat, chat.max_tokens), what)
            # Some servers hide reasoning altogether.
            if answer.text.strip() or answer.tool_calls or not endings.may_be_cut(answer):
                return answer
        return await self.longer_answer(chat, what, self._long_answer)

    async def longer_answer(self, chat: Chat, what: str, max_tokens: int) -> Answer:
        """Get an answer with as much of a higher max_tokens as the server takes. Raises ChatRefusedError."""
        longer = self._fitted(chat, max_tokens)
        while True:
            try:
                return await self.recall(longer, what)
            except ChatRefusedError as error:
                # Some servers refuse a max_tokens that their context cannot hold, and do not list that.
                if longer.max_tokens <= chat.max_tokens or not refusals.is_about_length(error.words):
                    raise
            longer = replace(longer, max_tokens=max(longer.max_tokens // 2, chat.max_tokens))

    async def repeats(self, answer: Answer, what: str) -> AsyncIterator[Answer]:
        """Yield new answers to an answer's chat, in case only some replicas have a fault.

        There are none in the light suite, or if the answer was long. Raises ChatRefusedError.
        """
        if self.params.depth is Depth.FULL and endings.length_of(answer) <= SHORT_ANSWER:
            for _ in range(REPEATS):
                yield await self.send(answer.chat, what)

    async def send(self, chat: Chat, what: str, model: str | None = None) -> Answer:
        """Send a chat, within the run's limits. Raises ChatRefusedError, and ViolationError for the rest."""
        allowed, left = self._timeout(chat), self._admit()
        try:
            answer = await self.client.chat(chat, min(allowed, left), model)
        except server.RequestTimeoutError:
            if left < allowed:
                raise self._out_of("time") from None
            message = f"{what}, with max_tokens {chat.max_tokens}, was not answered within {allowed:.0f} s"
            fix = "raise spec.verification.timeout if the server is only slow; otherwise read its log"
            raise codes.INFERENCE_TIMEOUT.error(message, fix=fix) from None
        except server.MalformedReplyError as error:
            fix = "check that the address is that of an OpenAI API, and that no gateway rewrites its answers"
            raise codes.MALFORMED_RESPONSE.error(f"{what} was answered, but {error}", fix=fix) from None
        except server.ReplyTooLargeError:
            raise ViolationError(endings.endless(what, chat.max_tokens)) from None
        self._note(answer, what)
        return answer

    @contextmanager
    def reporting_refusal(
        self, what: str, field: str | None = None, fix: str | None = None
    ) -> Iterator[None]:
        """Turn a refusal into the violation InferenceFailed."""
        try:
            yield
        except ChatRefusedError as error:
            # An error may quote what was generated.
            words = quoting.withheld(error.words) if self.is_isolated is False else error.words
            raise ViolationError(refusals.chat_refused(what, error.status, words, field, fix)) from None

    @property
    def _long_answer(self) -> int:
        return self.generation.max_tokens or (LONG_REASONING if self.reasons else LONG_ANSWER)

    def _fitted(self, chat: Chat, max_tokens: int) -> Chat:
        """Give a chat this max_tokens, or as much of it as the contract and the context allow."""
        prompt = _TEMPLATE_TOKENS + len(chat.text + json.dumps(chat.options)) // 3
        contexts = self.generation.context_length, self.listed and self.listed.context_length
        rooms = (max(context - prompt, _LEAST_ANSWER) for context in contexts if context)
        return replace(chat, max_tokens=min(max_tokens, self._long_answer, *rooms))

    def _timeout(self, chat: Chat) -> float:
        work = chat.max_tokens / _TOKENS_PER_TIMEOUT + len(chat.text) / _CHARACTERS_PER_TIMEOUT
        return seconds(self.params.verification.timeout) * min(1 + work, _MOST_TIMEOUTS)

    def _admit(self) -> float:
        """Count a chat, and return the seconds that the run has left. Raises InconclusiveError at a limit."""
        prompts = len(self.generation.prompts)
        long_answers = MAX_LONG_ANSWERS + _LONG_ANSWERS_PER_PROMPT * prompts
        if self._chats >= MAX_CHATS + _CHATS_PER_PROMPT * prompts:
            raise self._out_of("requests")
        if self._tokens >= long_answers * max(self._long_answer, LONG_ANSWER):
            raise self._out_of("tokens")
        if (left := self._deadline - time.monotonic()) <= 0:
            raise self._out_of("time")
        self._chats += 1
        return left

    def _out_of(self, what: str) -> InconclusiveError:
        self.is_exhausted = True
        return InconclusiveError(f"the run has used up the {what} that it may take")

    def _note(self, answer: Answer, what: str) -> None:
        """Learn from an answer, and raise ViolationError for what no answer may do."""
        limit = answer.chat.max_tokens
        # By its text, too, as the server may ignore the limit and miscount.
        self._tokens += max(min(generated_tokens(answer) or limit, limit), len(answer.generated) // 16)
        self.history.append(answer)
        self.reasons |= answer.has_reasoned
        self.has_answered |= bool(answer.text.strip())
        if markers.has_foreign_marker(answer, self._markers):
            self.is_isolated = False
            raise ViolationError(markers.crosstalk(what))
        if answer.stream and answer.stream.endless and answer.chat.states_limit:
            raise ViolationError(endings.endless(what, limit))
