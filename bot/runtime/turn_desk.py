"""Sees a script's turn through, in the gateway and embedded alike."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from bot.core.errors import UserError
from bot.core.markdown import unescape
from bot.runtime import destinations, recovery
from bot.runtime.progress import ProgressUpdate, RunWaiting, ToolsInUse
from bot.runtime.sender import SCRIPT_GIVE_UP_SECONDS
from bot.runtime.services import Services
from bot.turns import course, delivery, reports
from bot.turns.request import TurnRequest
from storage import turns
from storage.tables import Session
from storage.topics import Topic
from storage.transaction import Transaction

Json = dict[str, Any]

POLL_SECONDS = 0.01


class TurnDesk:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._store = services.store
        self._open: set[str] = set()
        self._changed = asyncio.Event()

    def start(self) -> None:
        services = self._services
        self._subscription = self._store.subscribe(
            Topic.TURNS, lambda tx: course.end_finished(tx, services.config, services.owner), self._note_open
        )

    async def close(self) -> None:
        self._subscription.cancel()

    async def run(self, request: TurnRequest, tell: Callable[[Json], None], *, attach: bool = False) -> Json:
        """`tell` gets progress. With `attach`, a turn that has already begun is waited for."""
        services = self._services
        session = None if attach else await self._begin(request)
        if not session:
            run_id, is_unfinished = await self._store.write(self._look_up, request.run_id)
            if is_unfinished and not attach:
                return {"runId": run_id, "status": "in_flight"}
            request = replace(request, run_id=run_id)
        tell({"accepted": True, "timeout": course.timeout_of(services.config, request)})

        has_told_of_wait = False

        def show_progress(update: ProgressUpdate) -> None:
            nonlocal has_told_of_wait
            match update:
                case ToolsInUse(run, names) if run.tree_id == request.run_id and names and is_verbose:
                    tell({"tools": list(names)})
                case RunWaiting(run, notice) if run.tree_id == request.run_id and not has_told_of_wait:
                    has_told_of_wait = True
                    tell({"waiting": unescape(notice)})

        is_verbose = session and session.verbose
        services.progress_listeners.append(show_progress)
        try:
            while request.run_id in self._open:
                await self._changed.wait()
        finally:
            services.progress_listeners.remove(show_progress)
        await self._await_delivery(request.run_id)
        return await self._store.read(self._report, request.run_id)

    async def abort(self, run_id: str) -> None:
        await self._store.write(course.abort, self._services.config, run_id, "The turn was interrupted.")

    def _note_open(self, ids: set[str]) -> None:
        self._open = ids
        self._changed.set()
        self._changed.clear()

    async def _begin(self, request: TurnRequest) -> Session | None:
        config, owner = self._services.config, self._services.owner
        recipient = await destinations.recipient_of(self._services, request)
        destination = await destinations.destination_of(self._services, request) if request.deliver else None
        words = await asyncio.to_thread(course.worded, config, request)

        def begin(tx: Transaction) -> Session | None:
            recovery.cancel_orphans(tx, config, owner)  # or a killed command's run would be waited for
            return course.begin(tx, config, owner, request, words, recipient, destination)

        return await self._store.write(begin)

    def _look_up(self, tx: Transaction, run_id: str) -> tuple[str, bool]:
        if not (turn := course.last_attempt(tx, run_id)):
            raise UserError(f"The run {run_id} was cancelled before it began. Use a new --idempotency-key.")
        tx.wake(Topic.TURNS)  # another process may only just have opened it
        return turn.id, turn.ended_at is None or delivery.is_under_way(tx, turn.id)

    async def _await_delivery(self, run_id: str) -> None:
        """The sender gives up on a message that it cannot send, but never reaches one that is held up."""
        deadline = self._store.clock() + SCRIPT_GIVE_UP_SECONDS
        while await self._store.read(delivery.is_under_way, run_id):
            if self._store.clock() > deadline:
                await self._store.write(delivery.give_up_queued, run_id)
            await asyncio.sleep(POLL_SECONDS)

    def _report(self, tx: Transaction, run_id: str) -> Json:
        return reports.TurnView.load(tx, self._services.config, turns.get(tx, run_id)).to_json()
