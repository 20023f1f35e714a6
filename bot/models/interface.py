"""What the agent knows of a model: a request goes in, text streams out, and a reply comes back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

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


class ModelError(UserError):
    """The model gave no reply. The text says why, and what to do about it."""


class ContextOverflow(ModelError):
    """The provider says that the request is too long for the model."""


@dataclass(frozen=True, slots=True)
class Answer:
    reply: Reply
    usd: float | None  # None if the price, or the number of tokens, is unknown
    switched: str = ""  # a sentence for people, if a fallback answered
