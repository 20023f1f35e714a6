"""Shorthands for tests under caps."""

import zlib

from tests.harness import say


def compressed(pieces):
    packer = zlib.compressobj(wbits=31)
    return (packer.compress(piece) + packer.flush(zlib.Z_SYNC_FLUSH) for piece in pieces)


async def assert_still_answers(world):
    world.model.script("Still there?", say("Still here."))
    world.discord.mention("Still there?")
    await world.discord.wait_for_post("Still here.")
