"""The process from which every bot is forked. Importing this makes it ready, so the tests never do."""

import asyncio
import gc
import os
import sys
import threading
from importlib import import_module

import uvloop
from loguru import logger

from bot.channels import cards, streaming
from bot.channels.discord import cursor
from bot.config.loading import config_from
from bot.gateway import serving
from bot.gateway.wiring import open_gateway
from bot.runtime import copier, pacing, sender
from bot.schedules import firing
from storage.sqlite.link import SqliteLink
from storage.topics import Topic
from tests.harness import open_scene, say, spawn
from tests.harness.launcher import discord_py_pointed_at
from tests.proofs import points

PAUSES = {
    streaming: {"FIRST_PAUSE": 0.01, "TICK": 0.005},
    cards: {"FIRST_PAUSE": 0, "TICK": 0.01},
    pacing: {"PLACE_PAUSE": 0.002, "OVERALL_PAUSE": 0.005},
    sender: {"FIRST_PAUSE": 0.005},
    copier: {"PAUSE_SECONDS": 0.1},
    cursor: {"SAVE_AFTER_SECONDS": 0.1},
    firing: {"SHORTEST_INTERVAL": 2},  # by which a crash in the middle of a firing delays it
}


def run(discord_url, home, state_dir, config, env, log_path, sabotage):
    """The gateway, in a fresh fork. Reading arguments and JSON5 would be a third of its start."""
    os.chdir(home)
    os.environ.clear()
    os.environ.update(env)
    with log_path.open("ab") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    points.lay(points.Fuse(home))
    _overlook_stops_by_others()
    if sabotage:
        sabotage()
    with discord_py_pointed_at(discord_url):
        uvloop.run(serving.serve(config_from(config, state_dir=state_dir, environ=env), open_gateway))


def _overlook_stops_by_others():
    """Holds open the moment in which only the fence stands between a stopped run and the store."""
    watch = SqliteLink.watch
    SqliteLink.watch = lambda link, wake: watch(link, lambda topics: wake({*topics} - {Topic.FENCES}))


async def _rehearse():
    """Much is imported or built only at its first use, and each fork would do that again."""
    async with open_scene() as scene:
        scene.model.script("Rehearse", spawn("Warm up"), say("Begun"))
        await scene.bot.start()
        scene.discord.mention("Rehearse")
        await scene.discord.wait_for_post("Relayed")
        await scene.bot.settle()


for module, pauses in PAUSES.items():
    for name, seconds in pauses.items():
        assert hasattr(module, name), f"{module.__name__} has no {name}"
        setattr(module, name, seconds)
import_module("pytest")  # each fork imports the main module of the process that asked for it
serving._say_how_commands_run = lambda _: asyncio.sleep(0)  # it starts a sandbox, for one line in the log
logger.remove()
asyncio.run(_rehearse())
assert threading.active_count() == 1, f"A fork would lose {threading.enumerate()}"
gc.collect()
gc.freeze()
