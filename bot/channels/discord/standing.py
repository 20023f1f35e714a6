"""Whether somebody would be heard now, for work that starts with no message from them."""

import asyncio

import discord

from bot.channels.discord import access, internals
from bot.channels.discord.reading import NETWORK_FAULTS, describe_fault, uncut
from bot.config.channels import Speaker
from bot.core.errors import UserError
from bot.core.routes import Route
from bot.runtime.services import Services


async def still_hears(
    client: discord.Client, logged_in: asyncio.Event, services: Services, route: Route, asker: str
) -> bool:
    """Raises `UserError` if Discord cannot say."""
    user_id, roles = asker.partition(":")[2], []
    if route.guild:
        await logged_in.wait()
        try:
            role_ids = await uncut(internals.fetch_role_ids(client, route.guild, user_id))
        except (discord.NotFound, discord.Forbidden):
            return False
        except NETWORK_FAULTS as error:
            raise UserError(f"Discord cannot be reached ({describe_fault(error)}).") from error
        roles = [route.guild, *role_ids]  # the server's id is that of @everyone
    speaker = Speaker(user_id, roles, (route.account, user_id) in services.paired_since)
    return not access.refusal(services.config, route, speaker)
