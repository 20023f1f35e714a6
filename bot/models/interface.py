"""What the agent knows of a model: a request goes in, text streams out, and a reply comes back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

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


class ModelError(UserError):
    """The model gave no reply. The text says why, and what to do about it."""


class ContextOverflow(ModelError):
    """The provider says that the request is too long for the model."""


@dataclass(frozen=True, slots=True)
class Answer:
    reply: Reply
    usd: float | None  # None if the price, or the number of tokens, is unknown
    switched: str = ""  # a sentence for people, if a fallback answered
