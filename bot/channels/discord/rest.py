"""Discord for an embedded run: it can post, but hears nothing and uses up none of the day's logins."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import discord

from bot.channels.discord.posting import Poster
from bot.channels.discord.reading import NETWORK_FAULTS, describe_fault
from bot.channels.discord.reception import Reception
from bot.core.errors import ConfigError, UserError
from bot.runtime.destinations import LOOKUP_SECONDS
from bot.runtime.services import Services


@asynccontextmanager
async def rest_only(services: Services, account: str) -> AsyncIterator[None]:
    settings = services.config.accounts.get(account)
    proxy = settings.proxy_address if settings else None
    async with discord.Client(intents=discord.Intents.none(), proxy=proxy) as client:
        if settings and settings.enabled and settings.token:
            try:
                await asyncio.wait_for(client.login(settings.token.get_secret_value()), LOOKUP_SECONDS)
            except discord.LoginFailure:
                raise ConfigError("Discord refused the bot token. `threadwright doctor` says more.") from None
            except NETWORK_FAULTS as error:
                raise UserError(
                    f"Discord cannot be reached ({describe_fault(error)}), so the turn was not run."
                ) from None
            (logged_in := asyncio.Event()).set()
            services.channels[f"discord:{account}"] = Poster(
                client, logged_in, Reception(client, services, account)
            )
        yield
