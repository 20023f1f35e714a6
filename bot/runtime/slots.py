"""Frees a chat run's slot while it waits for slow tools."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from bot.core.entries import ToolCall
from bot.runtime.services import Services
from storage import runs
from storage.runs import Requeue
from storage.tables import Run

RELEASE_AFTER_SECONDS = 0.5  # quicker tools keep the slot, and cost no transaction


async def without_slot(
    services: Services,
    run: Run,
    use_tools: Callable[[Sequence[ToolCall]], Awaitable[None]],
    calls: Sequence[ToolCall],
) -> None:
    """Returns once the tools have ended and the run has a slot. Raises `Requeue` if it must queue for one."""
    if run.lane != "chat":  # a sub-agent's slot also bounds its commands
        await use_tools(calls)
        return
    released: list[asyncio.Future[None]] = []
    timer = asyncio.get_running_loop().call_later(
        RELEASE_AFTER_SECONDS, lambda: released.append(services.store.write(runs.release_slot, run))
    )
    try:
        await use_tools(calls)
    finally:
        timer.cancel()
        for write in released:
            write.cancel()  # it is made all the same, and before any later one
    slots = services.config.agents.defaults.max_concurrent
    if released and not await services.store.write(runs.regain_slot, run, slots):
        raise Requeue
