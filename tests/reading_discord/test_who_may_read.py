"""`discord_read` reads only what the asker, and everyone who will see the answer, may read."""

import random
from itertools import chain, combinations

import discord as discord_py
import pytest

from bot.channels.discord import viewers
from tests.harness import call, say, spawn
from tests.harness.acting import ask, slash
from tests.harness.discord.entities import Channel, Role, User, permission_bits
from tests.reading_discord.acting import REFUSED, fill, link_to, read, read_all, restricted
from tests.turns.scripts import Script


async def readable(scene, places, **where):
    """Returns the names of the places that can be read from there. Each other one gets the same refusal."""
    results = await read_all(scene, *({"target": f"<#{it.id}>"} for it in places), **where)
    assert all(
        f"said in {it.name}" in result or result == REFUSED
        for it, result in zip(places, results, strict=True)
    ), results
    return {it.name for it, result in zip(places, results, strict=True) if result != REFUSED}


def with_talk(discord, *places):
    for place in places:
        fill(place, discord.owner, [f"said in {place.name}"])
    return places


async def test_each_place_reads_what_all_its_viewers_can(scene):
    discord, member = scene.discord, scene.discord.member
    staff_role, leads_role = discord.add_role("staff"), discord.add_role("leads")
    member.roles.append(staff_role)
    staff, leads = (
        restricted(discord, "staff", staff_role, leads_role),
        restricted(discord, "leads", leads_role),
    )
    pair, adults = restricted(discord, "pair", member), discord.add_text_channel("adults")
    adults.nsfw = True
    topic = discord.start_thread("topic", staff)
    ours = discord.start_thread("ours", by=member, private=True)
    theirs = discord.start_thread("theirs", by=discord.stranger, private=True)
    places = with_talk(
        discord, discord.general, staff, leads, pair, adults, topic, ours, theirs, discord.dm(member)
    )
    await scene.bot.start()

    assert await readable(scene, places) == {"general"}
    assert await readable(scene, places, channel=staff, by=member) == {"general", "staff", "topic"}
    assert await readable(scene, places, channel=topic, by=member) == {"general", "staff", "topic"}
    assert await readable(scene, places, channel=leads) == {"general", "staff", "topic", "leads"}
    assert await readable(scene, places, channel=pair, by=member) == {"general", "staff", "topic", "pair"}
    assert await readable(scene, places, channel=adults, by=member) == {"general", "adults"}
    assert await readable(scene, places, channel=ours, by=member) == {"general", "ours"}
    in_dm = {"general", "staff", "topic", "pair", "ours", "dm-member"}
    assert await readable(scene, places, channel=discord.dm(member), by=member) == in_dm
    assert "dm-member" not in await readable(scene, places, channel=discord.dm(discord.owner))

    member.roles.clear()
    assert await readable(scene, places, channel=pair, by=member) == {"general", "pair"}
    member.is_in_guild = False
    assert await readable(scene, places, channel=discord.dm(member), by=member) == {"dm-member"}


async def test_a_hidden_place_cannot_be_told_from_one_that_does_not_exist(scene):
    discord = scene.discord
    secret, thread = restricted(discord, "layoffs"), discord.start_thread("plans", private=True)
    (message,) = fill(secret, discord.owner, ["the budget is cut"])
    fill(thread, discord.owner, ["the budget is gone"] * 30, age=60, step=0.1)
    fill(discord.general, discord.owner, ["the budget is fine"], age=7200)
    with_talk(discord, restricted(discord, "dev"), discord.add_text_channel("dev"))
    await scene.bot.start()

    targets = (
        "#layoffs",
        "#plans",
        "#nothing",
        link_to(message),
        str(secret.id + 1),
        f"user:{discord.owner.id}",
    )
    tries = [
        {"target": it} | more for it in targets for more in ({}, {"action": "list-pins"}, {"query": "budget"})
    ]
    assert set(await read_all(scene, *tries)) == {REFUSED}
    hits, hidden, absent, namesake, with_threads = await read_all(
        scene, {"query": "budget"}, {"query": "cut"}, {"query": "zebra"}, {"target": "#dev"}, {"after": "1d"}
    )
    assert "[1 matching message, " in hits
    assert "budget is fine" in hits
    assert hidden == absent
    assert "said in dev" in namesake
    assert "plans" not in with_threads
    assert "is cut" in await read(scene, discord.dm(discord.owner), query="cut")


async def test_another_servers_channel_is_not_read_in_a_server(scene):
    discord = scene.discord
    foreign = Channel("foreign", discord_py.ChannelType.text, discord.guild_id + 1)
    await scene.bot.start({"channels": {"discord": {"guilds": {"*": {}}}}})
    await scene.drain()
    discord.channels[foreign.id] = foreign
    discord.other_guild_ids.add(foreign.guild_id)
    places = with_talk(discord, foreign)

    assert not await readable(scene, places)
    assert await readable(scene, places, channel=discord.dm(discord.owner)) == {"foreign"}


async def test_the_config_keeps_places_unread(scene):
    discord = scene.discord
    off, unlisted = discord.add_text_channel("off"), discord.add_text_channel("unlisted")
    places = with_talk(discord, discord.general, off, unlisted, discord.start_thread("below", off))
    channels = {str(discord.general.id): {}, str(off.id): {"enabled": False}}
    await scene.bot.start(
        {"channels": {"discord": {"guilds": {str(discord.guild_id): {"channels": channels}}}}}
    )

    assert await readable(scene, places, channel=discord.dm(discord.owner)) == {"general"}
    assert "[1 matching message" in await read(scene, query="said")


def with_actions(**actions):
    return {"channels": {"discord": {"actions": actions}}}


@pytest.mark.parametrize(
    ("config", "left"),
    [
        (with_actions(messages=False), {"pins", "search"}),
        (
            {
                "channels": {
                    "discord": {
                        "actions": {"pins": False},
                        "accounts": {"default": {"actions": {"search": False}}},
                    }
                }
            },
            {"send", "history", "link"},
        ),
        ({"tools": {"message": {"actions": {"allow": ["send"]}}}}, {"send"}),
        ({"tools": {"message": {"actions": {"allow": ["search"]}}}}, {"search"}),
        ({"tools": {"deny": ["message"]}}, set()),
        (
            {"tools": {"deny": ["message"], "alsoAllow": ["discord_read"]}},
            {"history", "link", "pins", "search"},
        ),
    ],
)
async def test_what_limits_reading_in_openclaw_does_so_here(scene, config, left):
    (message,) = fill(scene.discord.add_text_channel("dev"), scene.discord.owner, ["the plan"])
    message.pinned = True
    await scene.bot.start(config)

    calls = {
        "history": {"target": "#dev"},
        "link": {"target": link_to(message)},
        "pins": {"action": "list-pins", "target": "#dev"},
        "search": {"action": "read", "query": "plan"},
    }
    results = await read_all(scene, *calls.values())
    assert {name for name, it in zip(calls, results, strict=True) if "the plan" in it} == left - {"send"}
    offered = scene.model.requests[0].tools
    assert ("message" in offered, "discord_read" in offered) == ("send" in left, bool(left - {"send"}))


async def test_while_no_server_is_listed_only_an_owner_reads_one(scene):
    discord = scene.discord
    places = with_talk(discord, discord.general)
    del scene.bot.config["channels"]["discord"]["guilds"]
    await scene.bot.start()

    assert await readable(scene, places, channel=discord.dm(discord.owner)) == {"general"}
    assert not await readable(scene, places, channel=discord.dm(discord.member), by=discord.member)


@pytest.mark.parametrize("is_alone", [True, False])
async def test_dms_that_share_a_conversation_read_nothing(scene, is_alone):
    discord = scene.discord
    with_talk(discord, restricted(discord, "staff"))
    only_owner = {"channels": {"discord": {"allowFrom": [str(discord.owner.id)]}}} if is_alone else {}
    await scene.bot.start({"session": {"dmScope": "main"}} | only_owner)

    result = await read(scene, discord.dm(discord.owner), target="#staff")
    assert ("said in staff" if is_alone else "dmScope") in result


async def test_a_sub_agent_and_a_job_have_the_readers_of_their_conversation(scene):
    discord = scene.discord
    with_talk(discord, restricted(discord, "staff"), discord.add_text_channel("dev"))
    await scene.bot.start()
    steps = (
        call("discord_read", {"target": "#staff"}),
        call("discord_read", {"target": "#dev"}),
        say("NO_REPLY"),
    )
    for task in ("As a child", "As a job"):
        scene.model.script(task, *steps)

    await ask(
        scene,
        call("cron", {"action": "add", "name": "digest", "every": "1d", "task": "As a job"}),
        spawn("As a child"),
        say("NO_REPLY"),
    )
    await slash(scene, "cron run", job="digest")
    for task in ("As a child", "As a job"):
        assert (await scene.model.wait_for(task, 1)).tool_results == [REFUSED]
        assert "said in dev" in (await scene.model.wait_for(task, 2)).tool_results[0]


@pytest.mark.parametrize("transport", ["gateway", "embedded"])
async def test_a_script_reads_what_those_who_get_its_answer_can(scene, transport):
    discord = scene.discord
    with_talk(discord, restricted(discord, "staff"))
    script = await Script(scene, transport).start(
        {"channels": {"slack": {"url": discord.url.replace("http", "json")}}}
    )

    async def result_with(*flags):
        cue = f"Digest {len(scene.model.requests)}."
        scene.model.script(cue, call("discord_read", {"target": "#staff"}), say("NO_REPLY"))
        await script(cue, *flags)
        return (await scene.model.wait_for(cue, 1)).tool_results[0]

    assert "said in staff" in await result_with()
    assert "said in staff" in await result_with("--deliver", "--reply-to", "#staff")
    assert "said in staff" in await result_with("--deliver", "--reply-to", f"user:{discord.owner.id}")
    assert await result_with("--deliver", "--reply-to", "#general") == REFUSED
    assert await result_with("--deliver", "--reply-to", f"user:{discord.member.id}") == REFUSED
    assert await result_with("--to", "#general") == REFUSED
    assert await result_with("--to", f"user:{discord.member.id}") == REFUSED
    assert "another service" in await result_with("--deliver", "--reply-channel", "slack")


def test_the_check_of_roles_agrees_with_trying_every_member():
    """discord.py works out each possible member's permissions, in random servers."""
    chance, names = random.Random(17), ("view_channel", "read_message_history")
    state, verdicts = discord_py.Client(intents=discord_py.Intents.none())._connection, set()

    def some(choices, odds):
        return [it for it in choices if chance.random() < odds]

    for _ in range(300):
        everyone = Role("@everyone", permission_bits(some(names, 0.8)))
        roles = [Role("", permission_bits(some(names, 0.2) + some(["administrator"], 0.1))) for _ in range(4)]
        named, other = User("named"), User("other")
        channels = [Channel("", discord_py.ChannelType.text, everyone.id) for _ in range(2)]
        for channel in channels:
            for target in some([everyone, *roles, named], 0.4):
                channel.overwrites[target] = {name: chance.random() < 0.6 for name in some(names, 0.6)}
        payloads = {
            "roles": [it.payload() for it in (everyone, *roles)],
            "channels": [it.payload() for it in channels],
        }
        guild = discord_py.Guild(data={"id": everyone.id, **payloads}, state=state)
        here, there = (guild.get_channel(it.id) for it in channels)

        shut_out = set()
        for user in (named, other):
            for user.roles in chain(*(combinations(roles, size) for size in range(5))):
                member = discord_py.Member(data=user.member_payload(), guild=guild, state=state)
                if here.permissions_for(member).view_channel and not viewers.can_read(member, there):
                    shut_out.add(user.id)
        expected = None if other.id in shut_out else shut_out
        assert viewers.members_to_check(here, there, bot_id=0) == expected
        verdicts.add((expected and len(expected)) or repr(expected))
    assert len(verdicts) == 3
