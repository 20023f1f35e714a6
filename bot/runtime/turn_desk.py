"""Sees a script's turn through, in the gateway and embedded alike."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from bot.core.channel import Undeliverable
from bot.core.errors import UserError
from bot.core.routes import Route
from bot.core.targets import parse_target
from bot.runtime.events import Event, ToolsInUse
from bot.runtime.sender import SCRIPT_GIVE_UP_SECONDS
from bot.runtime.services import Services
from bot.turns import course, delivery, reports
from bot.turns.delivery import Destination
from bot.turns.request import TurnRequest, fallback_id
from storage import turns
from storage.transaction import Topic, Transaction

Json = dict[str, Any]

LOOKUP_SECONDS = 15
POLL_SECONDS = 0.01


class TurnDesk:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._store = services.store
        self._open: set[str] = set()
        self._changed = asyncio.Event()

    def start(self) -> None:
        services = self._services
        self._store.follow(
            Topic.TURNS, lambda tx: course.end_finished(tx, services.config, services.owner), self._note_open
        )

    async def close(self) -> None:
        self._store.unfollow(Topic.TURNS)

    async def run(self, request: TurnRequest, tell: Callable[[Json], None], *, attach: bool = False) -> Json:
        """`tell` gets progress. With `attach`, a turn that has already begun is waited for."""
        services = self._services
        recipient = (await self._find(request.channel, None, request.to)).route if request.to else None
        destination = await self._destination(request) if request.deliver else None
        session = await self._store.write(
            course.begin, services.config, services.owner, request, recipient, destination
        )
        if not session:
            request = replace(request, run_id=await self._store.read(_last_attempt, request.run_id))
            if not attach and await self._store.read(_is_unfinished, request.run_id):
                return {"runId": request.run_id, "status": "in_flight"}
        tell({"accepted": True, "timeout": course.timeout_of(services.config, request)})

        def show_tools(event: Event) -> None:
            if isinstance(event, ToolsInUse) and event.run.tree_id == request.run_id and event.names:
                tell({"tools": list(event.names)})

        listeners = [show_tools] if session and session.verbose else []
        services.listeners += listeners
        try:
            while request.run_id in self._open:
                await self._changed.wait()
        finally:
            for listener in listeners:
                services.listeners.remove(listener)
        await self._await_delivery(request.run_id)
        return await self._store.read(self._report, request.run_id)

    async def abort(self, run_id: str) -> None:
        await self._store.write(course.abort, self._services.config, run_id, "The turn was interrupted.")

    def _note_open(self, ids: set[str]) -> None:
        self._open = ids
        self._changed.set()
        self._changed.clear()

    async def _destination(self, request: TurnRequest) -> Destination:
        channel, target = request.reply_channel or request.channel, request.reply_to or request.to
        return await self._find(channel, request.reply_account, target)

    async def _find(self, channel: str | None, account: str | None, written: str | None) -> Destination:
        channel = (channel or "discord").lower()
        if channel in delivery.INTERNAL_CHANNELS:
            return Destination(refusal="channel_resolved_to_internal")
        account = account or self._services.config.default_account
        if not (sender := self._services.channels.get(Route(channel, account, "").sender)):
            return Destination(refusal="unknown_channel")
        if not written:
            return Destination()
        try:
            async with asyncio.timeout(LOOKUP_SECONDS):
                route = await sender.resolve(target) if (target := parse_target(written)) else None
        except (Undeliverable, TimeoutError):
            return Destination(refusal="target_lookup")
        return Destination(route) if route else Destination(refusal="invalid_delivery_target")

    async def _await_delivery(self, run_id: str) -> None:
        deadline = self._store.clock() + SCRIPT_GIVE_UP_SECONDS
        while await self._store.read(_is_being_delivered, run_id):
            if self._store.clock() > deadline:
                await self._store.write(_stop_delivering, run_id)
            await asyncio.sleep(POLL_SECONDS)

    def _report(self, tx: Transaction, run_id: str) -> Json:
        return reports.report(tx, self._services.config, turns.get(tx, run_id))


def _last_attempt(tx: Transaction, run_id: str) -> str:
    """A repeat of a turn that fell back means the run that took its place."""
    if turn := turns.find(tx, fallback_id(run_id)) or turns.find(tx, run_id):
        return turn.id
    raise UserError(f"The run {run_id} was cancelled before it began.")


def _is_unfinished(tx: Transaction, run_id: str) -> bool:
    return turns.get(tx, run_id).ended_at is None or _is_being_delivered(tx, run_id)


def _is_being_delivered(tx: Transaction, run_id: str) -> bool:
    if not (turn := turns.get(tx, run_id)).delivery_route:
        return False
    sent = delivery.posts_of(tx, turn, len(reports.payloads_of(tx, turn)))
    return any(post.settled_at is None for of_payload in sent for post in of_payload)


def _stop_delivering(tx: Transaction, run_id: str) -> None:
    turn = turns.get(tx, run_id)
    course.stop_delivering(tx, turn, len(reports.payloads_of(tx, turn)))
