"""A bot's token, its intent, its servers, and its permissions in their channels."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import replace

from bot.channels.discord import probing
from bot.channels.discord.application import PORTAL
from bot.channels.discord.probing import Application, Login, Place
from bot.cli.checks.finding import Finding
from bot.config.schema.discord import Account, Guild
from bot.config.schema.ids import ANY
from bot.core.amounts import counted
from bot.core.errors import UserError

_CHECK_NETWORK = "Check the network, and try again."


async def check_token(login: Login, then: str) -> tuple[Finding, Application | None]:
    """`then` says where a new token goes."""
    try:
        application = await probing.application(login)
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


def check_interactions(application: Application) -> Iterator[Finding]:
    if application.has_interactions_endpoint:
        message = (
            "The application has an Interactions Endpoint URL, so no slash command or button reaches the bot."
        )
        yield Finding(
            "interactions", "error", message, f"Clear that field at {PORTAL}/{application.id}/information"
        )


def check_invited(application: Application) -> Finding:
    if application.servers:
        return Finding("servers", "ok", f"The bot is in {', '.join(application.servers.values())}.")
    return Finding("servers", "warning", "The bot is in no server yet.", _invite(application))


async def check_permissions(
    login: Login, application: Application, account: Account
) -> AsyncIterator[Finding]:
    for server_id in sorted(account.guilds.keys() - application.servers.keys() - {ANY}):
        message = f"The bot is not in the server {server_id}, which the config lists."
        yield Finding("permissions", "error", message, _invite(application))
    unlisted = None if account.guilds else Guild()
    anywhere: dict[str, Place] = {}  # channels under "*", which may be those of any server
    for server_id, name in application.servers.items():
        if not (rules := account.guilds.get(server_id) or account.guilds.get(ANY) or unlisted):
            continue
        listed = [key for key, channel in rules.channels.items() if channel.enabled and key != ANY]
        try:
            places = await probing.places(login, server_id, listed)
        except UserError as fault:
            yield Finding("permissions", "error", str(fault), _CHECK_NETWORK)
            continue
        if server_id not in account.guilds and listed:
            anywhere |= {it.id: it for it in places if it.name or it.id not in anywhere}
            if not (places := [place for place in places if place.name]):
                continue
        for finding in _judge_server(name, places, are_listed=bool(listed)):
            yield finding
    for place in [it for it in anywhere.values() if it.is_hidden]:
        yield _unusable(place, "its servers")


def _judge_server(name: str, places: list[Place], *, are_listed: bool) -> Iterator[Finding]:
    if not places:
        fix = "Allow View Channel for the bot's role, in the server's or a channel's permissions."
        yield Finding("permissions", "error", f"Every text channel of {name} is hidden from the bot.", fix)
    faulty = [place for place in places if place.lacks or not place.name]
    if usable := len(places) - len(faulty):
        where = counted(usable, "channel")
        yield Finding("permissions", "ok", f"The bot has all its permissions in {where} of {name}.")
    if not are_listed:  # most servers keep some channels closed on purpose, which matters only if all are
        faulty = [] if usable else faulty[:1]
    yield from (_unusable(place, name) for place in faulty)


async def check_reports_channel(
    bots: list[tuple[Login, Application]], channel_id: str
) -> AsyncIterator[Finding]:
    """Check `subagents.announceTo`, which any one of the bots may be able to view."""
    place, server = Place(channel_id, None), "its servers"
    for login, application in bots:
        for server_id, name in application.servers.items():
            try:
                (found,) = await probing.places(login, server_id, [channel_id])
            except UserError as fault:
                yield Finding("permissions", "error", str(fault), _CHECK_NETWORK)
                return
            if found.name and not found.lacks:
                return
            if found.name or (found.is_hidden and not place.name):
                place, server = found, name if found.name else server
    finding = _unusable(place, server)
    yield replace(finding, status="warning", message=f"{finding.message} It is subagents.announceTo.")


def _unusable(place: Place, server: str) -> Finding:
    if place.is_hidden:
        message = f"The channel {place.id} is hidden from the bot in {server}."
        fix = "Allow View Channel for the bot's role, under Edit Channel, Permissions."
    elif not place.name:
        message = f"The bot cannot find the channel {place.id} in {server}."
        fix = "Correct its id in the config."
    else:
        message = f"In #{place.name} of {server}, the bot lacks {', '.join(place.lacks)}."
        fix = "Allow that for the bot's role, under Edit Channel, Permissions."
    return Finding("permissions", "error", message, fix)


def _invite(application: Application) -> str:
    return f"Invite it with {application.invite_link}"
