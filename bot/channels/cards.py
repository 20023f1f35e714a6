"""Keeps each live card in step with its tasks, in the time that replies leave free."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from bot.commands.card_view import draw_card, is_plain_talk
from bot.core.background import Background
from bot.core.channel import Content, Message, MessageRefused
from bot.core.recent import Recent
from bot.core.routes import decode_route
from bot.runtime.pacing import Rank
from bot.runtime.progress import ProgressUpdate, ToolsInUse
from bot.runtime.services import Services
from bot.sessions import posts
from storage import cards, outbox
from storage.tables import Card, Post
from storage.topics import Topic
from storage.transaction import Transaction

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
        self._shown: Recent[str, tuple[Content, float]] = Recent(10_000)  # a card can be erased unfinished

    def start(self) -> None:
        self._subscription = self._store.subscribe(Topic.CARDS, lambda _: None, lambda _: self._changed.set())
        self._services.progress_listeners.append(self._on_progress)
        self._background.keep_running("card updater", self._keep)

    async def close(self) -> None:
        self._subscription.cancel()
        await self._background.close()

    def _on_progress(self, update: ProgressUpdate) -> None:
        if isinstance(update, ToolsInUse) and update.run.task_id:
            if update.names:
                self._activities[update.run.task_id] = update.names
            else:
                self._activities.pop(update.run.task_id, None)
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
                    self._services.pacer.submit(
                        route.place, Rank.CARD, _key(card), partial(self._refresh, card)
                    )

    async def _refresh(self, card: Card) -> bool:
        # A copy, so that no tool is shown without the cost of the step that called it.
        if not (drawing := await self._store.read(_draw, card, dict(self._activities))):
            return False
        if self._must_wait(card, drawing):
            self._changed.set()
            return False
        try:
            wrote = await self._show(card, drawing)
        except Exception:
            asyncio.get_running_loop().call_later(PAUSE_AFTER_FAULT, self._changed.set)
            raise
        if drawing.finished:
            self._shown.pop(card.id, None)
            await self._store.write(cards.close_if_finished, card.id, drawing.tasks)
        return wrote

    def _must_wait(self, card: Card, drawing: _Drawing) -> bool:
        if drawing.post and drawing.post.settled_at is None:
            return True
        now, (shown, shown_at) = self._store.clock(), self._shown.get(card.id, (None, 0))
        is_rationed = now - card.created_at > OLD_SECONDS and now - shown_at < PAUSE_WHEN_OLD
        return is_rationed and drawing.content != shown and not drawing.finished

    async def _show(self, card: Card, drawing: _Drawing) -> bool:
        route = decode_route(card.route)
        # An edit that fails may still have landed, so nothing is known of the card until one succeeds.
        shown = self._shown.pop(card.id, None)
        if shown and shown[0] == drawing.content:
            self._shown[card.id] = shown
            return False
        if drawing.post and drawing.post.message_id:
            edit = partial(self._services.channels[route.sender].edit, drawing.post.message_id)
            try:
                await edit(Message(route, drawing.content))
            except MessageRefused as refusal:  # its buttons must still follow its tasks
                with suppress(MessageRefused):
                    await edit(Message(route, posts.substitute_for(drawing.content, str(refusal))))
        elif drawing.post or drawing.finished:  # the channel refused it, or it would come too late
            return False
        else:
            await self._store.write(posts.put, card, _key(card), route, drawing.content, "passing")
        self._shown[card.id] = drawing.content, self._store.clock()
        return True


def _key(card: Card) -> str:
    return f"card:{card.id}"


def _draw(tx: Transaction, card: Card, activities: Mapping[str, Sequence[str]]) -> _Drawing | None:
    if not cards.is_open(tx, card.id):
        return None
    tasks = cards.tasks_on(tx, card.id)
    finished = all(task.ended_at is not None for task in tasks)
    post = outbox.find(tx, _key(card))
    if not post and not any(task.id in activities for task in tasks) and is_plain_talk(tx, card, tasks):
        return None
    return _Drawing(draw_card(tx, card, tasks, activities), len(tasks), finished, post)
