"""Keeps each live card in step with its tasks, in the time that replies leave free."""

import asyncio
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from bot.commands.card_view import draw_card
from bot.core.background import Background
from bot.core.channel import Content, Message, Undeliverable
from bot.core.routes import decode_route
from bot.runtime.events import Event, ToolsInUse
from bot.runtime.services import Services
from bot.sessions import posts
from storage import cards, outbox
from storage.tables import Card, Post
from storage.transaction import Topic, Transaction

FIRST_PAUSE = 1.5  # work that is over by then needs no card
TICK = 0.5
PAUSE_AFTER_FAULT = 5
# Discord limits edits of messages that are over an hour old far more strictly.
OLD_SECONDS, PAUSE_WHEN_OLD = 3600, 60


class _Drawing(NamedTuple):
    content: Content
    tasks: int
    finished: bool
    post: Post | None


class CardKeeper:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._store = services.store
        self._background = Background()
        self._changed = asyncio.Event()
        self._activities: dict[str, Sequence[str]] = {}
        self._shown: dict[str, tuple[Content, float]] = {}

    def start(self) -> None:
        self._store.follow(Topic.CARDS, lambda _: None, lambda _: self._changed.set())
        self._services.listeners.append(self._on_event)
        self._background.start(self._keep())

    async def close(self) -> None:
        self._store.unfollow(Topic.CARDS)
        await self._background.close()

    def _on_event(self, event: Event) -> None:
        if isinstance(event, ToolsInUse):
            if event.names:
                self._activities[event.task_id] = event.names
            else:
                self._activities.pop(event.task_id, None)
            self._changed.set()

    async def _keep(self) -> None:
        while await self._changed.wait():
            await asyncio.sleep(TICK)
            self._changed.clear()
            for card in await self._store.read(cards.all_open):
                route = decode_route(card.route)
                if self._store.clock() - card.created_at < FIRST_PAUSE:
                    self._changed.set()
                elif route.sender in self._services.channels:
                    self._services.pacer.submit(route.place, _key(card), partial(self._refresh, card))

    async def _refresh(self, card: Card) -> bool:
        drawing = await self._store.read(_draw, card, self._activities)
        try:
            wrote = await self._show(card, drawing)
        except Undeliverable:
            wrote = True
        except Exception:
            asyncio.get_running_loop().call_later(PAUSE_AFTER_FAULT, self._changed.set)
            raise
        if drawing.finished:
            self._shown.pop(card.id, None)
            await self._store.write(cards.close_if_finished, card.id, drawing.tasks)
        return wrote

    async def _show(self, card: Card, drawing: _Drawing) -> bool:
        route, now = decode_route(card.route), self._store.clock()
        shown, shown_at = self._shown.get(card.id, (None, 0))
        if drawing.content == shown or (drawing.finished and not drawing.post):
            return False
        if not drawing.post:
            await self._store.write(posts.put, card, _key(card), route, drawing.content, "passing")
        elif drawing.post.settled_at is None:
            raise TimeoutError("The card is still in the outbox")
        elif now - card.created_at > OLD_SECONDS and now - shown_at < PAUSE_WHEN_OLD and not drawing.finished:
            self._changed.set()
            return False
        elif drawing.post.message_id:
            await self._services.channels[route.sender].edit(
                drawing.post.message_id, Message(route, drawing.content)
            )
        self._shown[card.id] = drawing.content, now
        return True


def _key(card: Card) -> str:
    return f"card:{card.id}"


def _draw(tx: Transaction, card: Card, activities: Mapping[str, Sequence[str]]) -> _Drawing:
    tasks = cards.tasks_on(tx, card.id)
    finished = all(task.ended_at is not None for task in tasks)
    return _Drawing(
        draw_card(tx, card.id, tasks, activities), len(tasks), finished, outbox.find(tx, _key(card))
    )
