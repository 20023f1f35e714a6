"""A plugin that runs inside the measured bot, and prints each time that its event loop was late."""

import asyncio
import time
from importlib import import_module

from bot.plugins import Arguments, Caller, OutsideTool, Plugin

TICK = 0.005


class Library(Arguments):
    name: str


async def load(caller: Caller, arguments: Library) -> str:
    """Import a module."""
    await asyncio.to_thread(import_module, arguments.name)  # as a feature does at its first use
    return "Loaded."


def _tick(due, cpu):
    if (late := time.monotonic() - due) > TICK:
        print(f"Stalled for {late:.4f} s, using {time.process_time() - cpu:.4f} s")
    asyncio.get_running_loop().call_later(TICK, _tick, time.monotonic() + TICK, time.process_time())


asyncio.get_running_loop().call_soon(lambda: _tick(time.monotonic(), time.process_time()))
plugin = Plugin(tools=[OutsideTool(load, read_only=True)])
