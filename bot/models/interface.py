"""What the agent knows of a model: a request goes in, text streams out, and a reply comes back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from bot.core.entries import Entry, Reply
from bot.core.errors import UserError
from bot.core.thinking import Thinking
from bot.models.images import Image

# Receives each piece of visible text as it arrives.
OnText = Callable[[str], None]


@dataclass(frozen=True, slots=True)
class ToolSpec:
    name: str
    description: str
    parameters: dict[str, Any]  # a JSON Schema


@dataclass(frozen=True, slots=True)
class Request:
    """Ready to send: every call is followed by its result, and only usable reasoning is left."""

    system: str
    entries: Sequence[Entry]
    tools: Sequence[ToolSpec] = ()
    thinking: Thinking | None = None  # None leaves it to the provider
    cache_key: str = ""  # the same for all requests that share a prefix
    fingerprint: str = ""  # of the whole prompt; see `Reasoning.prefix`
    images: Mapping[str, Image] = field(default_factory=dict)  # by name; the client fills it in
    local_system: str = ""  # follows `system`, and holds what other conversations do not share
    estimated_tokens: int = 0

    @property
    def whole_system(self) -> str:
        return "\n\n".join(filter(None, (self.system, self.local_system)))


# How a reply ended. "unknown" is a finish reason that is not known to mean any of the others.
Ending = Literal["complete", "cut_short", "refused", "call_rejected", "unknown"]


@dataclass(frozen=True, slots=True)
class Response:
    """What a provider sent for one request. Its reply holds only the calls that may be run."""

    reply: Reply
    ending: Ending = "complete"
    reason: str = ""  # for an ending that is not complete, in the provider's words
    dropped_calls: tuple[str, ...] = ()  # the names of those that were cut off, or came with a bad ending
    billed_usd: float | None = None  # if the provider states it


@dataclass(frozen=True, slots=True)
class Answer:
    """A response, and what it cost."""

    response: Response
    usd: float | None  # None if the price, or the number of tokens, is unknown
    estimated_usd: float = 0  # what then counts toward the spending limits
    switched: str = ""  # a sentence for people, if a fallback answered
    seconds: float | None = None  # how long the call took
    failure: str = ""  # its kind, if the call was billed but gave no reply

    @property
    def reply(self) -> Reply:
        return self.response.reply

    def with_reply(self, reply: Reply) -> "Answer":
        return replace(self, response=replace(self.response, reply=reply))


class ModelError(UserError):
    """The model gave no reply. The problem and the next step are clauses, and the text is their sentence."""

    kind: str = ""  # of failure, such as "rate_limited"; empty if no call was attempted

    def __init__(self, problem: str, advice: str, billed: Answer | None = None) -> None:
        super().__init__()
        self.problem = problem
        self.advice = advice
        self.billed = billed  # the failed call, if the provider had begun to answer

    def of_kind(self, kind: str) -> Self:
        self.kind = kind
        return self

    def __str__(self) -> str:
        # A model's or host's name keeps its spelling.
        is_word = self.problem.startswith(("the ", "no "))
        return f"{self.problem[0].upper() + self.problem[1:] if is_word else self.problem}; {self.advice}."


class ContextOverflow(ModelError):
    """The provider says that the request is too long for the model."""


class Rejected(ModelError):
    """The provider refused the request, for a reason that we do not recognise."""


class Declined(ModelError):
    """The model, or the provider's content filter, refused to answer."""

    said: str = ""  # if the model refused in words of its own


class Unavailable(ModelError):
    """The model cannot answer now, but may later."""

    retry_at: float = 0
    was_asked: bool = False  # False if its gate was closed
    head_start: float = 0  # the seconds after `retry_at` that are left to other callers
    hint: str = ""  # what somebody could do about it meanwhile
    retry_after: Mapping[str, float] = {}  # by gate, the times that providers have asked us to wait for
