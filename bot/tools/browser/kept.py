"""Something that outlasts the call that needed it first."""

import asyncio
from contextlib import AbstractAsyncContextManager
from typing import Generic, TypeVar

T = TypeVar("T")


class Kept(Generic[T]):
    """Holds a context manager open in a task of its own, so a cancelled caller leaves nothing half made."""

    def __init__(self, manager: AbstractAsyncContextManager[T]) -> None:
        self._made: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._unwanted = asyncio.Event()
        self._keeping = asyncio.create_task(self._keep(manager))

    async def get(self) -> T:
        await asyncio.wait((self._made, self._keeping), return_when=asyncio.FIRST_COMPLETED)
        if not self._made.done():
            self._keeping.result()  # raises why
        return self._made.result()

    async def close(self) -> None:
        self._unwanted.set()
        await asyncio.gather(self._keeping, return_exceptions=True)

    async def _keep(self, manager: AbstractAsyncContextManager[T]) -> None:
        async with manager as made:
            self._made.set_result(made)
            await self._unwanted.wait()
