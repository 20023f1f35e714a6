"""Frees a chat run's slot while it waits for slow tools."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from bot.agent.outcome import Continue, StepOutcome, Waiting
from bot.core.entries import ToolCall
from bot.runtime.services import Services
from storage import runs
from storage.tables import Run

RELEASE_AFTER_SECONDS = 0.5  # quicker tools keep the slot, and cost no transaction


async def without_slot(
    services: Services,
    run: Run,
    use_tools: Callable[[Sequence[ToolCall]], Awaitable[StepOutcome]],
    calls: Sequence[ToolCall],
) -> StepOutcome:
    """Returns once the tools have ended and the run has a slot again, or has to queue for one."""
    if run.lane != "chat":  # a sub-agent's slot also bounds its commands
        return await use_tools(calls)
    released: list[asyncio.Future[None]] = []
    timer = asyncio.get_running_loop().call_later(
        RELEASE_AFTER_SECONDS, lambda: released.append(services.store.write(runs.release_slot, run))
    )
    try:
        outcome = await use_tools(calls)
    finally:
        timer.cancel()
        for write in released:
            write.cancel()  # it is made all the same, and before any later one
    slots = services.config.agents.defaults.max_concurrent
    needs_slot = released and isinstance(outcome, Continue)
    if needs_slot and not await services.store.write(runs.regain_slot, run, slots):
        return Waiting("slot")
    return outcome
