"""Changing who can view a channel, and looking at what each place can reach."""

import asyncio

from tests.harness import call, say, together
from tests.harness.acting import ask


def read(path):
    return call("read", {"path": str(path)})


def write(path, content="Written"):
    return call("write", {"path": str(path), "content": content})


def folder(scene, key):
    return scene.bot.state_dir / "agents/main/private" / key


def folder_of(scene, channel):
    return folder(scene, f"channel-{channel.id}")


async def results(scene, *calls, **where):
    request = await ask(scene, together(*calls), say("NO_REPLY"), **where)
    await scene.bot.settle()
    return request.tool_results


async def result(scene, one_call, **where):
    return (await results(scene, one_call, **where))[0]


async def attach(scene, channel, name="pay.csv", content=b"WALNUT"):
    """Returns the file's path in its audience's folder."""
    message = scene.discord.mention("Look", channel, files={name: content})
    await scene.model.wait_for_input(path := f"attachments/{message.id}/{name}")
    await scene.bot.settle()
    return path


def set_public(scene, channel, is_public):
    discord = scene.discord
    hidden = {discord.everyone: {"view_channel": False}, discord.bot: {"view_channel": True}}
    discord.update_channel(channel, overwrites={} if is_public else hidden)


async def known_as(scene, channel, *, public):
    """Waits until every process knows it, and no file is left to move."""
    copies = [it.config.places for it in (scene.bot.services, scene.bot.worker) if it]
    await scene.bot.until(
        lambda _: all(
            (str(channel.id) in it.guild_of_public_channel) == public and not it.unsorted for it in copies
        )
    )
    await asyncio.sleep(0)


async def restrict(scene, channel):
    set_public(scene, channel, False)
    await known_as(scene, channel, public=False)


def holders(top, word):
    """The store is left out: opening it would release this process's locks."""
    found = (
        it for it in top.rglob("*") if it.is_file() and ".sqlite3" not in it.name and "locks" not in it.parts
    )
    return sorted(str(it.relative_to(top)) for it in found if word.encode() in it.read_bytes())
