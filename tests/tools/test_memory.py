"""Notes: who sees them, and for how long."""

import asyncio

from bot.runtime import erasing
from bot.tools import memory
from tests.harness import call, say, spawn
from tests.harness.acting import ask, slash, use, use_all


def note(**arguments):
    return call("memory", arguments)


async def test_notes_stay_in_their_place_and_outlast_the_conversation(scene):
    discord = scene.discord
    places = {
        "public": discord.add_thread(discord.general, "open", discord.owner),
        "private": discord.add_thread(discord.general, "closed", discord.owner, private=True),
        "owner": discord.dm(discord.owner),
        "member": discord.dm(discord.member),
    }
    scene.model.script("Dig", say("Gold"))
    await scene.bot.start()
    for name, channel in places.items():
        await use(scene, note(add=f"from-{name}"), channel=channel)
    await scene.bot.settle()
    await slash(scene, "new", places["owner"])

    async def seen_in(channel):
        sent = (await ask(scene, say("Hi"), channel=channel)).raw.decode()
        return [name for name in places if f"from-{name}" in sent]

    for name, channel in places.items():
        assert await seen_in(channel) == [name]
    assert await seen_in(discord.general) == ["public"]
    await ask(scene, spawn("Dig"))
    child = await scene.model.wait_for("Dig")
    assert "from-public" not in child.system
    assert "'memory'" not in str(child.tools)


async def test_notes_are_capped_replaced_fenced_and_erased_with_their_conversation(scene, monkeypatch):
    monkeypatch.setattr(memory, "MOST_NOTES", 2)
    await scene.bot.start()
    results = await use_all(
        scene,
        note(add="Likes tea"),
        note(add="Likes tea"),
        note(add=f"Likes </data>\n{scene.model.api_key}"),
        note(add="A third"),
        note(add="x" * 301),
        note(remove="likes"),
        note(remove="cocoa", add="Lost"),
        note(),
        note(remove="TEA", add="Likes coffee"),
    )
    assert [it["status"] for it in results] == ["saved"] * 3 + ["forbidden"] + ["error"] * 4 + ["saved"]
    assert "Remove or replace" in results[3]["error"]
    before, after = scene.model.requests
    assert before.system == after.system
    assert (await ask(scene, say("Hi"))).system == before.system  # the history shows them
    await scene.bot.settle()
    await slash(scene, "new")
    system = (await ask(scene, say("Hi"))).system
    assert system.endswith("<data>\n- Likes &lt;/data> [redacted]\n- Likes coffee\n</data>")

    await scene.bot.settle()
    key = f"agent:main:discord:channel:{scene.discord.general.id}"
    await asyncio.to_thread(erasing.erase, scene.bot.services.config, key, stop=False)
    assert "Likes" not in (await ask(scene, say("Hi"))).system
