"""Results, files and histories reach another place only if its people could view the one they came from."""

import pytest

from storage import outbox
from storage.owners import GATEWAY
from tests.audiences.acting import attach, restrict, result, results, write
from tests.harness import ALWAYS, SEND, call, say, spawn
from tests.harness.acting import ask, hold, subagent_defaults


@pytest.mark.parametrize("when", ["at work", "while the post waits"])
async def test_a_result_stays_out_of_the_reports_channel_once_its_own_is_restricted(scene, when):
    discord, reports = scene.discord, scene.discord.add_text_channel("reports")
    finish = hold(scene, "Count", "Nine")
    scene.model.script("Begin", spawn("Count"), say("On it"))
    await scene.bot.start(subagent_defaults(announceTo=str(reports.id)))
    discord.mention("Begin")
    await discord.wait_for_post("On it")
    if when == "while the post waits":
        discord.faults.refuse(SEND, 503, channel=reports, times=ALWAYS)
        finish.set()
        await discord.wait_for_call(SEND, reports)
    await restrict(scene, discord.general)
    finish.set()

    assert (await discord.wait_for_post("Nine")).channel is discord.general
    assert not discord.posts(channel=reports)


async def test_message_takes_a_restricted_channels_file_only_to_the_askers_dm(scene):
    discord, staff = scene.discord, scene.discord.add_text_channel("staff", private=True)
    await scene.bot.start()
    await result(scene, write("open.md"))
    await result(scene, write("closed.md"), channel=staff)

    def send(path, target):
        return call("message", {"target": target, "media": str(path)})

    general, dm = f"channel:{discord.general.id}", f"user:{discord.owner.id}"
    sends = send("closed.md", general), send(scene.bot.workspace / "open.md", general), send("closed.md", dm)
    refused, *_ = await results(scene, *sends, channel=staff)

    assert "cannot view this one" in refused
    sent = {(post.channel, file.filename) for post in discord.posts() for file in post.attachments}
    assert sent == {(discord.general, "open.md"), (discord.dm(discord.owner), "closed.md")}


async def test_session_tools_read_only_what_the_people_here_can_view(scene):
    discord = scene.discord
    staff, dm = discord.add_text_channel("staff", private=True), discord.dm(discord.owner)
    words = {discord.general: "pecan ALMOND", staff: "pecan WALNUT", dm: "pecan CASHEW"}
    await scene.bot.start({"tools": {"sessions": {"visibility": "all"}}})
    for place, said in words.items():
        await ask(scene, say(said), channel=place)
        await scene.bot.settle()
    keys = [f"agent:main:discord:channel:{it.id}" for it in (discord.general, staff)]
    looks = [call("sessions_history", {"sessionKey": key}) for key in keys]
    looks.append(call("sessions_search", {"query": "pecan"}))

    for place, visible in zip(words, (1, 2, 3), strict=True):
        *histories, found = await results(scene, *looks, channel=place)
        assert [it in found for it in ("ALMOND", "WALNUT", "CASHEW")] == [it < visible for it in range(3)]
        assert ("ALMOND" in histories[0], "WALNUT" in histories[1]) == (True, visible > 1)


async def test_a_post_that_waits_keeps_a_file_that_moves(scene):
    discord = scene.discord
    await scene.bot.start()
    path = await attach(scene, discord.general)
    discord.faults.refuse(SEND, 503, channel=discord.general, times=ALWAYS)
    await ask(scene, say(f"Here it is\nMEDIA:{path}"))
    await scene.bot.until(lambda tx: any(it.failing_since for it in outbox.next_in_each_place(tx, GATEWAY)))
    await restrict(scene, discord.general)
    discord.faults.clear()
    await scene.bot.settle()

    assert "pay.csv" in discord.posts("Here it is")[0].files
