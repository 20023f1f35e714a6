"""Shows that the bot is typing while a reply is being worked on."""

import asyncio
from contextlib import suppress

import aiohttp
import discord

from bot.channels.discord.posting import Poster
from bot.core.background import Background
from bot.core.routes import Route
from bot.runtime.events import Event, RunEnded, RunStarted

FIRST_PAUSE_SECONDS = 0.3  # a reply that is quicker than this needs no announcement
RENEW_SECONDS = 8  # Discord shows it for ten


class TypingIndicator:
    def __init__(self, sender: str, poster: Poster, background: Background) -> None:
        self._sender = sender
        self._poster = poster
        self._background = background
        self._timers: dict[str, asyncio.TimerHandle] = {}

    def on_event(self, event: Event) -> None:
        match event:
            case RunStarted(run, route=route) if route and route.sender == self._sender:
                self._show_after(FIRST_PAUSE_SECONDS, run.id, route)
            case RunEnded(run_id) if run_id in self._timers:
                # The request itself is left alone: cancelling one can jam discord.py's rate limiter.
                self._timers.pop(run_id).cancel()

    def _show_after(self, seconds: float, run_id: str, route: Route) -> None:
        def show() -> None:
            self._background.start(self._show(run_id, route))
            self._show_after(RENEW_SECONDS, run_id, route)

        if earlier := self._timers.get(run_id):
            earlier.cancel()
        self._timers[run_id] = asyncio.get_running_loop().call_later(seconds, show)

    async def _show(self, run_id: str, route: Route) -> None:
        with suppress(discord.HTTPException, aiohttp.ClientError, OSError):
            place = await self._poster.place(route)
            if run_id in self._timers:
                await place.typing()
