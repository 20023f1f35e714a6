"""Asks the channels for the places that a script's flags name, before its turn begins."""

import asyncio

from bot.core.channel import Undeliverable
from bot.core.errors import UserError
from bot.core.routes import DEFAULT_ACCOUNT, DISCORD, OUTBOUND, Route, sender_of
from bot.core.targets import Target, parse_target
from bot.runtime.services import Services
from bot.turns.delivery import Destination
from bot.turns.request import TurnRequest

LOOKUP_SECONDS = 15

_INTERNAL_CHANNELS = ("cli", "terminal", "webchat", "internal")


async def recipient_of(services: Services, request: TurnRequest) -> Route | None:
    """The place on Discord whose session `--to` chooses, if it does."""
    if not request.is_to_on_discord or request.session_key or request.session_id:
        return None
    found = await _on_discord(services, None, request.to)
    if found.refusal == "target_lookup":
        raise UserError(f"Discord could not be asked for --to {request.to}, so the turn was not run.")
    return found.route


async def destination_of(services: Services, request: TurnRequest) -> Destination:
    """Where `--deliver` sends the answer."""
    channel, written = request.delivery_channel, request.reply_to or request.to
    if channel in _INTERNAL_CHANNELS:
        return Destination(refusal="channel_resolved_to_internal")
    if channel == "discord":
        return await _on_discord(services, request.reply_account, written)
    return await _outbound(services, channel, request.reply_account, written or "")


async def _on_discord(services: Services, account: str | None, written: str | None) -> Destination:
    if not written:
        return Destination(senders=tuple(services.channels))
    sender = services.channels.get(sender_of(DISCORD, account or services.config.default_account))
    if not sender:
        return Destination(refusal="unknown_channel")
    try:
        async with asyncio.timeout(LOOKUP_SECONDS):
            route = await sender.resolve(target) if (target := parse_target(written)) else None
    except (Undeliverable, TimeoutError):
        return Destination(refusal="target_lookup")
    return Destination(route) if route else Destination(refusal="invalid_delivery_target")


async def _outbound(services: Services, name: str, account: str | None, written: str) -> Destination:
    settings = services.config.channels.outbound(name)
    if not settings or account not in (None, DEFAULT_ACCOUNT):
        return Destination(refusal="unknown_channel")
    if not (written or settings.url):
        return Destination(refusal="no_delivery_target")
    sender = services.channels[sender_of(OUTBOUND, "")]
    route = await sender.resolve(Target("name", f"{name}:{written.strip()}"))
    return Destination(route) if route else Destination(refusal="invalid_delivery_target")
