"""What is known of who can view a server's channels, and of which server has which workspace."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bot.core.routes import Route


@dataclass(slots=True)
class Places:
    """A process's copy of what the store says, updated in place. What it does not list is restricted."""

    guild_of_public_channel: Mapping[str, str] = field(default_factory=dict)
    guild_of_workspace: Mapping[str, str] = field(default_factory=dict)  # by agent id
    # Shared folders that still hold files of a narrower audience. They are hidden until those have moved.
    unsorted: tuple[Path, ...] = ()
    listeners: set[Callable[[], None]] = field(default_factory=set)  # called after each update

    def is_public(self, route: Route) -> bool:
        """Whether everyone in the route's server can view it."""
        channel = route.parent or route.target
        return not route.private and self.guild_of_public_channel.get(channel) == route.guild
