"""The registry of channels, and the policy through which the rest of the bot asks about a place.

A channel has two halves. Its `ChannelPolicy` answers from the config alone, so transactions, workers and
commands can use it. Its `bot.core.channel.Channel` is one account's connection, which posts.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pkgutil import resolve_name
from typing import ClassVar, NamedTuple, cast

from bot.config.config import Config
from bot.config.schema.conversation import ThreadBindings
from bot.config.schema.tools import ToolRules
from bot.core import keys
from bot.core.routes import Route

# Each `Route.channel` with its policy class. They are named as entry points are, because channels stand above
# the code that consults them.
CHANNELS = {
    "discord": "bot.channels.discord.policy:DiscordPolicy",
    "outbound": "bot.config.channels:ChannelPolicy",
    "terminal": "bot.channels.local:TerminalPolicy",
    "cli": "bot.channels.local:ScriptPolicy",
}


@dataclass(frozen=True, slots=True)
class Speaker:
    """A person, as a channel's access rules see them."""

    id: str
    roles: Collection[str] = ()
    is_paired: bool = False


class Viewers(NamedTuple):
    """Who can view a place. With neither field, it is the one person who talks there."""

    group: str = ""  # a lasting name for them, unless they are the whole server
    server: str = ""  # the server whose shared files they can read


class ChannelPolicy:
    """A channel's rules and settings at one place. The defaults suit a service that only carries text."""

    can_edit: ClassVar[bool] = False  # which cards and queue notices need
    has_threads: ClassVar[bool] = False

    streams: bool = False
    reply_mode: str = "off"  # "first" or "all": the messages of an answer that are shown as replies
    system_prompt: str = ""
    skills: Sequence[str] | None = None  # None leaves the agent all of its own
    tool_rules: Sequence[tuple[str, ToolRules]] = ()  # each with the name by which a refusal cites it
    tool_rules_by_sender: Sequence[Mapping[str, ToolRules]] = ()
    allows_bots: bool = False
    approval_target: str = "channel"  # or "dm", or "both"

    def __init__(self, config: Config, route: Route) -> None:
        self.config = config
        self.route = route

    def refusal(self, speaker: Speaker) -> str | None:
        """Return why a person may not use the bot here, or None if they may."""
        return f"nobody is allowed on {self.route.channel}"

    def allows_anyone(self) -> bool:
        """Return whether the place is switched on at all."""
        return True

    def allows_non_owners(self) -> bool:
        """Return whether anyone but an owner may be allowed in this channel or thread."""
        return True

    def allowing_roles(self) -> list[str]:
        """Return the roles that can get a person allowed here."""
        return []

    def disabling_key(self, action: str) -> str | None:
        """Return the config key that turns off an action of the messaging tools here, if one does."""
        return None

    def approval_obstacle(self) -> str:
        """Return why approval cannot be asked for here, or "" if it can."""
        return "nobody can give that here"

    def approvers(self) -> list[str]:
        """Return the askers who decide on approvals, in the order in which they are tried."""
        return []

    def thread_bindings(self) -> ThreadBindings:
        """Return the settings for binding a session to this place."""
        return self.config.session.thread_bindings

    def session_key(self, agent_id: str, user_id: str) -> str:
        """Return the key of the conversation that a person's message here belongs to."""
        return keys.conversation_key(agent_id, self.route, user_id, self.config.session.dm_scope)

    def viewers(self) -> Viewers:
        """Return who can view the place, which decides whose files and history its work can read."""
        route = self.route
        return Viewers() if route.is_direct else Viewers(f"{route.channel}-channel-{route.target}")

    def split(self, text: str) -> list[str]:
        """Lay a text out as the messages that the service takes."""
        return [text] if text else []


def policy_class(route: Route) -> type[ChannelPolicy]:
    """Return the policy class of a route's channel. Stored work of one that is gone gets the defaults."""
    return _load(CHANNELS[route.channel]) if route.channel in CHANNELS else ChannelPolicy


def policy_of(config: Config, route: Route) -> ChannelPolicy:
    """Return the policy at a route."""
    return policy_class(route)(config, route)


@cache
def _load(name: str) -> type[ChannelPolicy]:
    return cast("type[ChannelPolicy]", resolve_name(name))
