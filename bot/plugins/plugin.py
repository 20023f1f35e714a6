"""What a plugin declares, and what its hooks are given."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bot.tools.tool import Tool


@dataclass(frozen=True, slots=True)
class Outgoing:
    """A whole reply, before it is split into messages."""

    text: str
    channel: str  # "discord", or a name under `channels`
    to: str  # on Discord, "channel:<id>" or "user:<id>"
    files: tuple[str, ...]  # their names


@dataclass(frozen=True, slots=True)
class Cancel:
    reason: str = ""
    metadata: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Completion:
    """A sub-agent's task, whose result the agent has just answered."""

    run_id: str
    label: str
    child_session_key: str
    requester_session_key: str
    channel: str  # with `to`, where the answer is about to go
    to: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Plugin:
    """A hook that returns None leaves things as they are."""

    tools: Sequence[Tool] = ()
    message_sending: Callable[[Outgoing], str | Cancel | Awaitable[str | Cancel | None] | None] | None = None
    subagent_delivery_target: Callable[[Completion], str | Awaitable[str | None] | None] | None = None

    @property
    def hooks(self) -> list[str]:
        return [name for name in ("message_sending", "subagent_delivery_target") if getattr(self, name)]
