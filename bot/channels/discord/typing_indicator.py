"""Shows that the bot is typing while a reply is being worked on."""

import asyncio
from contextlib import suppress

import aiohttp
import discord

from bot.channels.discord.posting import Poster
from bot.core.background import Background
from bot.core.routes import Route
from bot.runtime.progress import ProgressUpdate, RunEnded, RunStarted, TextEnded, TextShown
from storage.tables import Run

FIRST_PAUSE_SECONDS = 0.3  # a reply that is quicker than this needs no announcement
RENEW_SECONDS = 8  # Discord shows it for ten


class TypingIndicator:
    def __init__(self, sender: str, poster: Poster, background: Background) -> None:
        self._sender = sender
        self._poster = poster
        self._background = background
        self._routes: dict[str, Route] = {}
        self._timers: dict[str, asyncio.TimerHandle] = {}

    def on_progress(self, update: ProgressUpdate) -> None:
        match update:
            case RunStarted(run, route=route) if route and route.sender == self._sender:
                self._routes[run.id] = route
                self._show_after(FIRST_PAUSE_SECONDS, run.id, route)
            case RunStarted(Run(id=run_id)) | RunEnded(run_id):
                self._routes.pop(run_id, None)
                self._pause(run_id)
            case TextShown(run_id):
                # Only a new message clears it, so it would outlast a reply that ends with an edit.
                self._pause(run_id)
            case TextEnded(run_id) if run_id in self._routes and run_id not in self._timers:
                self._show_after(FIRST_PAUSE_SECONDS, run_id, self._routes[run_id])

    def _pause(self, run_id: str) -> None:
        # The request itself is left alone: cancelling one can jam discord.py's rate limiter.
        if timer := self._timers.pop(run_id, None):
            timer.cancel()

    def _show_after(self, seconds: float, run_id: str, route: Route) -> None:
        def show() -> None:
            self._background.start(self._show(run_id, route))
            self._show_after(RENEW_SECONDS, run_id, route)

        self._pause(run_id)
        self._timers[run_id] = asyncio.get_running_loop().call_later(seconds, show)

    async def _show(self, run_id: str, route: Route) -> None:
        with suppress(discord.HTTPException, aiohttp.ClientError, OSError):
            place = await self._poster.place(route)
            if run_id in self._timers:
                await place.typing()
