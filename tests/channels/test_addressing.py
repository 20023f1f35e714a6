"""Which messages are for the bot, and who may give it commands."""

from tests.harness import SYNC_COMMANDS, spawn
from tests.harness.acting import hold, slash
from tests.harness.progress import delegate, hurry


async def is_answered(scene, text, channel=None, **details):
    before = len(scene.model.requests)
    scene.discord.say(text, channel, **details)
    await scene.drain()
    return len(scene.model.requests) > before


async def test_a_message_that_mentions_only_others_is_talk(scene):
    discord = scene.discord
    lobby, crew = discord.add_text_channel("lobby"), discord.add_role("crew")
    channels = {"*": {}, str(lobby.id): {"ignoreOtherMentions": False}}
    rules = {"requireMention": False, "ignoreOtherMentions": True, "channels": channels}
    await scene.bot.start({"channels": {"discord": {"guilds": {str(discord.guild_id): rules}}}})

    assert not await is_answered(scene, f"Lunch, {discord.member.mention}?")
    assert not await is_answered(scene, f"Lunch, {crew.mention}?")
    assert await is_answered(scene, "Anyone?")
    assert "Lunch, @crew?" in scene.model.requests[-1].latest
    assert await is_answered(scene, f"Ask {discord.member.mention}, {discord.bot.mention}")
    assert await is_answered(scene, f"Lunch, {discord.member.mention}?", lobby)


async def test_a_pattern_counts_as_a_mention_from_those_who_are_heard(scene):
    await scene.bot.start({"messages": {"groupChat": {"mentionPatterns": [r"\bclaw\b"]}}})

    assert not await is_answered(scene, "Cats have claws")
    assert not await is_answered(scene, "Hey claw", by=scene.discord.stranger)
    assert await is_answered(scene, "Hey CLAW (.*")
    assert "Hey CLAW (.*" in scene.model.requests[-1].latest


async def test_only_those_listed_use_commands_and_the_buttons_that_do_the_same(scene, monkeypatch):
    hurry(monkeypatch)
    discord = scene.discord
    listed = [str(discord.member.id), str(discord.stranger.id)]
    hold(scene, "Dig")
    await scene.bot.start({"commands": {"allowFrom": {"discord": listed}}})
    await delegate(scene, spawn("Dig"))
    card = await discord.wait_for_post("`#1`")

    for label in ("Stop", "Steer", "Log"):
        await (await discord.click(card, label)).reply("You cannot use")
    assert "You cannot use this bot's commands" in await slash(scene, "stop")
    assert "You cannot use" in await slash(scene, "help", by=discord.stranger)
    assert not await discord.autocomplete("subagents kill", target="")
    discord.mention("/stop")
    discord.mention("/subagents list", by=discord.member)
    await discord.until(discord.replies)

    assert ["Dig" in post.text for post in discord.replies()] == [True]
    assert [task.ended_at for task in await scene.bot.tasks()] == [None]
    assert "Dig" in await slash(scene, "subagents list", by=discord.member)


async def test_slash_and_typed_commands_can_be_switched_off(scene):
    await scene.bot.start({"commands": {"native": False, "text": False}})

    assert (await scene.discord.wait_for_call(SYNC_COMMANDS)).body == []
    scene.discord.mention("/status")
    await scene.model.wait_for_input("/status")
