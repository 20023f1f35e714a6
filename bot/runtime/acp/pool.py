"""The open coding agents. Each lives while its session has a task and, for a while, while it has a thread."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from weakref import WeakValueDictionary

from bot.config.harnesses import Harness
from bot.core.background import Background, first_of
from bot.runtime.acp.link import Link
from bot.runtime.services import Services
from bot.subagents.coding_agents import no_room
from storage import bindings, runs, tasks
from storage.store import Store
from storage.tables import Session
from storage.topics import Topic
from storage.transaction import Transaction


class Pool:
    def __init__(self) -> None:
        self._resting: dict[str, tuple[Link, asyncio.Task[None]]] = {}  # the longest first
        self._lent: set[str] = set()
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._changed: asyncio.Event | None = None
        self._keepers, self._closing = Background(), Background()

    @asynccontextmanager
    async def lend(
        self, services: Services, session: Session, harness: Harness, folder: Path
    ) -> AsyncIterator[Link]:
        # A session's next run can start before the one that has just ended has given the link back.
        async with self._turns.setdefault(key := session.key, asyncio.Lock()):
            link = self._wake(key) if key in self._resting else None
            if link and not (link.is_ready and link.serves(harness, folder, session.harness_session)):
                self._closing.start(link.close())
                link = None
            if is_new := link is None:
                self._make_room(services)
            link = link or Link(harness, folder, services.config.redact)
            self._lent.add(key)
            try:
                if is_new:
                    link.usd = (await services.store.read(runs.cost_of_session, key)).usd
                    await link.open(session.harness_session)
                yield link
            finally:
                self._lent.discard(key)
                if link.is_ready:
                    self._resting[key] = link, self._keepers.start(self._keep(services, key, link))
                else:
                    await asyncio.shield(self._closing.start(link.close()))

    async def until(self, store: Store, holds: Callable[[Transaction], bool]) -> None:
        while True:
            if not self._changed:
                self._changed = asyncio.Event()
                store.subscribe(Topic.HARNESSES, lambda _: None, self._announce)
            changed = self._changed
            if await store.read(holds):
                return
            await changed.wait()

    async def close(self) -> None:
        for key in list(self._resting):
            self._dismiss(key)
        await self._keepers.close()
        await self._closing.close(grace_seconds=2)

    def _announce(self, _: None) -> None:
        changed, self._changed = self._changed, asyncio.Event()
        if changed:
            changed.set()

    def _make_room(self, services: Services) -> None:
        """One that can load its session again loses nothing by being closed."""
        while len(self._lent) + len(self._resting) >= services.config.acp.max_concurrent_sessions:
            if not (spare := next((key for key, (link, _) in self._resting.items() if link.can_load), None)):
                raise no_room(services.config)
            self._dismiss(spare)

    async def _keep(self, services: Services, key: str, link: Link) -> None:
        store = services.store

        def has_no_task(tx: Transaction) -> bool:
            return not tasks.in_hand(tx, key)

        async def idle() -> None:
            await self.until(store, has_no_task)
            await asyncio.sleep(services.config.acp.runtime.ttl_minutes * 60)

        unwanted = self.until(store, lambda tx: has_no_task(tx) and not bindings.of_session(tx, key))
        await first_of(unwanted, idle(), link.ended())
        self._dismiss(key)

    def _wake(self, key: str) -> Link:
        link, keeper = self._resting.pop(key)
        keeper.cancel()
        return link

    def _dismiss(self, key: str) -> None:
        self._closing.start(self._wake(key).close())
