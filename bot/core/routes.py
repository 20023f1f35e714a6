"""Routes and askers: where a message goes, and who asked for it."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import lru_cache
from typing import Literal, Self

import orjson

DISCORD, TERMINAL, SCRIPT = "discord", "terminal", "cli"
OUTBOUND = "outbound"  # any service that is only sent to; its targets are "<service>:<target>"
DEFAULT_ACCOUNT = "default"
PERSON = "user:"
LOCAL_ASKER = "local:owner"  # whoever uses a terminal or a script

RouteKind = Literal["direct", "channel", "thread"]


def asker_on(channel: str, user_id: str | int) -> str:
    """Return the name that a channel's user has across all channels."""
    return f"{channel}:{user_id}"


def user_id_of(asker: str) -> str:
    """Return the id that an asker has on their own channel."""
    return asker.partition(":")[2]


def mention_of(asker: str) -> str:
    """Returns how a post names this person."""
    return "the owner" if asker == LOCAL_ASKER else f"<@{user_id_of(asker)}>"


@dataclass(frozen=True, slots=True, eq=False)
class Route:
    """A place where messages are posted, with what was known of it when the route was made.

    Two routes are equal if they have the same `place`. The other fields can change while work is under way.
    """

    channel: str  # the name under which the channel is registered
    account: str
    target: str  # the channel's id for the place, or "user:<id>"
    _: KW_ONLY
    kind: RouteKind = "direct"  # "direct" has one reader: a DM, a terminal or a script
    guild: str = ""  # the server that the place belongs to
    parent: str = ""  # a thread's channel, or the place that a report comes from
    private: bool = False  # a DM or a private thread
    reports: str = ""  # the channel that takes this one's finished work, if any
    forum: bool = False  # the channel, or the thread's, holds only threads
    folder: str = ""  # where a script has asked its run to work

    def __post_init__(self) -> None:
        if self.guild and self.kind == "direct":
            object.__setattr__(self, "kind", "thread" if self.parent else "channel")

    @classmethod
    def direct(cls, channel: str, account: str, target: str, *, folder: str = "") -> Self:
        """Return the route of a conversation with one person."""
        return cls(channel, account, target, kind="direct", private=True, folder=folder)

    @classmethod
    def to_person(cls, asker: str, account: str) -> Self:
        """Return the route of a DM whose own id is not known."""
        channel, _, user_id = asker.partition(":")
        return cls.direct(channel, account, PERSON + user_id)

    @classmethod
    def to_terminal(cls, session_key: str) -> Self:
        """Return the route of the terminals that show a session."""
        return cls.direct(TERMINAL, "", session_key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Route) and self.place == other.place

    def __hash__(self) -> int:
        return hash(self.place)

    @property
    def place(self) -> str:
        """The route's stable key, by which the store queues posts and finds bindings."""
        return f"{self.sender}:{self.target}"

    @property
    def sender(self) -> str:
        """The key of the account that posts there."""
        return sender_of(self.channel, self.account)

    @property
    def is_direct(self) -> bool:
        return self.kind == "direct"

    @property
    def can_be_bound(self) -> bool:
        """Whether a session can be bound to the place itself. In a channel, it gets a new thread."""
        return self.kind != "channel"

    @property
    def is_local(self) -> bool:
        """Whether it is on the bot's own machine, where only the owner reads and nothing is sent."""
        return self.channel in (SCRIPT, TERMINAL)

    @property
    def address(self) -> tuple[str, str]:
        """The channel and the target, as a script writes them."""
        if self.channel == OUTBOUND:
            service, _, target = self.target.partition(":")
            return service, target
        return self.channel, self.target if self.target.startswith(PERSON) else f"channel:{self.target}"

    @property
    def link(self) -> str:
        return f"https://discord.com/channels/{self.guild or '@me'}/{self.target}"

    def thread(self, thread_id: str) -> Self:
        """Return the route of a thread in this channel."""
        return replace(self, kind="thread", target=thread_id, parent=self.target)

    @property
    def parent_channel(self) -> Self:
        """A thread's channel, or else the route itself."""
        return replace(self, kind="channel", target=self.parent, parent="") if self.parent else self

    @property
    def for_reports(self) -> Self | None:
        """Where results from here are retold, if that is another place."""
        if not self.reports:
            return None
        return replace(self, kind="channel", target=self.reports, parent=self.target, reports="", forum=False)

    @property
    def fallback(self) -> Self | None:
        """Where a message goes if this place refuses it: never to more people than could read it here."""
        return self.parent_channel if self.parent and not (self.private or self.forum) else None

    def encode(self) -> str:
        """Return the stored form: a JSON object, without the optional fields that are not set."""
        named = {"channel": self.channel, "account": self.account, "target": self.target, "kind": self.kind}
        return orjson.dumps(named | {it: value for it in _OPTIONAL if (value := getattr(self, it))}).decode()


_OPTIONAL = ("guild", "parent", "private", "reports", "forum", "folder")


def sender_of(channel: str, account: str) -> str:
    """Return the key of one account on a channel."""
    return f"{channel}:{account}"


@lru_cache(maxsize=1024)
def decode_route(stored: str) -> Route:
    """Read the stored form of a route."""
    return Route(**orjson.loads(stored))


def is_same_place(stored: str, other: str) -> bool:
    """Compare two stored routes by their keys."""
    return stored == other or decode_route(stored) == decode_route(other)
