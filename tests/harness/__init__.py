"""Runs the real bot against a loopback Discord and a scripted model, for tests and benchmarks.

async with open_world() as world:
    world.model.script("Plan the trip", spawn("Find flights"), say("Started."))
    world.model.script("Find flights", say("Two flights found"))
    await world.bot.start()
    world.discord.mention("Plan the trip")
    await world.discord.wait_for_post("Relayed: Two flights found")
"""

from tests.harness.config import REMOVE
from tests.harness.discord.server import loopback_discord
from tests.harness.discord.traffic import (
    ALWAYS,
    ANY,
    CREATE_THREAD,
    DELETE,
    EDIT,
    HISTORY,
    SEND,
    SYNC_COMMANDS,
    TYPING,
)
from tests.harness.model.server import scripted_model
from tests.harness.model.steps import attempts, call, fail, relay, say, spawn, together
from tests.harness.waiting import NeverHappened, eventually
from tests.harness.world import World, open_scene, open_world

__all__ = [
    "ALWAYS",
    "ANY",
    "CREATE_THREAD",
    "DELETE",
    "EDIT",
    "HISTORY",
    "REMOVE",
    "SEND",
    "SYNC_COMMANDS",
    "TYPING",
    "NeverHappened",
    "World",
    "attempts",
    "call",
    "eventually",
    "fail",
    "loopback_discord",
    "open_scene",
    "open_world",
    "relay",
    "say",
    "scripted_model",
    "spawn",
    "together",
]
