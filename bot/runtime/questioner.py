"""Shows each stored question where somebody can answer it, whichever process has asked it."""

from collections.abc import Sequence

from bot.core.background import Background
from bot.core.routes import Route
from bot.runtime.services import Services
from bot.sessions.approvals import asking
from storage.tables import Approval
from storage.topics import Topic


class Questioner:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._store = services.store
        self._background = Background()
        self._in_hand: set[str] = set()

    def start(self) -> None:
        self._subscription = self._store.subscribe(
            Topic.QUESTIONS, lambda tx: asking.unposted(tx, self._services.owner), self._take
        )

    async def close(self) -> None:
        self._subscription.cancel()
        await self._background.close()

    def _take(self, unposted: Sequence[tuple[Approval, Route]]) -> None:
        for approval, place in unposted:
            if approval.id not in self._in_hand:
                self._in_hand.add(approval.id)
                self._background.start(self._show(approval, place))

    async def _show(self, approval: Approval, place: Route) -> None:
        config = self._services.config
        try:
            if place.is_local:
                await self._store.write(asking.show, config, approval.id, place, None)
            elif channel := self._services.channels.get(place.sender):
                viewer = await asking.approver_at(config, channel, place, approval)
                await self._store.write(asking.show, config, approval.id, place, viewer)
            else:
                await self._store.write(asking.give_up, approval.id)
        finally:
            self._in_hand.discard(approval.id)
