"""What the runtime needs from a place where people read messages."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from bot.core.errors import UserError
from bot.core.routes import Route

Action = Literal["result", "retry", "continue"]


class Button(NamedTuple):
    """All that a press needs is in the button itself, so it works after a restart."""

    label: str
    action: Action
    subject: str  # the id of a task or a run


@dataclass(frozen=True, slots=True)
class Message:
    route: Route
    text: str
    buttons: Sequence[Button]
    nonce: str  # the same on every attempt


class Undeliverable(UserError):
    """The place refuses the message, and trying again will not help."""


class Channel(Protocol):
    """Any error but `Undeliverable` leaves the outcome unknown, and the call is made again later."""

    async def send(self, message: Message) -> str | None:
        """Returns the message's id, or None if it was posted earlier and has been deleted since."""

    async def find(self, message: Message, *, after_id: str | None, since: float) -> str | None:
        """Returns the id of the copy that an earlier attempt left, if there is one."""
