"""For tests of drafts, cards and pings."""

import asyncio

from bot.channels import cards, streaming
from bot.runtime import pacing, sender
from tests.harness.model.steps import say, together


def hurry(monkeypatch):
    """Shrink the pauses before and between drafts, cards and their edits."""
    for module, names in {
        streaming: ("FIRST_PAUSE", "TICK"),
        cards: ("FIRST_PAUSE", "TICK", "PAUSE_AFTER_FAULT"),
        pacing: ("PLACE_PAUSE", "OVERALL_PAUSE"),
        sender: ("FIRST_PAUSE",),
    }.items():
        for name in names:
            monkeypatch.setattr(module, name, 0.005)


async def delegate(scene, *spawns, words="NO_REPLY", by=None):
    """Have the agent start these tasks and say `words`. It will relay their results."""
    scene.model.script("Delegate", together(*spawns), say(words))
    scene.discord.mention("Delegate", by=by)
    await scene.model.wait_for("Delegate", 1)


def halting(first, rest, **delivery):
    """A reply that stops after `first` until its `midway` is set."""
    half = max(len(first), len(rest))
    return say(first.rjust(half) + rest.ljust(half), midway=asyncio.Event(), **delivery)
