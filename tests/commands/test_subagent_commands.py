"""`/subagents`, as a slash command and typed."""

import re

from storage import outbox, tasks
from tests.harness import ALWAYS, SEND, call, fail, say, spawn, together
from tests.harness.acting import ask, hold, slash, statuses, subagent_defaults, use, use_all


async def test_spawn_starts_a_task_without_a_model_call_and_the_agent_gives_one_update(scene, run):
    finish = hold(scene, "Count sheep", "Three")
    await scene.bot.start()
    answer = await run(
        "subagents spawn", agent="main", task="Count sheep", model="cheap", thinking="LOW", label="Flock"
    )
    child = await scene.model.wait_for("Count sheep")

    assert (scene.model.requests, child.model) == ([child], "cheap")
    assert answer == "Started `#1` **Flock**. The result will come here."
    finish.set()
    await scene.bot.settle()
    assert len(scene.discord.posts("**Flock**")) == len(scene.discord.posts("Relayed: Three")) == 1


async def test_wrong_input_changes_nothing_and_says_what_would_work(scene, run):
    await scene.bot.start()
    assert "Use one of: main" in await run("subagents spawn", agent="Count", task="sheep")
    assert "low, medium" in await run("subagents spawn", agent="main", task="x", thinking="hard")
    assert "1 to 200" in await run("subagents log", target="1", limit=0)
    assert "`/subagents spawn`" in await run("subagents list")
    for command in ("kill", "log", "info"):
        assert "No sub-agent" in await run(f"subagents {command}", target="1")
    assert not await scene.bot.tasks()
    assert not scene.model.requests


async def test_spawn_passes_the_policy_and_the_limits_of_the_tool(scene):
    hold(scene, "Work")
    rules = {str(scene.discord.member.id): {"deny": ["sessions_spawn"]}}
    await scene.bot.start(subagent_defaults(maxChildrenPerAgent=1) | {"tools": {"toolsBySender": rules}})

    assert "/tools" in await slash(scene, "subagents spawn", task="Work", by=scene.discord.member)
    assert "Started" in await slash(scene, "subagents spawn", task="Work")
    assert "Only 1 sub-agent can" in await slash(scene, "subagents spawn", task="Work")
    assert len(await scene.bot.tasks()) == 1


async def test_list_shows_a_tree_and_kill_takes_it_all(scene, run):
    scene.model.script("Lead", together(spawn("Dig"), call("sessions_yield"), usage=(1500, 500)))
    hold(scene, "Dig")
    await scene.bot.start(subagent_defaults(maxSpawnDepth=2))
    await use(scene, spawn("Lead", label="*Boss*"))
    await scene.model.wait_for("Dig")
    await scene.bot.until(lambda tx: tasks.count(tx, "waiting", None))

    lead, figures, dig, _ = (await run("subagents list")).splitlines()
    assert lead.startswith(r"⏸️ `#1` **\*Boss\***")
    assert re.fullmatch(r"-# waiting · scripted/main · \d+s · 2\.0k tokens · \$0\.0020", figures)
    assert dig.endswith("└ 🔄 `#2` **Dig**")
    assert "`#2` **Dig**" in await run("subagents log", target="2")
    assert "and 1 more that it had started" in await run("subagents kill", target="all")
    assert await statuses(scene) == ["cancelled"] * 2
    assert "already ended" in await run("subagents kill", target="1")


async def test_a_long_list_shows_the_newest_and_counts_the_rest(scene):
    scene.model.script("Nap", say("ANNOUNCE_SKIP"))
    await scene.bot.start(subagent_defaults(maxChildrenPerAgent=20))
    for _ in range(2):
        await use_all(scene, *[spawn("Nap")] * 11)
        await scene.bot.settle()
    answer = await slash(scene, "subagents list")
    assert answer.startswith("✅ `#22`")
    assert answer.endswith("… and 2 more")


async def test_talk_in_a_thread_is_one_row_and_its_log_is_what_was_said(scene):
    scene.model.script("Compare", say("The first", usage=(1000, 0)))
    scene.model.script("Why", say("It is cheap", usage=(2000, 0)))
    await scene.bot.start()
    await slash(scene, "subagents spawn", task="Compare", label="offers", thread=True)
    thread = (await scene.discord.wait_for_post("The first")).channel
    scene.discord.say("Why", thread)
    await scene.drain()

    headline, figures = (await slash(scene, "subagents list")).splitlines()
    assert headline == "✅ `#1` **offers**"
    assert re.fullmatch(r"-# done · scripted/main · 2 tasks · \d+s · 3\.0k tokens · \$0\.0030", figures)
    assert list(await scene.discord.autocomplete("subagents log", target="")) == ["#1 offers · done"]
    log = await slash(scene, "subagents log", target="offers")
    assert ("-# Task\n```\nCompare\n```" in log, "): Why" in log, "[Runtime]" in log) == (True, True, False)
    assert (await slash(scene, "status", thread)).startswith("The sub-agent `#1` **offers**")


async def test_follow_ups_share_the_number_and_earlier_results_stay_in_reach(scene):
    scene.model.script("Compare", say("The first"))
    scene.model.script("Why", say("It is cheap"))
    hold(scene, "Wait")
    await scene.bot.start()
    await slash(scene, "subagents spawn", task="Compare", label="offers")
    await scene.bot.settle()
    await slash(scene, "subagents send", target="1", message="Why")
    await scene.discord.wait_for_post("`#1` **offers**\nIt is cheap")
    info = await (await scene.discord.slash("subagents info", target="1")).reply("It is cheap")
    await (await scene.discord.click(info, "Earlier: Compare")).reply("The first")

    for _ in range(2):
        assert "`#1`" in await slash(scene, "subagents send", target="1", message="Wait")
    assert "`#2`" in await slash(scene, "subagents spawn", task="Wait")
    listed = await slash(scene, "subagents list")
    assert (listed.count("`#1`"), "1 follow-up queued" in listed) == (1, True)
    assert await slash(scene, "subagents kill", target="1") == "Stopped `#1` **offers**."
    assert [it == "cancelled" for it in await statuses(scene)] == [False, False, True, True, False]


async def test_an_action_is_confirmed_once_and_in_private_if_the_place_refuses(scene):
    discord = scene.discord
    hold(scene, "Work")
    await scene.bot.start()
    discord.faults.refuse(SEND, 403, code=50013, containing="**first**", times=ALWAYS)
    kept = await (await discord.slash("subagents spawn", task="Work", label="first")).reply()
    await scene.bot.until(lambda tx: not outbox.all_pending(tx))
    elsewhere = discord.add_text_channel("elsewhere")
    replaced = await (await discord.slash("subagents spawn", elsewhere, task="Work")).reply()

    await discord.until(lambda: replaced.deleted)
    assert len(discord.posts("started `#1`", elsewhere)) == 1
    assert not kept.deleted


async def test_the_log_of_a_failed_task_says_why(scene):
    scene.model.script("Dig", fail(400, "Bedrock"))
    await scene.bot.start()
    await use(scene, spawn("Dig"))
    await scene.bot.settle()
    assert "Bedrock" in (await slash(scene, "subagents log", target="1")).partition("Why it ended")[2]


async def test_info_and_log_show_a_finished_task(scene, run):
    scene.model.script("Dig", call("shovel"), say(f"<think>Hm</think>Gold ``` {scene.model.api_key}"))
    await scene.bot.start()
    spawned = await use(scene, spawn("Dig", taskName="digger"))
    await scene.bot.settle()

    info = await run("subagents info", target="1")
    parts = "-# done", "ended <t:", "tokens", "digger"
    assert all(part in info for part in (*parts, spawned["runId"], spawned["childSessionKey"], ".jsonl"))
    assert info.index("**Result:** Gold") < info.index(spawned["runId"])
    assert str(scene.bot.state_dir) not in info
    log = await run("subagents log", target="1")
    assert ("Dig" in log, "Gold" in log, log.count("```")) == (True, True, 4)
    assert not any(hidden in log for hidden in ("Hm", "shovel", scene.model.api_key))
    log = await run("subagents log", target="1", limit=2, tools=True)
    assert "shovel" in log
    assert "Only the last 2 messages" in log


async def test_a_table_in_a_result_that_is_shown_in_private_is_a_code_block(scene):
    scene.model.script("Compare", say("| Shop | Price |\n|-|-|\n| Corner | 12 |"))
    await scene.bot.start()
    await slash(scene, "subagents spawn", task="Compare")
    await scene.bot.settle()

    info = await (await scene.discord.slash("subagents info", target="1")).reply()
    shown = await (await scene.discord.click(info, "Show result")).reply()
    assert shown.text.endswith("```\nShop    Price\n------  -----\nCorner  12\n```")


async def test_a_typed_task_is_not_started_without_its_file_but_other_commands_work(scene):
    discord, files = scene.discord, {"offer.txt": b"Twelve crates"}
    await scene.bot.start()
    discord.mention("/subagents spawn main Read this", files=files)
    discord.mention("/stop", files=files)

    refusal, stopped = await discord.wait_for_posts(2)
    assert "cannot pass files on" in refusal.text
    assert stopped.text == "Nothing was running."
    assert not await scene.bot.tasks()


async def test_steer_reaches_a_working_child_and_send_one_that_has_ended(scene, run):
    finish = hold(scene, "Write")
    scene.model.script("Once more", say("Second verse"))
    await scene.bot.start()
    await use(scene, spawn("Write"))
    await scene.model.wait_for("Write")
    assert "next step" in await run("subagents steer", target="last", message="Make it rhyme")
    finish.set()
    await scene.bot.settle()

    assert scene.model.requests_for("Write")[-1].text.count("Make it rhyme") == 1
    assert "follow-up" in await run("subagents steer", target="last", message="Too late")
    assert "will answer here" in await run("subagents send", target="last", message="Once more")
    await scene.discord.wait_for_post("Second verse")


async def test_anyone_may_read_a_task_but_only_its_asker_or_an_owner_controls_it(scene, run):
    member = scene.discord.member
    hold(scene, "Work")
    await scene.bot.start()
    await use(scene, spawn("Work"))
    await use_all(scene, spawn("Work"), spawn("Work"), by=member)

    for command in ("info", "log"):
        assert "`#1`" in await run(f"subagents {command}", member, target="1")
    for command, more in (("kill", {}), ("steer", {"message": "No"}), ("send", {"message": "No"})):
        assert "or an owner" in await run(f"subagents {command}", member, target="1", **more)
    assert "Stopped" in await run("subagents kill", target="2")
    assert "Stopped `#3`" in await run("subagents kill", member, target="all")
    assert [status == "cancelled" for status in await statuses(scene)] == [False, True, True]


async def test_options_autocomplete(scene):
    complete = scene.discord.autocomplete
    hold(scene, "Work")
    agents = [{"id": "main", "subagents": {"allowAgents": ["scout"]}}, {"id": "scout"}, {"id": "vault"}]
    await scene.bot.start({"agents": {"list": agents}})
    assert await complete("subagents kill", target="") == {"all": "all"}
    first, _ = await use_all(scene, spawn("Work", taskName="digger"), spawn("Work"))
    await ask(scene, say("Hi"), channel=(elsewhere := scene.discord.add_text_channel("elsewhere")))

    for command in ("kill", "log", "info", "send", "steer"):
        assert list((await complete(f"subagents {command}", target="DIG")).values()) == [str(first["number"])]
    assert not await complete("subagents info", elsewhere, target="")
    assert not await complete("subagents info", by=scene.discord.stranger, target="")
    assert list(await complete("subagents spawn", agent="")) == ["scout"]
    assert list(await complete("subagents spawn", model="che")) == ["scripted/cheap"]
    assert list(await complete("model", model="")) == ["default", "scripted/main", "scripted/cheap"]
