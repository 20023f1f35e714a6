"""A bot's token, its intent, its servers, and its permissions in their channels."""

from collections.abc import AsyncIterator

from bot.channels.discord import probing
from bot.channels.discord.application import PORTAL
from bot.channels.discord.probing import Application, Place
from bot.cli.checks.finding import Finding
from bot.config.schema.discord import Account, Guild
from bot.config.schema.ids import ANY
from bot.core.amounts import counted
from bot.core.errors import UserError

_CHECK_NETWORK = "Check the network, and try again."


async def check_token(token: str, then: str) -> tuple[Finding, Application | None]:
    """`then` says where a new token goes."""
    try:
        application = await probing.application(token)
    except probing.TokenRefused as refusal:
        fix = f"Press Reset Token under Bot at {PORTAL}, and {then}."
        return Finding("token", "error", str(refusal), fix), None
    except UserError as fault:
        return Finding("token", "error", str(fault), _CHECK_NETWORK), None
    return Finding("token", "ok", f"Discord knows the bot as {application.name}."), application


def check_intent(application: Application) -> Finding:
    if application.reads_content:
        return Finding("intents", "ok", "The Message Content intent is on.")
    fix = f"Switch on Message Content Intent, and save, at {application.bot_page}"
    return Finding("intents", "error", "The bot may not read messages yet.", fix)


def check_invited(application: Application) -> Finding:
    if application.servers:
        return Finding("servers", "ok", f"The bot is in {', '.join(application.servers.values())}.")
    return Finding("servers", "warning", "The bot is in no server yet.", _invite(application))


async def check_permissions(token: str, application: Application, account: Account) -> AsyncIterator[Finding]:
    if account.group_policy == "disabled":
        return
    for server_id in sorted(account.guilds.keys() - application.servers.keys() - {ANY}):
        message = f"The bot is not in the server {server_id}, which the config lists."
        yield Finding("permissions", "error", message, _invite(application))
    unlisted = None if account.guilds else Guild()
    for server_id, name in application.servers.items():
        if not (rules := account.guilds.get(server_id) or account.guilds.get(ANY) or unlisted):
            continue
        listed = [key for key, channel in rules.channels.items() if channel.enabled and key != ANY]
        try:
            places = await probing.places(token, server_id, listed)
        except UserError as fault:
            yield Finding("permissions", "error", str(fault), _CHECK_NETWORK)
            continue
        # Channels under "*" may be those of any server.
        places = [place for place in places if place.name or server_id in account.guilds]
        faulty = [place for place in places if place.lacks or not place.name]
        if usable := len(places) - len(faulty):
            where = counted(usable, "channel")
            yield Finding("permissions", "ok", f"The bot has all its permissions in {where} of {name}.")
        if not listed:  # most servers keep some channels closed on purpose, which matters only if all are
            faulty = [] if usable else faulty[:1]
        for place in faulty:
            yield _unusable(place, name)


def _unusable(place: Place, server: str) -> Finding:
    if not place.name:
        message = f"The bot cannot find the channel {place.id} in {server}."
        fix = "Correct its id in the config, or give the bot the View Channel permission there."
    else:
        message = f"In #{place.name} of {server}, the bot lacks {', '.join(place.lacks)}."
        fix = "Allow that for the bot's role, under Edit Channel, Permissions."
    return Finding("permissions", "error", message, fix)


def _invite(application: Application) -> str:
    return f"Invite it with {application.invite_link}"
