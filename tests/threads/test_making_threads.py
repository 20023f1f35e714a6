"""A spawn with a thread makes exactly one, in the right place, or says why it cannot."""

import asyncio

import pytest

from tests.harness import CREATE_THREAD, SEND, say, spawn
from tests.harness.acting import ask, slash, use
from tests.threads.acting import CLOSING, OPENING, TASK, bound, places_of, reaches_child, settings


async def test_the_reply_in_a_public_thread_named_after_the_label_is_the_only_update(scene):
    await scene.bot.start()
    thread = await bound(scene)

    assert (thread.name, thread.parent, thread.private) == ("flights", scene.discord.general, False)
    assert places_of(scene, "Two flights") == [thread]
    assert len(scene.model.requests) == 1
    assert "Two flights" in (await ask(scene, say("I know."))).text


@pytest.mark.parametrize(
    "typed", ["Find flights --thread", "--thread Find flights", "--thread=yes Find flights"]
)
async def test_a_typed_spawn_takes_the_switch_at_either_end(scene, typed):
    await scene.bot.start()
    scene.discord.mention(f"/subagents spawn main {typed}")

    assert (await scene.discord.wait_for_post("Two flights")).channel.name == TASK


@pytest.mark.parametrize("kind", ["thread", "forum post"])
async def test_a_spawn_from_a_thread_makes_a_sibling(scene, kind):
    parent = scene.discord.add_forum("ideas") if kind == "forum post" else scene.discord.general
    here = scene.discord.start_thread("trip", parent)
    await scene.bot.start()
    thread = await bound(scene, here)

    assert scene.discord.threads() == [here, thread]
    assert thread.parent is parent
    assert await reaches_child(scene, thread)


@pytest.mark.parametrize(
    ("kind", "reason"), [("private", "this one is private"), ("dm", "DM has no threads")]
)
async def test_a_private_place_gets_a_refusal_and_no_task(scene, kind, reason):
    discord = scene.discord
    here = discord.dm(discord.owner) if kind == "dm" else discord.start_thread("secret", private=True)
    await scene.bot.start()

    assert reason in await slash(scene, "subagents spawn", here, task=TASK, thread=True)
    assert not await scene.bot.tasks()


async def test_the_child_starts_only_once_its_slow_thread_exists(scene):
    scene.discord.faults.hold(CREATE_THREAD, gate := asyncio.Event())
    await scene.bot.start()
    await use(scene, spawn(TASK, thread=True))
    await scene.discord.wait_for_call(CREATE_THREAD)
    assert [task.started_at for task in await scene.bot.tasks()] == [None]
    gate.set()
    await scene.bot.settle()

    assert places_of(scene, "Two flights") == scene.discord.threads()


@pytest.mark.parametrize(("step", "in_forum"), [(SEND, False), (CREATE_THREAD, False), (CREATE_THREAD, True)])
async def test_a_lost_response_never_makes_two(scene, step, in_forum):
    discord = scene.discord
    here = discord.start_thread("trip", discord.add_forum("ideas")) if in_forum else None
    discord.nonce_window = 0
    fault = discord.faults.lose_response(step, containing="flights")
    await scene.bot.start()
    thread = await bound(scene, here)

    assert fault.hits
    assert discord.threads("flights") == places_of(scene, "Two flights") == [thread]
    assert len(discord.posts("🧵")) == 1


async def test_a_forum_post_that_is_answered_with_a_server_error_is_not_made_again(scene):
    discord = scene.discord
    here = discord.start_thread("trip", discord.add_forum("ideas"))
    fault = discord.faults.fail_after(CREATE_THREAD, 502)
    await scene.bot.start()
    thread = await bound(scene, here)

    assert fault.hits
    assert discord.threads("flights") == [thread]


@pytest.mark.proof
async def test_a_crash_after_each_step_never_makes_two(world):
    discord, bot = world.discord, world.bot
    world.model.script(TASK, say("Two flights"))
    discord.nonce_window = 0
    discord.faults.after(SEND, bot.kill, containing="🧵")
    discord.faults.after(CREATE_THREAD, bot.kill)
    await bot.start()
    discord.mention(f"/subagents spawn main {TASK} --thread")
    await bot.wait_for_exit()
    await bot.launch()
    await bot.wait_for_exit()
    await bot.start()
    await discord.wait_for_post("Two flights")

    assert places_of(world, "Two flights") == places_of(world, OPENING) == discord.threads()
    assert len(discord.posts("🧵")) == 1


@pytest.mark.parametrize("mode", ["session", "run"])
@pytest.mark.parametrize("permission", ["Create Public Threads", "Send Messages in Threads"])
async def test_a_missing_permission_is_named_once_and_the_result_is_retold_once(scene, permission, mode):
    general = scene.discord.general
    scene.discord.set_permissions(general, **{permission.lower().replace(" ", "_"): False})
    await scene.bot.start()
    scene.model.script("Plan", spawn(TASK, thread=True, mode=mode), say("Started."))
    scene.discord.mention("Plan")
    await scene.drain()

    assert places_of(scene, permission) == [general]
    assert [post.text for post in scene.discord.posts("Two flights")] == ["Relayed: Two flights"]


async def test_in_a_forum_a_missing_permission_is_named_in_a_dm(scene):
    discord = scene.discord
    discord.set_permissions(forum := discord.add_forum("ideas"), send_messages_in_threads=False)
    here = discord.start_thread("trip", forum)
    await scene.bot.start()
    await slash(scene, "subagents spawn", here, task=TASK, thread=True)
    await scene.bot.settle()

    assert discord.posts("Send Messages in Threads", discord.dm(discord.owner))


async def test_a_child_that_is_moved_before_its_thread_exists_still_starts(scene):
    other = scene.discord.start_thread("other")
    scene.discord.faults.hold(CREATE_THREAD, gate := asyncio.Event())
    await scene.bot.start()
    await slash(scene, "subagents spawn", task=TASK, label="flights", thread=True)
    await slash(scene, "focus", other, target="flights")
    gate.set()
    await scene.bot.settle()

    assert places_of(scene, "Two flights") == [other]
    assert places_of(scene, CLOSING) == scene.discord.threads("flights")


@pytest.mark.parametrize(
    ("config", "arguments", "is_forked"),
    [
        ({}, {}, True),
        ({}, {"context": "isolated"}, False),
        (settings(defaultSpawnContext="isolated"), {}, False),
        (
            {"agents": {"list": [{"id": "main", "subagents": {"allowAgents": ["*"]}}, {"id": "b"}]}},
            {"agentId": "b"},
            False,
        ),
    ],
)
async def test_a_child_of_the_same_agent_in_a_thread_is_forked_by_default(
    scene, config, arguments, is_forked
):
    await scene.bot.start(config)
    await use(scene, spawn(TASK, thread=True, **arguments))

    assert ("Request " in (await scene.model.wait_for(TASK)).text) == is_forked


async def test_session_mode_needs_a_thread_and_run_mode_leaves_it_when_done(scene):
    await scene.bot.start()
    assert "needs thread" in (await use(scene, spawn(TASK, mode="session")))["error"]
    await use(scene, spawn(TASK, thread=True, mode="run"))
    thread = (await scene.discord.wait_for_post("its task has ended")).channel

    assert places_of(scene, "Two flights") == [thread]
    assert not await reaches_child(scene, thread)


@pytest.mark.parametrize("setting", ["enabled", "spawnSessions"])
async def test_the_channels_setting_beats_the_sessions_and_is_named(scene, setting):
    await scene.bot.start(
        settings(**{setting: True}) | {"channels": {"discord": {"threadBindings": {setting: False}}}}
    )

    assert f"threadBindings.{setting}" in await slash(scene, "subagents spawn", task=TASK, thread=True)
    assert not await scene.bot.tasks()
