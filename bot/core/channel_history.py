"""What the `discord_read` tool asks of Discord, and what it gets back."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Literal

QueryKind = Literal["history", "pins", "search", "message", "around"]
Bound = int | datetime  # a message's id, or a time

FOLDER = PurePosixPath("discord")  # for what is saved, in the conversation's own folder


def attachments_folder(message_id: int) -> PurePosixPath:
    return FOLDER / "attachments" / str(message_id)


@dataclass(frozen=True, slots=True)
class Readers:
    """Everyone who will see what is read. With nobody named, that is only the owner at the bot's machine."""

    account: str
    asker: str = ""  # a user id
    people: frozenset[str] = frozenset()  # the user ids of those who see it in their DM
    channels: frozenset[str] = frozenset()  # the channels, threads and DMs where it is seen, by id
    guild: str = ""  # the server of one of those, if that is known
    here: str = ""  # the place that is meant when none is named, as a target


@dataclass(frozen=True, slots=True)
class HistoryQuery:
    """Which messages are wanted. Of more than `limit`, the newest are taken."""

    kind: QueryKind
    limit: int
    target: str = ""  # "channel:<id>", "#name" or "user:<id>"
    guild: str = ""
    message_id: int = 0  # for "message" and "around"
    after: Bound | None = None
    before: Bound | None = None
    words: str = ""
    author_id: str = ""
    folder: Path | None = None  # for "message": the conversation's own, where its files are saved


@dataclass(frozen=True, slots=True)
class HistoryPlace:
    """A channel or thread that messages were read from."""

    title: str
    link: str


@dataclass(frozen=True, slots=True)
class HistoryMessage:
    """One message. Its text is not fenced or redacted yet."""

    id: int
    place: HistoryPlace
    sent_at: float
    author_id: int
    author_name: str
    is_from_bot: bool
    is_own: bool  # this bot wrote it
    text: str
    reply_to: int | None
    has_thread: bool  # whose id is that of this message


@dataclass(slots=True)
class HistoryResult:
    """The messages that were found, newest first, and what is missing from them."""

    messages: list[HistoryMessage] = field(default_factory=list)
    has_older: bool = False  # the same query with `before` would find more
    notes: list[str] = field(default_factory=list)  # for the model, and free of outside text
    attachments: str = ""  # what the model is told of saved files, already fenced
    images: tuple[str, ...] = ()


# Raises `Refused` in the same words for a place that is hidden and for one that does not exist.
HistoryReader = Callable[[Readers, HistoryQuery], Awaitable[HistoryResult]]
