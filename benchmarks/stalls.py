"""How long the event loop is kept from its work. An import on a thread does that too, by holding the GIL."""

import os
import re

from benchmarks.timing import ms, start_warm, time_answer
from tests.harness import call, say

FIRST_USES = {
    "prices": "genai_prices.data",
    "web search": "ddgs.ddgs",
    "MCP": "bot.tools.mcp.connection",
    "coding agents": "bot.runtime.acp.work",
    "the browser": "bot.tools.browser.visit",
    "Apprise": "bot.channels.notifying",
}


class Stalls:
    """Installs `benchmarks.watcher`, so make it before the bot starts."""

    def __init__(self, bot):
        self._bot, self._read = bot, 0
        (package := bot.home / "plugins" / "watcher-1.dist-info").mkdir(parents=True)
        (package / "METADATA").write_text("Name: watcher\nVersion: 1\n")
        (package / "entry_points.txt").write_text("[threadwright.plugins]\nwatcher=benchmarks.watcher:plugin")
        bot.env["PYTHONPATH"] += f"{os.pathsep}{package.parent}"

    def longest(self):
        """Since the last call. On a busy machine, only the CPU time is the bot's doing."""
        found = re.findall(r"Stalled for ([\d.]+) s, using ([\d.]+) s", self._bot.log)
        fresh, self._read = found[self._read :], len(found)
        if not fresh:
            return "under 5 ms"
        by_clock, by_cpu = (ms(max(map(float, column))) for column in zip(*fresh, strict=True))
        return f"{by_clock} ({by_cpu} of CPU)"


async def first_use(world):
    stalls = Stalls(world.bot)
    await start_warm(world)
    yield "Longest stall up to the first answer, with the provider's SDK loading", stalls.longest()
    for feature, module in FIRST_USES.items():
        world.model.script(f"Load {module}!", call("load", {"name": module}), say("Loaded."))
        await time_answer(world, f"Load {module}!", "Loaded.", world.discord.add_text_channel("chat"))
        assert world.model.requests[-1].tool_results == ["Loaded."]
        yield f"Longest stall while loading {feature}", stalls.longest()


WORKLOADS = (first_use,)
