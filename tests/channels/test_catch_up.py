"""What was said while the bot was away."""

import asyncio
import gc
import time

import pytest

from bot.channels.discord import catch_up, reading
from bot.core.routes import Route
from bot.runtime import inbox, recovery
from storage import bindings, direct_channels
from storage.errors import StoreError
from tests.harness import ALWAYS, HISTORY, REMOVE, say, spawn
from tests.harness.requests_seen import request_with
from tests.threads.acting import bound


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr(reading, "FIRST_PAUSE", 0.01)
    monkeypatch.setattr(reading, "REQUEST_SECONDS", 0)


def rules(scene, **rules):
    return {"channels": {"discord": {"guilds": {str(scene.discord.guild_id): rules}}}}


def told(scene):
    return str(scene.model.requests[-1].messages)


async def run_once(scene, overrides=None):
    await scene.bot.start(overrides)
    await scene.drain()
    await scene.bot.stop()


async def restart_and_read(scene, channel, overrides=None):
    """A channel is read in order, so once its last message is answered the rest has been dealt with."""
    scene.model.script(word := f"Marker{len(scene.discord.messages)}x", say(f"Saw {word}"))
    scene.discord.mention(word, channel)
    await scene.bot.start(overrides)
    await scene.discord.wait_for_post(f"Saw {word}")
    await scene.drain()


async def test_a_first_start_answers_nothing_old_and_reads_nothing(scene):
    scene.discord.mention("Old", age=5)
    await run_once(scene)
    assert not scene.discord.calls(HISTORY)
    await run_once(scene)

    assert (scene.discord.posts(), scene.discord.calls(HISTORY, scene.discord.general)) == ([], [])


async def test_missed_mentions_dms_and_typed_commands_are_answered_once(scene):
    discord, other = scene.discord, scene.discord.add_text_channel("other")
    await scene.bot.start()
    dm = discord.say_in_dm("Hello").channel
    await scene.drain()
    await scene.bot.stop()
    discord.say_in_dm("Missed")
    discord.mention("/tools", other)
    discord.mention("Missed")

    await scene.bot.start()
    await discord.wait_for_posts(4)
    await scene.bot.stop()
    await restart_and_read(scene, other)
    assert [len(discord.posts(channel=it)) for it in (dm, discord.general, other)] == [2, 1, 2]


async def test_what_is_over_an_hour_old_is_told_once_and_not_answered(scene):
    discord = scene.discord
    await scene.bot.skip(-3 * 3600)
    await run_once(scene)
    await scene.bot.skip(3 * 3600)
    discord.mention("Stale", age=7200)
    discord.mention("Stale too", age=3700)
    discord.mention("Unheard", age=3700, by=discord.stranger)

    for _ in range(2):
        await restart_and_read(scene, discord.general)
        await scene.bot.stop()
    assert len(discord.posts("missed")) == len(discord.posts("missed 2 messages")) == 1
    assert "Stale" not in told(scene)


async def test_only_the_last_fifty_are_answered(scene):
    await run_once(scene, {"messages": {"queue": {"mode": "collect"}}})
    for number in range(120):
        scene.discord.mention(f"Note {number}.")
    await scene.bot.start()
    await request_with(scene, "Note 119.")

    assert await scene.discord.wait_for_post("missed 70 messages")
    assert [number for number in range(120) if f"Note {number}." in told(scene)] == list(range(70, 120))


async def test_a_gap_too_long_to_read_is_told_once_and_only_where_the_bot_is_used(scene, monkeypatch):
    monkeypatch.setattr(catch_up, "PAGE", 2)
    discord, unused = scene.discord, scene.discord.add_text_channel("unused")
    await scene.bot.start()
    discord.mention("Hello")
    await scene.drain()
    await scene.bot.stop()
    discord.mention("Buried")
    for channel in (unused, discord.general) * 11:
        discord.say("Chatter", channel, by=discord.stranger)

    await scene.bot.start()
    await discord.wait_for_post("too much was said")
    await scene.bot.stop()
    await restart_and_read(scene, discord.general)
    assert [post.channel for post in discord.posts("too much was said")] == [discord.general]


@pytest.mark.parametrize("archived", [False, True])
async def test_talk_in_a_thread_whose_binding_expired_meanwhile_is_told_as_missed(scene, archived):
    discord = scene.discord
    await scene.bot.start()
    thread = await bound(scene)
    await scene.bot.stop()
    discord.say("One more thing", thread, age=-0.01)
    discord.say("Unheard", thread, by=discord.stranger, age=-0.01)
    if archived:
        discord.archive(thread)
    await scene.bot.skip(25 * 3600)

    await scene.bot.start()
    await discord.wait_for_post("missed a message", thread)
    await scene.drain()
    assert len(discord.posts("missed")) == len(discord.posts("no longer go to")) == 1


async def test_an_archived_bound_thread_is_fetched_once(scene):
    await scene.bot.start()
    thread = await bound(scene)
    await scene.bot.stop()
    scene.discord.say("Missed", thread, age=-0.01)
    scene.discord.archive(thread)
    scene.model.fallback = say("Never said", gate=asyncio.Event())
    scene.discord.traffic.calls.clear()  # the first start's own catching up may have met the thread

    await scene.bot.start()
    await request_with(scene, "Missed")
    assert len(scene.discord.calls(f"GET /channels/{thread.id}")) == 1


async def test_a_channels_archived_threads_are_listed_and_only_the_missing_one_is_fetched(scene, monkeypatch):
    monkeypatch.setattr(catch_up, "PAGE", 2)
    discord = scene.discord
    await scene.bot.start()
    with_news, locked, deleted, quiet = threads = [await bound(scene, label=label) for label in "abcd"]
    await scene.bot.stop()
    discord.say("Missed", with_news, age=-0.01)
    for thread in threads:
        discord.archive(thread, locked=thread is locked)
    discord.delete_channel(deleted)
    discord.traffic.calls.clear()

    await scene.bot.start()
    await request_with(scene, "Missed")
    await scene.bot.until(lambda tx: len(bindings.places(tx)) == 2)
    assert [it for it in threads if discord.calls(f"GET /channels/{it.id}")] == [deleted]
    assert await scene.bot.until(lambda tx: bindings.at(tx, f"discord:default:{quiet.id}"))


async def test_roles_are_not_fetched_for_talk_that_no_model_will_see(scene):
    discord = scene.discord
    staff = rules(scene, roles=[str(discord.add_role("staff").id)])
    staff["channels"]["discord"]["historyLimit"] = 2
    await run_once(scene, staff)
    for number in range(10):
        discord.say("Chatter", by=discord.add_user(f"person{number}"))

    await restart_and_read(scene, discord.general)
    assert len(discord.calls("GET /guilds/*/members/*")) <= 4


async def test_the_log_names_the_permission_without_which_nothing_missed_can_be_read(scene, logged):
    await run_once(scene)
    scene.discord.set_permissions(scene.discord.general, read_message_history=False)
    scene.discord.mention("Missed")
    await scene.bot.start()

    assert await scene.eventually(lambda: "without Read Message History" in "\n".join(logged))


async def test_a_live_message_is_answered_first_and_moves_no_cursor_past_the_gap(scene):
    discord, other = scene.discord, scene.discord.add_text_channel("other")
    await scene.bot.skip(-600)
    await run_once(scene)
    discord.mention("In the gap", age=300)
    outage = discord.faults.refuse(HISTORY, 503, channel=discord.general, times=ALWAYS)
    await scene.bot.start()
    discord.mention("Live", other)
    await discord.wait_for_post(channel=other)
    await scene.bot.stop()

    outage.lift()
    await scene.bot.start()
    assert await discord.wait_for_post(channel=discord.general)


async def test_a_stranger_who_was_ignored_is_not_answered_once_admitted(scene):
    discord = scene.discord
    await scene.bot.start()
    discord.mention("Ignored", by=discord.stranger)
    await scene.drain()
    await scene.bot.stop()

    await restart_and_read(scene, discord.general, rules(scene, users=REMOVE))
    assert "Ignored" not in told(scene)


async def test_roles_are_fetched_for_missed_messages(scene):
    discord = scene.discord
    holder = discord.add_user("holder", roles=[role := discord.add_role("staff")])
    await run_once(scene, rules(scene, users=[str(discord.owner.id)], roles=[str(role.id)]))
    discord.mention("With it", by=holder)
    discord.mention("Without it", by=discord.member)

    await restart_and_read(scene, discord.general)
    assert ("With it" in told(scene), "Without it" in told(scene)) == (True, False)


@pytest.mark.parametrize("fate", ["archived", "locked", "deleted"])
async def test_a_bound_thread_is_read_unless_it_was_lost(scene, fate):
    discord = scene.discord
    scene.model.script("Plan", spawn("Look", thread=True, mode="session", label="scout"), say("Started."))
    await scene.bot.start()
    discord.mention("Plan")
    thread = await discord.wait_for_thread()
    await scene.drain()
    await scene.bot.stop()
    discord.say("One more thing", thread)
    if fate == "deleted":
        discord.delete_channel(thread)
    else:
        discord.archive(thread, locked=fate == "locked")

    await scene.bot.start()
    if fate == "archived":
        assert "[Subagent Task]" in str((await request_with(scene, "One more thing")).messages)
    else:
        assert await scene.bot.until(lambda tx: not bindings.places(tx))


async def test_a_thread_that_cannot_be_fetched_at_first_keeps_its_messages_in_order(scene):
    discord = scene.discord
    discord.archive(thread := discord.start_thread("a"))
    await scene.bot.start()
    thread.archived = False  # with no event to say so
    discord.faults.refuse(f"GET /channels/{thread.id}", 503, times=2)
    discord.mention("Earlier", thread)
    discord.mention("Later", thread)

    text = str((await request_with(scene, "Later")).messages)
    assert text.index("Earlier") < text.index("Later")


async def test_a_message_that_a_stop_cut_short_is_read_at_the_next_start(scene):
    discord = scene.discord
    await scene.bot.skip(-600)
    discord.archive(thread := discord.start_thread("a"))
    await scene.bot.start()
    thread.archived = False
    discord.faults.refuse(f"GET /channels/{thread.id}", 503, times=ALWAYS)
    discord.mention("Cut short", thread, age=300)
    discord.mention("Newer")
    await scene.drain()
    await scene.bot.stop()

    await scene.bot.start()
    assert await discord.wait_for_post(channel=thread)


async def test_talk_from_before_a_thread_was_bound_is_not_answered(scene):
    discord, thread = scene.discord, scene.discord.start_thread("a")
    await scene.bot.start()
    await discord.slash("subagents spawn", task="Look", label="scout")
    await scene.drain()
    await scene.bot.stop()
    discord.say("Among ourselves", thread)
    discord.mention("Still there?", thread)
    discord.faults.hold(HISTORY, gate := asyncio.Event(), channel=thread)
    await scene.bot.start()
    await discord.slash("focus", thread, target="1")
    await scene.eventually(lambda: scene.bot.services.bound_since)
    gate.set()

    request = await request_with(scene, "Still there?")
    assert "): Among ourselves\n</data>" in request.latest


async def test_a_session_that_cannot_be_resumed_is_caught_up_on_without_a_restart(scene):
    await scene.bot.start()
    await scene.drain()
    async with scene.discord.gateway.outage(resumable=False):
        scene.discord.mention("Hi")

    assert await scene.discord.wait_for_post("OK.", within=20)
    assert scene.discord.gateway.identifies == 2


async def test_catching_up_during_a_slow_recovery_does_not_revive_an_overdue_binding(scene, monkeypatch):
    discord, recover = scene.discord, recovery.recover
    await scene.bot.start()
    thread = await bound(scene)
    await scene.bot.stop()
    discord.say("One more thing", thread, age=-0.01)
    await scene.bot.skip(25 * 3600)

    def slow_recover(*arguments):
        time.sleep(0.5)  # on the writer's thread, as a slow disk would
        recover(*arguments)

    monkeypatch.setattr(recovery, "recover", slow_recover)
    await scene.bot.start()
    await discord.wait_for_post("missed a message", thread)
    await scene.drain()

    assert len(discord.posts("no longer go to")) == 1


async def test_a_question_in_a_thread_that_was_archived_during_a_long_gap_is_told_as_missed(scene):
    discord = scene.discord
    await scene.bot.skip(-3 * 3600)
    await run_once(scene)
    await scene.bot.skip(3 * 3600)
    discord.mention("Anyone?", thread := discord.start_thread("a"), age=7200)
    discord.archive(thread)

    await scene.bot.start()
    assert await discord.wait_for_post("missed a message", thread)


async def test_a_message_that_the_store_refused_is_answered_once_it_is_mended(scene, monkeypatch):
    accept = inbox.accept

    def fail_once(*_):
        monkeypatch.setattr(inbox, "accept", accept)
        raise StoreError("The store cannot be written.")

    await scene.bot.start()
    monkeypatch.setattr(inbox, "accept", fail_once)
    scene.discord.mention("Hello")
    await scene.discord.wait_for_post("OK.")
    await scene.drain()

    assert len(scene.discord.posts("OK.")) == 1


async def test_a_request_whose_caller_has_gone_runs_to_its_end_and_fails_unheard(caplog):
    begun, go_on, ended = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def request():
        begun.set()
        await go_on.wait()
        ended.set()
        raise OSError("The connection was closed")

    caller = asyncio.create_task(reading.uncut(request()))
    await begun.wait()
    caller.cancel()
    await asyncio.wait([caller])
    go_on.set()
    await ended.wait()
    del caller
    gc.collect()

    assert "The connection was closed" not in caplog.text


async def test_the_first_dm_of_a_listed_person_is_answered_and_their_dm_is_opened_once(scene):
    discord = scene.discord
    listed = [str(it) for it in (404, discord.owner.id, discord.member.id)]
    await run_once(scene, {"channels": {"discord": {"allowFrom": listed}}})
    for person in (discord.owner, discord.member, discord.stranger):
        discord.say_in_dm("Missed", by=person)
    await scene.bot.start()
    await discord.wait_for_posts(2)
    await scene.drain()
    await scene.bot.stop()
    discord.say_in_dm("Again", by=discord.member)
    await scene.bot.start()
    await discord.wait_for_posts(3)

    assert not discord.posts(channel=discord.dm(discord.stranger))
    assert len(discord.calls("POST /users/@me/channels", containing=str(discord.member.id))) == 1


async def test_known_news_and_recent_dms_do_not_wait_for_old_dms(scene, monkeypatch):
    discord = scene.discord
    await scene.bot.start({"channels": {"discord": {"dmPolicy": "open", "allowFrom": ["*"]}}})
    for number in range(300):
        route = Route.direct("discord", "default", str(discord.dm(discord.add_user(f"u{number}")).id))
        scene.bot.services.store.write(direct_channels.remember, route.place, route.encode())
    dm = discord.say_in_dm("Hello", by=discord.member).channel
    await scene.drain()
    await scene.bot.stop()
    discord.say_in_dm("Missed", by=discord.member)
    discord.mention("Missed")
    monkeypatch.setattr(reading, "REQUEST_SECONDS", 0.05)
    await scene.bot.start()
    await discord.wait_for_posts(2, channel=dm)
    await discord.wait_for_post(channel=discord.general)

    assert len(discord.calls(HISTORY)) < 150
