"""Keeps a process's `config.places` in step with the store."""

from collections.abc import Mapping
from typing import NamedTuple

from bot.runtime.services import Services
from storage import places
from storage.topics import Topic
from storage.transaction import Transaction


class _Stored(NamedTuple):
    public_channels: Mapping[str, list[str]]
    workspace_guilds: Mapping[str, str]


def follow_places(services: Services) -> None:
    """The copy is up to date before anyone who waits for the commit that changed it goes on."""

    def fetch(tx: Transaction) -> _Stored:
        return _Stored(places.public_channels(tx), places.workspace_guilds(tx))

    def update(stored: _Stored) -> None:
        known = services.config.places
        known.guild_of_workspace = stored.workspace_guilds
        known.guild_of_public_channel = {
            channel: guild for guild, channels in stored.public_channels.items() for channel in channels
        }

    services.store.follow(Topic.PLACES, fetch, update)
