"""Which messages are for the bot, and who may give it commands."""

from bot.channels.discord import message_context
from tests.harness import spawn
from tests.harness.acting import hold, slash
from tests.harness.progress import delegate, hurry
from tests.harness.requests_seen import request_with
from tests.harness.waiting import PATIENCE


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


async def start_with_a_clerk_for_staff(scene):
    """Returns one of the staff. Their agent answers to "clerk", and everybody else's to "claw"."""
    discord = scene.discord
    holder = discord.add_user("holder", roles=[staff := discord.add_role("staff")])
    clerk = {"model": "scripted/cheap", "groupChat": {"mentionPatterns": ["clerk"]}}
    match = {"channel": "discord", "guildId": str(discord.guild_id), "roles": [str(staff.id)]}
    await scene.bot.start(
        {
            "channels": {"discord": {"guilds": {str(discord.guild_id): {"roles": [str(staff.id)]}}}},
            "messages": {"groupChat": {"mentionPatterns": ["claw"]}},
            "agents": {"entries": {"main": {}, "clerk": clerk}},
            "bindings": [{"agentId": "clerk", "match": match}],
        }
    )
    await scene.drain()
    return holder


async def test_a_missed_message_is_held_against_the_patterns_of_its_authors_agent(scene):
    discord = scene.discord
    await scene.bot.skip(-3 * 3600)
    holder = await start_with_a_clerk_for_staff(scene)
    await scene.bot.stop()
    await scene.bot.skip(3 * 3600)
    discord.say("Long ago, clerk", by=holder, age=7200)
    discord.say("Long ago, claw", by=holder, age=7100)
    discord.say("Long ago, claw, again", by=holder, age=7000)
    discord.say("Hey clerk", by=holder)
    for _ in range(20):  # so that it is not among the recent talk, whose authors are looked up anyway
        discord.say("Chatter", by=discord.stranger)
    await scene.bot.start()

    assert (await request_with(scene, "Hey clerk")).model == "cheap"
    assert "missed a message" in (await discord.wait_for_post("missed")).text


async def test_talk_from_before_a_restart_may_fit_the_pattern_of_another_agent(scene, monkeypatch):
    monkeypatch.setattr(message_context, "HISTORY_TIMEOUT_SECONDS", PATIENCE)
    holder = await start_with_a_clerk_for_staff(scene)
    scene.discord.say("My cat broke a claw", by=holder)
    await scene.drain()
    await scene.bot.stop()
    await scene.bot.start()
    await scene.drain()

    scene.discord.say("Hey clerk", by=holder)
    assert "): My cat broke a claw" in (await request_with(scene, "Hey clerk")).latest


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
    await scene.bot.start()
    await scene.discord.until(lambda: scene.discord.commands.get(None))
    await scene.bot.stop()
    await scene.bot.start({"commands": {"native": False, "text": False}})

    await scene.discord.until(lambda: not scene.discord.commands[None])
    scene.discord.mention("/status")
    await scene.model.wait_for_input("/status")
