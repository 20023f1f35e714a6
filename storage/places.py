"""What Discord last said of who can view each server's channels, and which server has which workspace."""

from collections.abc import Collection

from storage.tables import Server, Workspace
from storage.topics import Topic
from storage.transaction import Transaction, rows_of

_SERVERS = rows_of(Server)
_WORKSPACES = rows_of(Workspace)


def public_channels(tx: Transaction) -> dict[str, list[str]]:
    """By server. One that Discord has never described is left out."""
    return {server.id: server.public_channels for server in tx.all(_SERVERS)}


def is_public(tx: Transaction, guild: str, channel: str) -> bool:
    server = tx.find(Server, guild)
    return server is not None and channel in server.public_channels


def note_public_channels(tx: Transaction, guild: str, channels: Collection[str]) -> None:
    server, listed = tx.find(Server, guild), sorted(channels)
    if server and server.public_channels == listed:
        return
    if server:
        tx.update(Server, guild, public_channels=listed)
    else:
        tx.insert(Server, {"id": guild, "public_channels": listed})
    tx.wake(Topic.PLACES)


def workspace_guilds(tx: Transaction) -> dict[str, str]:
    """By agent."""
    return {it.agent_id: it.guild for it in tx.all(_WORKSPACES)}


def give_workspace(tx: Transaction, agent_id: str, guild: str) -> None:
    if tx.find(Workspace, agent_id):
        tx.update(Workspace, agent_id, guild=guild)
    else:
        tx.insert(Workspace, {"agent_id": agent_id, "guild": guild})
    tx.wake(Topic.PLACES)
