"""What the runtime needs from a place where people read messages."""

from base64 import b64decode
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from bot.core.errors import UserError
from bot.core.routes import Route
from bot.core.targets import Target

Decision = Literal["allow", "allow-task", "allow-site", "deny"]
Action = Literal[
    "result", "retry", "resend", "continue", "stop", "steer", "log", "resume", "forget", "link", Decision
]


class Button(NamedTuple):
    """All that a press needs is in the button itself, so it works after a restart."""

    label: str
    action: Action
    subject: str  # the id of what it acts on, or a link's address


@dataclass(frozen=True, slots=True)
class File:
    """One of `text`, bytes in `base64`, and a file on disk, by a path without links."""

    name: str
    text: str = ""
    path: str = ""
    base64: str = ""

    @property
    def data(self) -> bytes:
        """Of one that is not on disk."""
        return b64decode(self.base64) or self.text.encode()


@dataclass(frozen=True, slots=True)
class Content:
    text: str
    buttons: tuple[Button, ...] = ()
    files: tuple[File, ...] = ()
    ping: str = ""  # the one user who is notified
    thread_name: str = ""  # of the thread that it opens
    reply_to: str = ""  # the message that it is shown as a reply to, if that is there
    is_substitute: bool = False  # it stands in for content that was refused


class Doubt(NamedTuple):
    """An earlier attempt may have got through. Its copy would be newer than both of these."""

    after_id: str | None
    since: float


@dataclass(frozen=True, slots=True)
class Message:
    route: Route
    content: Content
    nonce: str = ""  # the same on every attempt
    doubt: Doubt | None = None
    keeps_failing: bool = False  # one more failure may be blamed on its files, or on its text


class Sent(NamedTuple):
    """A message, or a thread, that has arrived."""

    id: str
    file_notes: Sequence[str] = ()  # why files were left out, as the message says


class TemporaryFailure(Exception):
    """The call may succeed later, and may even have been carried out."""


class Undeliverable(UserError):
    """Trying again will not help. Unless a subclass says otherwise, the place takes no message."""


class MessageRefused(Undeliverable):
    """This content is refused, and the place would take another."""


class FileRefused(Undeliverable):
    """The place takes no file, and the message's own text is in one."""


class Channel(Protocol):
    """Posts to one service. Calls raise `TemporaryFailure` or `Undeliverable`; any other error is a bug."""

    async def send(self, message: Message) -> Sent | None:
        """Returns None if it was posted earlier and has been deleted since."""

    async def find(self, message: Message) -> Sent | None:
        """Looks for a doubtful message, or for the thread that it opens."""

    async def edit(self, message_id: str, message: Message) -> bool:
        """False if that message is gone, or can no longer be changed. Raises `MessageRefused`."""

    async def delete(self, message_id: str, route: Route) -> None: ...

    async def open_thread(self, message: Message) -> str:
        """Returns the thread's id. Outside a forum, the route is the thread, with its opener's id."""

    async def resolve(self, target: Target) -> Route | None:
        """For a script, which may post wherever the bot can."""

    async def first_viewer(self, route: Route, user_ids: Sequence[str]) -> str | None:
        """The first of these people who is known to be able to read that channel of a server."""

    def locate(self, target: str) -> Route | None:
        """The route of "channel:<id>" or "user:<id>", if the bot may talk there. It answers from memory."""
