"""A missing permission is named, and what it held back can still be had."""

import pytest

from tests.harness import spawn
from tests.harness.acting import hold, slash
from tests.harness.progress import delegate


@pytest.mark.parametrize(
    ("permission", "name"),
    [
        ("send_messages", "Send Messages"),
        ("view_channel", "View Channel"),
        ("send_messages_in_threads", "Send Messages in Threads"),
    ],
)
async def test_the_asker_is_told_once_in_a_dm_and_retry_posts_all_in_order(scene, permission, name):
    discord, parts = scene.discord, [letter * 1500 for letter in "ab"]
    place = discord.start_thread("topic", private=True) if "threads" in permission else discord.general
    gate = hold(scene, "Tell me", "\n\n".join(parts))
    await scene.bot.start()
    discord.mention("Tell me", place)
    await scene.model.wait_for("Tell me")
    discord.set_permissions(discord.general, **{permission: False})
    gate.set()
    await scene.bot.settle()

    (note,) = discord.posts()
    assert note.channel is discord.dm(discord.owner)
    assert f"**{name}** permission" in note.text

    for allowed in (False, True, True):
        discord.set_permissions(discord.general, **{permission: allowed})
        await (await discord.click(note, "Retry")).reply()
        await scene.bot.settle()
    assert [post.text for post in discord.posts(channel=place)] == parts


async def test_a_result_that_was_refused_is_shown_by_info_with_the_permission(scene):
    discord, gate = scene.discord, hold(scene, "Look", "Found")
    await scene.bot.start()
    await delegate(scene, spawn("Look"))
    discord.owner.accepts_dms = False
    discord.set_permissions(discord.general, send_messages=False)
    gate.set()
    await scene.bot.settle()

    assert "**Send Messages** permission" in await slash(scene, "subagents info", target="1")
    info = await (await discord.slash("subagents info", target="1")).reply()
    discord.set_permissions(discord.general, send_messages=True)
    await (await discord.click(info, "Retry")).reply()
    await scene.bot.settle()
    assert len(discord.posts("Relayed: Found")) == 1


async def test_retry_works_for_a_member_who_is_not_heard_in_dms(scene):
    discord, gate = scene.discord, hold(scene, "Tell me", "Told")
    await scene.bot.start({"channels": {"discord": {"allowFrom": []}}})
    discord.mention("Tell me", by=discord.member)
    await scene.model.wait_for("Tell me")
    discord.set_permissions(discord.general, send_messages=False)
    gate.set()
    note = await discord.wait_for_post("cannot post", discord.dm(discord.member))
    discord.set_permissions(discord.general, send_messages=True)

    await discord.click(note, "Retry")

    assert (await discord.wait_for_post("Told")).channel is discord.general


async def test_a_forum_post_does_not_fall_back_to_its_forum(scene):
    discord, gate = scene.discord, hold(scene, "Tell me", "Told")
    post = discord.start_thread("Question", forum := discord.add_forum("help"))
    await scene.bot.start()
    discord.mention("Tell me", post)
    await scene.model.wait_for("Tell me")
    discord.set_permissions(forum, send_messages_in_threads=False)
    gate.set()

    note = await discord.wait_for_post("cannot post", discord.dm(discord.owner))

    assert f"/{post.id}" in note.text
    assert "**Send Messages in Threads**" in note.text
