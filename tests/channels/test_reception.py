"""Which of Discord's events reach the model."""

import asyncio

import pytest
from discord import MessageType

from tests.harness import REMOVE, say, spawn

UNCONFIGURED = {"channels": {"discord": {"allowFrom": REMOVE, "guilds": REMOVE}}}


def in_guild(scene, rules, **settings):
    return {"channels": {"discord": {"guilds": {str(scene.discord.guild_id): rules}, **settings}}}


async def is_heard(scene, message):
    await scene.drain()
    words = message.text.split("> ")[-1]
    return any(request.latest.endswith(f"): {words}") for request in scene.model.requests)


async def test_a_mention_of_the_bot_or_its_role_or_a_reply_to_it_is_needed(scene):
    discord = scene.discord
    await scene.bot.start()

    assert not await is_heard(scene, chatter := discord.say("Chatter"))
    assert not await is_heard(scene, discord.say("@everyone Lunch"))
    assert not await is_heard(scene, discord.say("To a person", reply_to=chatter))
    assert not await is_heard(scene, discord.mention("A notice", kind=MessageType.pins_add))
    assert await is_heard(scene, discord.mention("By name"))
    assert await is_heard(scene, discord.mention("By role", as_role=True))
    assert await is_heard(scene, discord.say("In reply", reply_to=discord.posts()[0]))


async def test_one_check_keeps_a_stranger_from_messages_commands_suggestions_and_buttons(scene, logged):
    discord, stranger = scene.discord, scene.discord.stranger
    scene.model.script("Plan", spawn("Look", label="Secret plan"), say("Never said"))
    scene.model.script("Look", say("Found", gate=asyncio.Event()))
    await scene.bot.start({"agents": {"defaults": {"budget": {"modelCallsPerRun": 1}}}})
    discord.mention("Plan")
    notice = await discord.wait_for_post("stopped")
    await scene.model.wait_for("Look")

    discord.mention("Hi", by=stranger)
    discord.mention("/stop", by=stranger)
    for interaction in (
        await discord.slash("stop", by=stranger),
        await discord.slash("help", discord.dm(stranger)),
        await discord.click(notice, "Continue", by=stranger),
    ):
        assert (await interaction.reply("cannot use this bot")).ephemeral
    assert await discord.autocomplete("subagents kill", by=stranger, target="") == {}
    assert any("Secret plan" in name for name in await discord.autocomplete("subagents kill", target=""))

    assert [task.status for task in await scene.bot.tasks()] == ["running"]
    assert (discord.posts(), len(scene.model.requests)) == ([notice], 2)
    assert f'add "{stranger.id}" to channels.discord.guilds.{discord.guild_id}.users' in "\n".join(logged)


@pytest.mark.parametrize("owned_by", ["owner", "team", "config"])
async def test_until_access_is_configured_only_owners_are_heard(scene, owned_by):
    discord = scene.discord
    discord.team = [discord.add_user("colleague"), discord.member] if owned_by == "team" else []
    named = {"commands": {"ownerAllowFrom": [str(discord.member.id)]}} if owned_by == "config" else {}
    await scene.bot.start(UNCONFIGURED | named)

    for person in (discord.owner, discord.member):
        owns = (person is discord.owner) == (owned_by == "owner")
        assert await is_heard(scene, discord.mention(f"Here is {person.name}", by=person)) == owns
        assert await is_heard(scene, discord.say_in_dm(f"Privately {person.name}", by=person)) == owns


async def test_of_a_team_only_admins_and_developers_who_have_joined_are_owners(scene):
    discord = scene.discord
    cases = [
        ({"role": "admin"}, True),
        ({"role": "developer"}, True),
        ({"role": "read_only"}, False),
        ({"role": "a role of next year"}, False),
        ({"membership_state": 1}, False),
    ]
    discord.team = [discord.add_user(f"colleague{number}") for number in range(len(cases))]
    discord.team_fields = {user.id: fields for user, (fields, _) in zip(discord.team, cases, strict=True)}
    await scene.bot.start(UNCONFIGURED)

    for person, (_, owns) in zip(discord.team, cases, strict=True):
        assert await is_heard(scene, discord.mention(f"Here is {person.name}", by=person)) == owns


async def test_a_role_admits_its_holders_to_messages_and_commands(scene):
    discord = scene.discord
    holder = discord.add_user("holder", roles=[role := discord.add_role("staff")])
    await scene.bot.start(in_guild(scene, {"users": REMOVE, "roles": [str(role.id)]}))

    assert await is_heard(scene, discord.mention("With it", by=holder))
    assert not await is_heard(scene, discord.mention("Without it", by=discord.member))
    assert "Mention me" in (await (await discord.slash("help", by=holder)).reply()).text


async def test_a_thread_follows_its_channel_also_when_discord_py_does_not_know_it(scene):
    discord = scene.discord
    allowed, shut = discord.start_thread("a"), discord.start_thread("b", discord.add_text_channel("other"))
    discord.archive(allowed)
    await scene.bot.start(in_guild(scene, {"channels": {str(discord.general.id): {}}}))
    allowed.archived = False  # with no event to say so

    assert not await is_heard(scene, discord.mention("Shut out", shut))
    discord.mention("Let in", allowed)
    assert await discord.wait_for_post(channel=allowed)


async def test_other_bots_are_ignored_by_default(scene):
    robot = scene.discord.add_user("robot", bot=True)
    await scene.bot.start(in_guild(scene, {"users": REMOVE}))

    assert not await is_heard(scene, scene.discord.mention("Beep", by=robot))


async def test_bots_get_five_rounds_until_a_person_who_is_heard_speaks(scene):
    discord = scene.discord
    robot = discord.add_user("robot", bot=True)
    await scene.bot.start(in_guild(scene, {"users": [str(robot.id), str(discord.owner.id)]}, allowBots=True))

    heard = [await is_heard(scene, discord.mention(f"Beep {number}", by=robot)) for number in range(6)]
    assert heard == [True] * 5 + [False]
    discord.say("Go on", by=discord.stranger)
    assert not await is_heard(scene, discord.mention("After a stranger", by=robot))
    discord.say("Go on")
    assert await is_heard(scene, discord.mention("After the owner", by=robot))


async def test_the_bot_never_hears_itself(scene):
    await scene.bot.start(in_guild(scene, {"users": REMOVE, "requireMention": False}, allowBots=True))
    scene.discord.say("Hi")
    await scene.discord.wait_for_post()
    await scene.drain()

    assert len(scene.model.requests) == 1
