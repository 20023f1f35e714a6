"""For tests of drafts, cards and pings."""

import asyncio

from discord.http import HTTPClient

from bot.channels import cards, streaming
from bot.channels.discord import typing_indicator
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


class Typing:
    """Hurries the typing indicator, and notes its requests as they are made, however late they arrive."""

    def __init__(self, scene, monkeypatch):
        self.asked_for = []  # ids of channels
        self._scene = scene
        send_typing = HTTPClient.send_typing

        def noted(client, channel_id):
            self.asked_for.append(channel_id)
            return send_typing(client, channel_id)

        monkeypatch.setattr(HTTPClient, "send_typing", noted)
        monkeypatch.setattr(typing_indicator, "FIRST_PAUSE_SECONDS", 0)
        monkeypatch.setattr(typing_indicator, "RENEW_SECONDS", 0.01)

    async def goes_on_in(self, channel):
        """Another channel's typing serves as the clock."""
        discord = self._scene.discord
        self._scene.model.script("Elsewhere", say("Never", gate=asyncio.Event()))
        discord.mention("Elsewhere", other := discord.add_text_channel("other"))
        await discord.until(lambda: other.typing)
        self.asked_for.clear()
        await discord.until(lambda: self.asked_for.count(other.id) > 4)
        return channel.id in self.asked_for
