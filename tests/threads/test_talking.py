"""Messages and commands in a bound thread, and the queue modes there and in channels."""

import asyncio

import pytest

from tests.harness import call, fail, say, spawn
from tests.harness.acting import hold, slash, statuses, subagent_defaults, use
from tests.threads.acting import (
    CLOSING,
    OPENING,
    TASK,
    accepted,
    bound,
    places_of,
    reaches_child,
    start_bound,
)


def queue(mode):
    return {"messages": {"queue": {"mode": mode}}}


async def test_everyone_who_is_heard_reaches_the_child_with_their_own_rights(scene):
    discord = scene.discord
    await scene.bot.start(
        {"tools": {"toolsBySender": {str(discord.member.id): {"deny": ["sessions_history"]}}}}
        | subagent_defaults(maxSpawnDepth=2)
    )
    thread = await bound(scene)
    people = (discord.member, discord.owner, discord.stranger)

    assert [await reaches_child(scene, thread, by) for by in people] == [True, True, False]
    assert ["sessions_history" in it.tools for it in scene.model.requests] == [True, False, True]
    assert places_of(scene, "OK.") == [thread, thread]


async def test_the_bots_own_notes_reach_no_model_while_bots_are_allowed(scene):
    await scene.bot.start({"channels": {"discord": {"allowBots": True}}})
    await slash(scene, "session idle", await bound(scene), duration="2")
    await scene.drain()

    assert len(scene.model.requests) == 1


@pytest.mark.parametrize("in_thread", [False, True])
@pytest.mark.parametrize(
    ("mode", "batches", "skips_the_tool"),
    [
        ("steer", [["Red", "Green"], ["Blue"]], True),
        ("followup", [["Red"], ["Green"], ["Blue"]], False),
        ("collect", [["Red", "Green"], ["Blue"]], False),
    ],
)
async def test_messages_during_a_run_follow_the_queue_mode(scene, mode, batches, skips_the_tool, in_thread):
    scene.model.script(TASK, call("no_such_tool", gate=(gate := asyncio.Event())), say("Two flights"))
    await scene.bot.start(queue(mode))
    place = await start_bound(scene) if in_thread else scene.discord.mention(TASK).channel
    await scene.model.wait_for(TASK)
    for text, by in [("Red", None), ("Green", None), ("Blue", scene.discord.member)]:
        scene.discord.mention(f"<{text}>", place, by=by)
    await accepted(scene)
    assert "waiting messages" in await slash(scene, "status", place)
    gate.set()
    await scene.drain()
    words = [word for batch in batches for word in batch]
    read = [[word for word in words if f"): <{word}>" in it.latest] for it in scene.model.requests]

    assert list(filter(None, read)) == batches
    assert ("Skipped" in scene.model.requests[1].latest) == skips_the_tool


@pytest.mark.parametrize("in_thread", [False, True])
async def test_only_the_askers_message_interrupts_a_run(scene, in_thread):
    hold(scene, TASK)
    scene.model.script("Trains instead", say("One train"))
    scene.model.script("Me too", say("You too"))
    await scene.bot.start(queue("interrupt"))
    place = await start_bound(scene) if in_thread else scene.discord.mention(TASK).channel
    first = await scene.model.wait_for(TASK)
    scene.discord.mention("Me too", place, by=scene.discord.member)
    await accepted(scene)
    assert scene.model.requests == [first]
    scene.discord.mention("Trains instead", place)
    await scene.drain()

    await scene.model.until(lambda: first.hung_up)
    assert TASK in (await scene.model.wait_for("Trains instead")).text
    assert places_of(scene, "One train") == places_of(scene, "You too") == [place]


async def test_a_failure_is_told_in_the_thread_with_the_messages_that_it_left_unread(scene):
    scene.model.script(TASK, fail(400, gate=(gate := asyncio.Event())))
    await scene.bot.start()
    thread = await start_bound(scene)
    await scene.model.wait_for(TASK)
    scene.discord.say("Cheap ones", thread)
    await accepted(scene)
    gate.set()
    await scene.bot.settle()

    assert places_of(scene, "**flights** failed") == places_of(scene, "had not read") == [thread]


async def test_a_stop_in_the_channel_is_seen_in_the_thread_once(scene):
    hold(scene, TASK)
    await scene.bot.start()
    thread = await start_bound(scene)
    scene.discord.say("And trains?", thread, by=scene.discord.member)
    await accepted(scene)
    await slash(scene, "stop")
    await scene.bot.settle()

    assert await statuses(scene) == ["cancelled", "cancelled"]
    assert places_of(scene, "**flights** was stopped") == [thread]


@pytest.mark.parametrize(("command", "options"), [("stop", {}), ("subagents kill", {"target": "1"})])
async def test_a_stop_in_the_thread_is_told_once(scene, command, options):
    hold(scene, TASK)
    await scene.bot.start()
    thread = await start_bound(scene)
    answer = await (await scene.discord.slash(command, thread, **options)).reply()
    await scene.discord.until(lambda: answer.deleted)
    assert places_of(scene, "stopped") == [thread]


async def test_a_stop_in_the_thread_ends_only_ones_own_follow_up_and_not_the_binding(scene):
    gate, member = hold(scene, TASK), scene.discord.member
    await scene.bot.start()
    await use(scene, spawn(TASK, thread=True, mode="run"))
    thread = (await scene.discord.wait_for_post(OPENING)).channel
    scene.discord.say("And trains?", thread, by=member)
    await accepted(scene)
    assert "Other people's work goes on" in await slash(scene, "stop", thread, by=member)
    gate.set()
    await scene.bot.settle()

    assert await statuses(scene) == ["succeeded", "cancelled"]
    assert places_of(scene, "Finished") == places_of(scene, CLOSING) == [thread]


async def test_a_limit_in_a_thread_is_named_once(scene):
    scene.model.script("Dig", *[call("no_such_tool")] * 3)
    await scene.bot.start({"agents": {"defaults": {"budget": {"modelCallsPerRun": 2}}}})
    scene.discord.say("Dig", thread := await bound(scene))
    await scene.drain()

    assert places_of(scene, "modelCallsPerRun") == [thread]


async def test_queued_follow_ups_keep_the_task_name_and_leave_room_for_other_children(scene):
    hold(scene, "And trains?")
    await scene.bot.start(queue("followup") | subagent_defaults(maxChildrenPerAgent=2))
    await use(scene, spawn(TASK, thread=True, taskName="travel"))
    thread = (await scene.discord.wait_for_post("Two flights")).channel
    for _ in range(3):
        scene.discord.say("And trains?", thread)
    await accepted(scene)

    assert "Started" in await slash(scene, "subagents spawn", task="Find hotels")
    assert "Stopped" in await slash(scene, "subagents kill", target="travel")


async def test_conversation_commands_in_a_thread_act_on_the_child(scene):
    gate = hold(scene, TASK)
    await scene.bot.start()
    thread = await start_bound(scene)
    await scene.model.wait_for(TASK)
    await slash(scene, "steer", thread, message="Cheap ones")
    gate.set()
    assert TASK in (await scene.model.wait_for_input("Cheap ones")).text
    await scene.bot.settle()
    assert "sub-agents do not get it" in await slash(scene, "tools", thread)
    assert "**flights**" in await slash(scene, "subagents list", thread)
    await slash(scene, "model", thread, model="scripted/cheap")
    assert "scripted/main" in await slash(scene, "status")
    await slash(scene, "new", thread)
    scene.discord.say("Hello again", thread)
    request = await scene.model.wait_for_input("Hello again")

    assert request.model == "cheap"
    assert "Finished" not in request.text


async def test_a_childs_summary_can_be_stopped_and_made(scene):
    await scene.bot.start()
    thread = await bound(scene)
    scene.model.override = say("Summary", gate=(gate := asyncio.Event()))
    await slash(scene, "compact", thread)
    assert "Stopped" in await slash(scene, "stop", thread)
    gate.set()
    await slash(scene, "compact", thread)
    await scene.bot.settle()

    assert places_of(scene, "has been summarised") == [thread]


async def test_a_follow_up_by_command_is_answered_once_in_each_place(scene):
    scene.model.script("And trains?", say("One train"))
    await scene.bot.start()
    thread = await bound(scene)
    for place in (thread, None):
        await slash(scene, "subagents send", place, target="flights", message="And trains?")
        await scene.bot.settle()

    assert places_of(scene, "One train").count(thread) == 2
    assert places_of(scene, "One train").count(thread.parent) == 1


async def test_a_requester_that_waits_is_woken_by_a_bound_child(scene):
    gate = hold(scene, TASK)
    scene.model.script("Plan", spawn(TASK, thread=True), call("sessions_yield", {"message": "Waiting"}))
    await scene.bot.start()
    scene.discord.mention("Plan")
    await scene.discord.wait_for_post("Waiting")
    gate.set()
    await scene.bot.settle()

    assert places_of(scene, "Relayed: Finished") == [scene.discord.general]


@pytest.mark.parametrize("worker_is_bound", [False, True])
async def test_a_bound_orchestrator_reads_its_workers_result_and_answers_in_its_thread(
    scene, worker_is_bound
):
    gate = hold(scene, "Check prices", "Ninety euros")
    scene.model.script(TASK, spawn("Check prices", thread=worker_is_bound), say("Asked."))
    await scene.bot.start(subagent_defaults(maxSpawnDepth=2))
    thread = await start_bound(scene)
    await scene.discord.wait_for_post("Asked.", thread)
    gate.set()
    await scene.bot.settle()

    assert places_of(scene, "Relayed: Ninety euros") == [thread]
    assert len(scene.discord.posts("Ninety euros")) == 1 + worker_is_bound
