"""A Discord, a model and a bot, wired together."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.harness.bot_process import ENTRY_POINT, BotProcess
from tests.harness.config import default_config
from tests.harness.discord.server import LoopbackDiscord, loopback_discord
from tests.harness.in_process import InProcessBot
from tests.harness.model.server import ScriptedModel, scripted_model
from tests.harness.waiting import PATIENCE, eventually


@dataclass(repr=False)
class World:
    discord: LoopbackDiscord
    model: ScriptedModel
    bot: BotProcess | InProcessBot

    async def eventually(self, probe, what="the condition", *, within=PATIENCE):
        """Poll for a truthy `probe()`. For Discord or the model, their own `until` is quicker."""
        return await eventually(probe, what, within=within, report=self.report)

    async def drain(self):
        """In a scene: wait until the bot has dealt with all that was said so far, heard or not."""
        # Events are handled in order, and even a refused command is acknowledged.
        await self.discord.slash("help", by=self.discord.stranger)
        # A message may still be fetching its thread's starter or its files, unless the test holds that up.
        names = {it: getattr(it.get_coro(), "__qualname__", "") for it in asyncio.all_tasks()}
        if taking := [task for task, name in names.items() if name.startswith("Intake._take")]:
            await asyncio.wait(taking, timeout=3)
        await self.bot.settle()

    def report(self):
        return self.discord.report() + self.model.report() + self.bot.report()


@asynccontextmanager
async def open_world(entry_point=ENTRY_POINT, bot_type=BotProcess):
    """Yield a World whose bot is configured but not yet started."""
    async with loopback_discord() as discord, scripted_model() as model:
        with TemporaryDirectory(prefix="threadwright-") as home:
            bot = bot_type(Path(home), discord, default_config(discord, model), entry_point)
            world = World(discord, model, bot)
            discord.changes.report = model.changes.report = world.report
            try:
                yield world
            finally:
                await bot.close()


@asynccontextmanager
async def open_scene():
    """Like `open_world`, with the bot inside this process."""
    async with loopback_discord() as discord, scripted_model() as model:
        with TemporaryDirectory(prefix="threadwright-") as state_dir:
            bot = InProcessBot(Path(state_dir), discord, default_config(discord, model))
            scene = World(discord, model, bot)
            discord.changes.report = model.changes.report = scene.report
            try:
                yield scene
            finally:
                await bot.stop()
