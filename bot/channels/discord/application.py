"""The bot's application on Discord: its owners, and its slash commands."""

import asyncio
from collections.abc import Mapping
from typing import Any

import discord
from discord import app_commands
from loguru import logger

from bot.channels.discord.reading import NETWORK_FAULTS
from storage import backoff

PORTAL = "https://discord.com/developers/applications"
MAX_SYNC_PAUSE = 3600

# Discord sets the first two. discord.py drops the third, and misreads the others in a fetched command.
_NOT_COMPARED = ("id", "application_id", "dm_permission", "contexts", "integration_types")
_OWNING_ROLES = (discord.TeamMemberRole.admin, discord.TeamMemberRole.developer)


def owners_of(application: discord.AppInfo) -> list[discord.abc.User]:
    """Its owner, or those of its team who could reset the bot's token anyway."""
    if not (team := application.team):
        return [application.owner]
    joined = (it for it in team.members if it.membership_state == discord.TeamMembershipState.accepted)
    # No role stands for the team's owner.
    return [it for it in joined if it.role in _OWNING_ROLES or it.id == team.owner_id]


async def sync_commands(tree: app_commands.CommandTree[Any]) -> None:
    """Register the tree's commands if Discord's list differs. Discord limits how often that may be done."""
    for pause in backoff.delays(2, MAX_SYNC_PAUSE):
        try:
            ours = {it.name: _normalised(it.to_dict(tree)) for it in tree.get_commands()}
            if ours != {it.name: _normalised(_payload(it)) for it in await tree.fetch_commands()}:
                await tree.sync()
            return
        except (*NETWORK_FAULTS, app_commands.CommandSyncFailure) as error:
            logger.warning("Slash commands may be out of date ({}); trying again in {} s.", error, pause)
        await asyncio.sleep(pause)


def _payload(command: app_commands.AppCommand) -> Mapping[str, object]:
    """`to_dict` leaves out the two fields that can hide a command from people."""
    needs = command.default_member_permissions
    permissions = None if needs is None else needs.value
    return {**command.to_dict(), "nsfw": command.nsfw, "default_member_permissions": permissions}


def _normalised(value: object) -> object:
    """Drop the fields that are at their defaults, which either side may spell out or omit."""
    if isinstance(value, list):
        return list(map(_normalised, value))
    if not isinstance(value, Mapping):
        return value
    return {
        key: _normalised(item)
        for key, item in value.items()
        if key not in _NOT_COMPARED and item is not False and item not in (None, [], {})
    }
