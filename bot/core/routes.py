"""Who asked, and where the answer goes."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import orjson

DEFAULT_ACCOUNT = "default"
PERSON = "user:"
SCRIPT, TERMINAL = "cli", "terminal"  # the channels on the bot's own machine
OUTBOUND = "outbound"  # any service that is only sent to; its targets are "<service>:<target>"
LOCAL_ASKER = "local:owner"  # whoever uses them


def asker_on(channel: str, user_id: str | int) -> str:
    return f"{channel}:{user_id}"


def user_id_of(asker: str) -> str:
    return asker.partition(":")[2]


def mention_of(asker: str) -> str:
    """Returns how a post names this person."""
    return "the owner" if asker == LOCAL_ASKER else f"<@{user_id_of(asker)}>"


@dataclass(frozen=True, slots=True)
class Route:
    channel: str  # the kind of place, such as "discord"
    account: str
    target: str  # a channel or thread id, or "user:<id>"
    guild: str = ""
    parent: str = ""  # a thread's channel
    private: bool = False  # a DM or a private thread
    reports: str = ""  # the channel that takes this one's finished work, if any
    forum: bool = False  # the channel, or the thread's, holds only threads
    folder: str = ""  # where a script has asked its run to work

    @classmethod
    def to_person(cls, asker: str, account: str) -> Self:
        channel, _, user_id = asker.partition(":")
        return cls(channel, account, PERSON + user_id, private=True)

    @classmethod
    def to_terminal(cls, session_key: str) -> Self:
        return cls(TERMINAL, "", session_key, private=True)

    @property
    def is_direct(self) -> bool:
        return not self.guild

    @property
    def is_local(self) -> bool:
        return self.channel in (SCRIPT, TERMINAL)

    @property
    def address(self) -> tuple[str, str]:
        """The channel and the target, as a script writes them."""
        if self.channel == OUTBOUND:
            service, _, target = self.target.partition(":")
            return service, target
        return self.channel, self.target if self.target.startswith(PERSON) else f"channel:{self.target}"

    @property
    def sender(self) -> str:
        return f"{self.channel}:{self.account}"

    @property
    def place(self) -> str:
        return f"{self.sender}:{self.target}"

    @property
    def link(self) -> str:
        return f"https://discord.com/channels/{self.guild or '@me'}/{self.target}"

    @property
    def for_reports(self) -> "Route | None":
        """Where results from here are retold, if that is another place."""
        if not self.reports:
            return None
        return replace(self, target=self.reports, parent=self.target, reports="", forum=False)

    @property
    def fallback(self) -> Self | None:
        """Where a message goes if this place refuses it: never to more people than could read it here."""
        return (
            replace(self, target=self.parent, parent="")
            if self.parent and not (self.private or self.forum)
            else None
        )

    def encode(self) -> str:
        return orjson.dumps([getattr(self, name) for name in self.__match_args__]).decode()


@lru_cache(maxsize=1024)
def decode_route(stored: str) -> Route:
    return Route(*orjson.loads(stored))
