"""The live card of a run that has started sub-agents."""

import asyncio
import re
from dataclasses import replace

import pytest

from bot.channels import cards
from bot.core.arguments import Arguments
from bot.core.routes import decode_route
from bot.tools.tool import OutsideTool
from storage.cards import all_open
from storage.tasks import all_unfinished
from tests.harness import EDIT, SEND, call, fail, say, spawn
from tests.harness.acting import hold, statuses, subagent_defaults, use
from tests.harness.progress import delegate, hurry


@pytest.fixture(autouse=True)
def _hurried(monkeypatch):
    hurry(monkeypatch)


async def start(scene, *spawns, **settings):
    """Have these tasks started, and return their card once it lists them all."""
    await scene.bot.start(subagent_defaults(**settings))
    await delegate(scene, *spawns)
    last = f"`#{len(spawns)}`"
    return await scene.discord.until(
        lambda: next((it for it in scene.discord.posts(last) if "Log" in it.buttons), None), "the card"
    )


async def shows(scene, card, text, times=1):
    await scene.discord.until(lambda: card.text.count(text) >= times, f"the card to show {text!r}")


async def press(scene, card, label, by=None):
    return (await (await scene.discord.click(card, label, by=by)).reply()).text


async def test_a_follow_up_gets_a_card_with_the_same_number(scene):
    finish = hold(scene, "Dig", "Gold")  # a task that ends before its card is posted gets none
    hold(scene, "Deeper")
    await start(scene, spawn("Dig", label="miner"))
    finish.set()
    await scene.discord.wait_for_post("Relayed: Gold")
    await scene.discord.wait_for_post("✅ `#1` **miner**")
    await use(scene, call("sessions_send", {"sessionKey": "1", "message": "Deeper"}))

    card = await scene.discord.wait_for_post("🔄 `#1` **miner**")
    await press(scene, card, "Stop")
    assert await statuses(scene) == ["succeeded", "cancelled"]


async def test_talk_in_a_thread_gets_a_card_only_once_it_uses_tools(scene):
    add_slow_tool(scene, "shovel")
    scene.model.script("Dig", say("Gold"))
    scene.model.script("Deeper", call("shovel"))
    answer = hold(scene, "How much?", "An ounce")
    await scene.bot.start()
    await delegate(scene, spawn("Dig", label="miner", thread=True))
    thread = (await scene.discord.wait_for_post("Gold")).channel
    scene.discord.say("How much?", thread)
    await scene.model.wait_for("How much?")
    hold(scene, "Meanwhile")  # its card shows that the older one has had its turn
    await use(scene, spawn("Meanwhile"))
    await scene.discord.wait_for_post("`#2`")
    answer.set()
    await scene.discord.wait_for_post("An ounce")
    assert not scene.discord.posts("Thinking", thread)

    scene.discord.say("Deeper", thread)
    card = await scene.discord.wait_for_post("Using `shovel`", thread)
    assert ("`#1`" in card.text, list(card.buttons)) == (True, ["Log", "Steer", "Stop"])


def add_slow_tool(scene, name):
    async def slow(caller, arguments: Arguments):
        await gate.wait()
        return "Private output"

    slow.__name__, gate = name, asyncio.Event()
    scene.bot.tools[name] = OutsideTool(slow)
    return gate


async def test_a_card_follows_its_tasks_to_their_ends(scene):
    dug = add_slow_tool(scene, "dig")
    scene.model.script("Dig here", call("dig", usage=(4000, 1000)), say("NO_REPLY", usage=(4000, 1000)))
    scene.model.script("Break", fail(400))
    card = await start(scene, spawn("Dig here", label="@everyone *x*"), spawn("Break"), maxConcurrent=1)
    await shows(scene, card, "Using `dig`")

    assert re.search(r"Using `dig` · started <t:\d+:R> · \$0\.0050\n.*Break.*\n-# Queued", card.text)
    assert r"everyone \*x\*" in card.text
    assert set(card.buttons) == {"Stop", "Steer", "Log"}

    await scene.bot.skip(30)
    dug.set()
    await shows(scene, card, "Failed")
    assert re.search(r"Done · [345]\ds · \$0\.0100", card.text)
    assert list(card.buttons) == ["Retry", "Log"]
    assert not card.pinged
    assert not any("Private output" in version for version in card.versions)


async def test_a_task_that_waits_for_its_own_says_so(scene):
    scene.model.script("Lead", spawn("Look"), say("Waiting."))
    hold(scene, "Look")
    card = await start(scene, spawn("Lead"), maxSpawnDepth=2)

    await shows(scene, card, "Waiting for 1 sub-agent")


async def test_work_that_is_over_in_a_moment_has_no_card(scene, monkeypatch):
    monkeypatch.setattr(cards, "FIRST_PAUSE", 30)
    scene.model.script("Look", say("Found", seconds=0.1))
    await scene.bot.start()
    await delegate(scene, spawn("Look"))
    await scene.bot.settle()
    await scene.bot.skip(60)
    await scene.bot.until(lambda tx: not all_open(tx))

    assert [post.text for post in scene.discord.posts()] == ["Relayed: Found"]


async def test_twenty_tasks_fit_whatever_their_labels_and_tools(scene):
    add_slow_tool(scene, tool := "a_tool_with_a_name_that_is_as_long_as_some_servers_make_them")
    scene.model.script("Look", call(tool))
    card = await start(
        scene, *[spawn("Look", label="*_" * 40)] * 20, maxChildrenPerAgent=20, maxConcurrent=20
    )
    await shows(scene, card, "Using", 20)

    assert card.text.count("$") == 20


async def test_buttons_work_after_a_restart_and_stop_is_for_the_asker_or_an_owner(scene):
    discord = scene.discord
    hold(scene, "Look")
    card = await start(scene, spawn("Look"), spawn("Look"))
    await scene.bot.stop()
    await scene.bot.start()

    assert "cannot use this bot" in await press(scene, card, "Stop", by=discord.stranger)
    assert "cannot use this bot" in await press(scene, card, "Steer", by=discord.stranger)
    assert "cannot use this bot" in await press(scene, card, "Log", by=discord.stranger)
    assert "Only the person who asked" in await press(scene, card, "Stop", by=discord.member)
    assert "cancelled" not in await statuses(scene)
    assert (await press(scene, card, "Log")).count("`#") == 2
    assert await press(scene, card, "Stop") == "Stopped 2 sub-agents."
    await shows(scene, card, "Stopped", 2)
    assert discord.posts("`#1`") == [card]
    assert "Stop" not in card.buttons


@pytest.mark.parametrize(("tasks", "which", "steered"), [(1, [], 1), (2, [""], 2), (2, ["2"], 1)])
async def test_steer_asks_in_a_form_what_to_tell_whom(scene, tasks, which, steered):
    discord, gate = scene.discord, hold(scene, "Look")
    card = await start(scene, *[spawn("Look")] * tasks)
    await shows(scene, card, "Thinking", tasks)
    form = await discord.click(card, "Steer", by=discord.member)
    await (await form.submit("Go west", *which)).reply("Only the person who asked")
    await (await (await discord.click(card, "Steer")).submit("Go north", *which)).reply("will read that")
    gate.set()
    await scene.bot.settle()

    assert sum("Go north" in request.latest for request in scene.model.requests) == steered
    assert not any("Go west" in request.latest for request in scene.model.requests)


async def test_open_thread_leads_to_the_result_after_the_task_has_ended_too(scene):
    gate = hold(scene, "Look")
    card = await start(scene, spawn("Look", thread=True, mode="run"))
    thread = await scene.discord.wait_for_thread()
    await scene.discord.until(lambda: "Open thread" in card.buttons)
    gate.set()
    await shows(scene, card, "Done")

    assert card.buttons["Open thread"]["url"].endswith(f"/{thread.id}")


async def test_edits_wait_for_a_reply_and_are_then_made_as_one(scene):
    discord, gates = scene.discord, [hold(scene, f"Look {number}") for number in range(4)]
    card = await start(scene, *[spawn(f"Look {number}") for number in range(4)])
    await shows(scene, card, "Thinking", 4)
    discord.faults.hold(SEND, sent := asyncio.Event())
    discord.mention("Hi")
    await discord.wait_for_call(SEND, containing="OK.")
    (stored,) = await scene.bot.services.store.read(all_open)
    # A redrawing that began before the reply is not held back.
    await scene.bot.services.pacer.finish(decode_route(stored.route).place, cards._key(stored))
    edits = len(discord.calls(EDIT, containing="`#1`"))
    for ended, gate in enumerate(gates, 1):
        gate.set()
        await scene.bot.until(lambda tx, left=4 - ended: len(all_unfinished(tx)) == left)
    assert "Done" not in card.text

    sent.set()
    await shows(scene, card, "Done", 4)
    assert len(discord.calls(EDIT, containing="`#1`")) == edits + 1


async def test_a_slow_edit_holds_no_result_back_and_a_failed_one_is_made_again(scene):
    discord, first, last = scene.discord, hold(scene, "First", "NO_REPLY"), hold(scene, "Last")
    card = await start(scene, spawn("First"), spawn("Last"))
    await shows(scene, card, "Thinking", 2)
    discord.faults.hold(EDIT, edited := asyncio.Event(), containing="Done")
    discord.faults.refuse(EDIT, 503, containing="Done")
    first.set()
    await discord.wait_for_call(EDIT, containing="Done")
    last.set()
    await discord.wait_for_post("Relayed: Finished")
    edited.set()

    await shows(scene, card, "Done", 2)


async def test_a_rows_cost_includes_all_that_its_task_started(scene):
    def costing(step, dollars):
        return replace(step, usage=(round(dollars * 1_000_000), 0))

    dug = add_slow_tool(scene, "dig")
    scene.model.on_results = say("Passed on", usage=(1, 0))
    waits = say("Waiting", usage=(1, 0))
    scene.model.script("Lead", costing(spawn("Plan"), 0.1), waits)
    scene.model.script("Plan", costing(spawn("Dig here"), 0.02), waits)
    scene.model.script("Dig here", costing(call("dig"), 0.04), costing(say("Dug"), 0.08))
    scene.model.script("Rest", costing(say("Rested"), 0.5))
    card = await start(scene, spawn("Lead"), spawn("Rest"), maxSpawnDepth=3)
    await shows(scene, card, "$0.16")

    dug.set()
    await scene.discord.until(lambda: "Stop" not in card.buttons)
    assert re.findall(r"\$[\d.]+", card.text) == ["$0.24", "$0.50"]
