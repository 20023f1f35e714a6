"""What tools keep between calls, such as processes and connections, and until when."""

from collections.abc import Collection
from typing import Protocol, TypeVar, cast

from bot.core.background import Background


class Held(Protocol):
    async def close(self) -> None: ...


H = TypeVar("H", bound=Held)

_THE_PROCESS = ""


class Holdings:
    """Each kind is made on first use, so a tool that is never called costs nothing."""

    def __init__(self) -> None:
        self._by_work: dict[str, dict[type[Held], Held]] = {}
        self._closing = Background()

    def of(self, work_id: str, kind: type[H]) -> H:
        """Closed when that task, or that run of a conversation, has ended."""
        held = self._by_work.setdefault(work_id, {})
        if kind not in held:
            held[kind] = kind()
        return cast("H", held[kind])

    def shared(self, kind: type[H]) -> H:
        """Closed when the bot stops."""
        return self.of(_THE_PROCESS, kind)

    def holders(self) -> set[str]:
        return self._by_work.copy().keys() - {_THE_PROCESS}  # the store's thread asks too

    def release(self, work_ids: Collection[str]) -> None:
        for work_id in work_ids:
            for held in self._by_work.pop(work_id, {}).values():
                self._closing.start(held.close())

    async def close(self) -> None:
        for work_ids in (self.holders(), [_THE_PROCESS]):  # a tab goes before its browser
            self.release(work_ids)
            await self._closing.close(grace_seconds=2)
