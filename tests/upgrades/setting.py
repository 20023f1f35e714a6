"""The Discord in which the kept stores were made. They hold its ids, so these never change."""

from pathlib import Path

from discord import ChannelType

from tests.harness.discord.entities import Channel

STORES = Path(__file__).with_name("stores")

_FIRST_ID = 10**18
_CHANNELS = ("talk", "summarised", "interrupted", "unread", "unsent", "asking")


def furnish(discord):
    """Returns its channels by name."""
    discord.guild_id = discord.everyone.id = _FIRST_ID
    discord.bot.id = discord.bot_role.bot_id = _FIRST_ID + 1
    discord.owner.id = _FIRST_ID + 2
    discord.general.guild_id = discord.guild_id
    discord.users = {user.id: user for user in discord.users.values()}
    discord.roles = {role.id: role for role in discord.roles.values()}
    return {
        name: discord.add_channel(Channel(name, ChannelType.text, discord.guild_id, id=channel_id))
        for channel_id, name in enumerate(_CHANNELS, _FIRST_ID + 10)
    }


def admitting_the_owner(discord):
    return {"channels": {"discord": {"guilds": {str(discord.guild_id): {"users": [str(discord.owner.id)]}}}}}
