import asyncio
from uuid import uuid4

import pytest

from bot.runtime import due_jobs
from bot.runtime.restoring import drop_unfinished
from storage import schedules
from tests.coding_agents.acting import reload
from tests.harness import SEND, call, fail, say
from tests.harness.acting import hold, slash, statuses
from tests.harness.mcp_server import build, serving

HOUR = 3600


async def schedule(scene, task="Count the stock", by=None, then=(), **when):
    arguments = {"action": "add", "task": task, "name": "Stock"} | (when or {"every": "1h"})
    scene.model.script(cue := f"Plan {uuid4()}", call("cron", arguments), say("Set"), *then, relays=not then)
    scene.discord.mention(cue, by=by)
    await scene.drain()
    return cue


async def after(scene, seconds):
    await scene.bot.skip(seconds)
    await scene.bot.until(lambda tx: not any(is_being_fired(tx, it) for it in schedules.everywhere(tx)))
    await scene.bot.settle()
    return await statuses(scene)


def is_being_fired(tx, job):
    """The bot's own timer may have taken it first."""
    return job.next_at and job.next_at <= tx.now


async def test_a_job_fires_once_for_what_it_missed_and_not_again_when_the_clock_goes_back(scene):
    scene.model.script("Count the stock", say("Nine crates"))
    await scene.bot.start()
    await schedule(scene)
    await scene.bot.stop()
    await scene.bot.skip(5.5 * HOUR)
    await scene.bot.start()
    await scene.discord.wait_for_post("Relayed: Nine crates", scene.discord.general)
    assert [task.source for task in await scene.bot.tasks()] == ["cron"]

    assert len(await after(scene, -HOUR)) == 1
    assert "Queued" in await slash(scene, "cron run", job="stock")
    await scene.discord.wait_for_posts(2, "Nine crates")
    assert len(await after(scene, HOUR)) == 2
    assert len(await after(scene, HOUR)) == 3


async def test_last_weeks_report_is_found_and_read_whole(scene):
    scene.model.script("Count the stock", say("The stock is nine crates. " + "And more. " * 30 + "The end."))
    scene.model.on_results = say("NO_REPLY")
    await scene.bot.start()
    await schedule(scene, at="1h")
    assert "> Count the stock" in await slash(scene, "cron list")
    await after(scene, HOUR)
    await scene.bot.skip(7 * 24 * HOUR)

    assert "Nothing has" in await slash(scene, "search", query="scheduled job")
    assert "To `#1` **Stock**" in await slash(scene, "search", query="count")
    found = await slash(scene, "search", query="stock")
    assert (found.count("`#1` **Stock**"), "nine crates" in found, "The end" in found) == (1, True, False)
    assert "use its number" in await slash(scene, "subagents info", target="Stock")
    info = await (await scene.discord.slash("subagents info", target="1")).reply()
    await (await scene.discord.click(info, "Show result")).reply("The end.")


async def test_a_job_never_overlaps_itself_and_its_result_makes_no_jobs(scene):
    gate = hold(scene, "Count the stock", "Counted")
    await scene.bot.start()
    again = call("cron", {"action": "add", "task": "More", "every": "1h"})
    cue = await schedule(scene, every="1m", then=(again, say("Told")))
    await scene.bot.skip(60)
    offered = (await scene.model.wait_for("Count the stock")).tools
    await scene.bot.skip(300)
    assert (await statuses(scene), "cron" in offered) == (["running"], False)
    assert "running already" in await slash(scene, "cron run", job="Stock")

    gate.set()
    assert "cannot start jobs" in (await scene.model.wait_for(cue, 3)).tool_results[-1]


async def test_three_failures_pause_a_job_until_it_is_resumed(scene):
    scene.model.script("Count the stock", fail(400))
    await scene.bot.start()
    await schedule(scene)
    for _ in range(4):
        ended = await after(scene, HOUR)

    assert ended == ["failed"] * 3
    assert len(scene.discord.posts("is paused: it failed 3 times")) == 1
    assert "It runs next" in await slash(scene, "cron resume", job="stock")
    assert len(await after(scene, HOUR)) == 4


@pytest.mark.parametrize("loses", ["the tool", "access"])
async def test_a_job_has_only_the_rights_that_its_creator_has_now(scene, loses):
    discord = scene.discord
    await scene.bot.start({"tools": {"toolsBySender": {str(discord.member.id): {"alsoAllow": ["cron"]}}}})
    scene.model.script("Count the stock", say("NO_REPLY"))
    await schedule(scene, by=discord.member)
    reload(scene, {"tools": {"deny": ["write"], **scene.bot.config["tools"]}})
    await after(scene, HOUR)
    offered = (await scene.model.wait_for("Count the stock")).tools
    assert ("read" in offered, "write" in offered, "browser" in offered) == (True, False, False)

    without = {
        "channels": {"discord": {"guilds": {str(discord.guild_id): {"users": [str(discord.owner.id)]}}}}
    }
    reload(scene, without if loses == "access" else {"tools": {"deny": ["cron"]}})
    assert len(await after(scene, HOUR)) == 1
    await discord.wait_for_post("is paused: the person who made it no longer has")


async def test_a_job_is_listed_only_to_those_who_may_see_it(scene):
    discord = scene.discord
    access = {"discord": {"allowFrom": [str(discord.owner.id), str(discord.member.id)]}}
    await scene.bot.start({"session": {"dmScope": "main"}, "channels": access})
    await schedule(scene)
    scene.model.script("Remind", call("cron", {"action": "add", "task": "Pills", "at": "9h"}), say("Set"))
    discord.say_in_dm("Remind me")
    await scene.drain()

    listed = await slash(scene, "cron list", by=discord.member)
    assert ("Stock" in listed, "Pills" in listed) == (True, False)
    assert "Only the person who made" in await slash(scene, "cron remove", by=discord.member, job="Stock")
    discord.say_in_dm("/cron", by=discord.member)
    await discord.wait_for_post("There are no jobs here")
    discord.say_in_dm("/cron")
    assert "Stock" in (await discord.wait_for_post("**Pills**")).text


async def test_usage_names_a_one_off_after_it_has_gone_until_its_conversation_is_deleted(scene, admin):
    await scene.bot.start()
    await schedule(scene, at="20m")
    await schedule(scene, "Later", every="1w")
    assert await after(scene, HOUR) == ["succeeded"]
    assert "- Stock (" in await slash(scene, "usage")
    assert (await admin("cron", "list", "--json"))["count"] == 1

    await scene.bot.stop()
    await admin("sessions", "delete", f"agent:main:discord:channel:{scene.discord.general.id}")
    assert (await admin("cron", "list", "--json"))["count"] == 0
    assert "Stock" not in str(await admin("usage", "--json"))


async def test_a_restored_backup_skips_what_has_come_due_since(scene):
    await scene.bot.start()
    await schedule(scene)
    await schedule(scene, at="20m")
    reload(scene, {"cron": {"enabled": False}})
    await scene.bot.skip(1.5 * HOUR)
    await scene.bot.services.store.write(drop_unfinished, scene.bot.services.config)
    reload(scene, {})

    assert await after(scene, 0) == []
    assert "may have run since the backup" in await slash(scene, "cron list")


@pytest.mark.real_programs
async def test_a_firing_is_told_once_though_killed_at_work_and_while_posting(world):
    world.model.script("Count the stock", say("Nine crates", gate=(gate := asyncio.Event())))
    await world.bot.start()
    added = await world.bot.run("cron", "add", "Count the stock", "--at", "1s", "--to", "#general", "--json")
    assert added.json()["result"] == "added"
    await world.model.wait_for("Count the stock")
    await world.bot.kill()
    world.discord.faults.after(SEND, world.bot.kill, containing="Nine crates")
    await world.bot.start()
    gate.set()
    await world.bot.wait_for_exit()
    await world.bot.start()
    world.model.script("Still there", say("Yes"))
    world.discord.mention("Still there?")
    await world.discord.wait_for_post("Yes")

    assert len(world.discord.posts("Nine crates")) == 1
    assert (await world.bot.run("tasks", "list", "--runtime", "cron", "--json")).json()["count"] == 1


async def test_a_firing_has_the_mcp_tools_of_its_creator(scene):
    scene.model.script("Count the stock", say("NO_REPLY"))
    async with serving(build().streamable_http_app()) as address:
        await scene.bot.start({"mcp": {"servers": {"notes": {"url": f"{address}/mcp"}}}})
        await schedule(scene)
        await after(scene, HOUR)
        await scene.bot.stop()

    assert [name for name in (await scene.model.wait_for("Count the stock")).tools if "notes__" in name]


async def test_a_stop_during_a_firing_ends_it_quietly(scene, monkeypatch, caplog):
    begun, ended = asyncio.Event(), asyncio.Event()

    async def fire_for_ever(services, job):
        begun.set()
        try:
            await asyncio.Event().wait()
        finally:
            ended.set()

    await scene.bot.start()
    await schedule(scene)
    await scene.bot.stop()
    await scene.bot.skip(HOUR)
    monkeypatch.setattr(due_jobs, "_attempt", fire_for_ever)
    await scene.bot.start()
    await scene.eventually(begun.is_set)
    await scene.bot.stop()

    assert ended.is_set()
    assert "raised an exception" not in caplog.text
