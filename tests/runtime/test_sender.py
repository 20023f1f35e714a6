"""Every post arrives once, whatever Discord does to the attempts."""

import asyncio

import pytest

from bot.runtime import sender
from storage import outbox
from storage.errors import StoreError
from tests.harness import ALWAYS, DELETE, HISTORY, SEND, say, spawn

DAY = 24 * 3600


@pytest.fixture
async def discord(scene, monkeypatch):
    monkeypatch.setattr(sender, "FIRST_PAUSE", 0.01)
    monkeypatch.setattr(sender, "LONGEST_PAUSE", 0.05)  # or any delay would be doubled and doubled again
    scene.model.fallback = say("Hello")
    await scene.bot.start({"channels": {"discord": {"textChunkLimit": 100}}})
    return scene.discord


async def ask(scene, channel=None, text="Hi"):
    scene.discord.mention(text, channel)
    await scene.model.wait_for_input(text)
    await scene.bot.settle()


def texts(discord, channel=None):
    return [post.text for post in discord.posts(channel=channel)]


@pytest.mark.parametrize("nonce_window", [180, 0], ids=["nonce remembered", "nonce forgotten"])
async def test_a_lost_response_doubles_nothing(scene, discord, nonce_window):
    discord.nonce_window = nonce_window
    discord.faults.lose_response(SEND)
    await ask(scene)

    assert texts(discord) == ["Hello"]


async def test_the_copy_is_found_behind_pages_of_other_messages(scene, discord):
    discord.nonce_window = 0
    for _ in range(150):
        discord.say("Hello", by=discord.stranger)
    discord.faults.lose_response(SEND)
    discord.faults.refuse(HISTORY, 503)
    await ask(scene)

    assert texts(discord) == ["Hello"]


async def test_the_same_text_from_before_or_from_a_person_is_not_taken_for_the_copy(scene, discord):
    await ask(scene)
    discord.say("Hello")
    discord.faults.refuse(SEND, 503)
    await ask(scene, text="Again")

    assert texts(discord) == ["Hello", "Hello"]


async def test_without_read_message_history_the_nonce_still_guards(scene, discord):
    discord.set_permissions(discord.general, read_message_history=False)
    discord.faults.lose_response(SEND)
    await ask(scene)

    first, second = discord.calls(SEND)
    assert first.body["nonce"] == second.body["nonce"]
    assert texts(discord) == ["Hello"]


async def test_a_first_copy_that_somebody_deleted_counts_as_delivered(scene, discord):
    discord.faults.lose_response(SEND)
    discord.faults.hold(HISTORY, gate := asyncio.Event())
    discord.mention("Hi")
    discord.delete_message(await discord.wait_for_post("Hello"))
    gate.set()
    await scene.bot.settle()

    assert texts(discord) == []
    assert [call.status for call in discord.calls(SEND)][1:] == [404]


@pytest.mark.parametrize("status", [503, 429, 408])
async def test_when_part_two_fails_the_parts_still_come_once_and_in_order(scene, discord, status):
    parts = [letter * 80 for letter in "aab"]
    scene.model.fallback = say("\n\n".join(parts))
    discord.faults.refuse(SEND, status, skip=1, times=2)
    await ask(scene)

    assert texts(discord) == parts


async def test_a_stuck_channel_holds_up_no_other(scene, discord):
    other = discord.add_text_channel("other")
    stuck = discord.faults.refuse(SEND, 503, channel=discord.general, times=ALWAYS)
    discord.mention("Hi")
    await discord.wait_for_call(SEND)
    discord.mention("Hi", other)
    await discord.wait_for_post("Hello", other)
    assert texts(discord, discord.general) == []

    stuck.lift()
    await scene.bot.settle()
    assert texts(discord, discord.general) == ["Hello"]


@pytest.mark.parametrize(("private", "in_parent"), [(False, ["Hello"]), (True, [])])
@pytest.mark.parametrize("fate", ["deleted", "locked"])
async def test_only_a_public_thread_falls_back_to_its_channel(scene, discord, fate, private, in_parent):
    thread = discord.start_thread("topic", private=private)
    scene.model.fallback = say("Hello", gate=(gate := asyncio.Event()))
    discord.mention("Hi", thread)
    await scene.model.wait_for_input("Hi")
    discord.delete_channel(thread) if fate == "deleted" else discord.archive(thread, locked=True)
    gate.set()
    await scene.bot.settle()

    assert texts(discord, discord.general) == in_parent
    assert [post.text for post in discord.posts("Hello")] == in_parent
    assert bool(texts(discord, discord.dm(discord.owner))) == private


async def test_a_refusal_is_not_repeated_and_the_log_names_the_permission(scene, discord, logged):
    discord.set_permissions(discord.general, send_messages=False)
    await ask(scene)

    assert len(discord.calls(SEND, discord.general)) == 1
    assert any("**Send Messages** permission" in line for line in logged)


async def test_a_post_is_tried_for_a_day_and_then_makes_way(scene, discord):
    scene.model.script("Plan", spawn("Look"), say("NO_REPLY"))
    scene.model.script("Look", say("Found"))
    outage = discord.faults.refuse(SEND, 503, channel=discord.general, times=ALWAYS)
    discord.mention("Plan")
    await discord.until(lambda: len(discord.calls(SEND)) > 1)
    await scene.bot.skip(DAY - 60)
    tries = len(discord.calls(SEND))
    await discord.until(lambda: len(discord.calls(SEND)) > tries + 1)

    await scene.bot.skip(120)
    await scene.bot.settle()
    outage.lift()
    await ask(scene)

    assert texts(discord, discord.general) == ["Hello"]
    assert "Retry" in discord.posts(channel=discord.dm(discord.owner))[-1].buttons
    info = await (await discord.slash("subagents info", target="1")).reply()
    assert "could not be sent for 24 hours" in info.text


async def fail_for_long(scene, text):
    """Waits until the post has failed, and lets enough time pass for it to be suspected."""
    await scene.bot.until(lambda tx: any(text in it.content and it.doubtful for it in outbox.all_pending(tx)))
    await scene.bot.skip(sender.UPLOAD_SECONDS + 1)


async def test_a_result_that_alone_meets_server_errors_makes_way_and_can_be_retried(scene, discord):
    scene.model.script("Plan", spawn("Look"), say("NO_REPLY"))
    scene.model.script("Look", say("Found"))
    fault = discord.faults.refuse(SEND, 503, containing="Found", times=ALWAYS)
    discord.mention("Plan")
    await fail_for_long(scene, "Found")
    await ask(scene)

    notice, reply = texts(discord)
    assert ("although it takes other messages" in notice, reply) == (True, "Hello")
    fault.lift()
    info = await (await discord.slash("subagents info", target="1")).reply()
    await (await discord.click(info, "Retry")).reply()
    await scene.bot.settle()
    assert len(discord.posts("Found", discord.general)) == 1


@pytest.mark.parametrize("failing", [SEND, HISTORY])
async def test_a_long_outage_is_not_blamed_on_the_post(scene, discord, failing):
    scene.model.fallback = say("Hello", gate=(gate := asyncio.Event()))
    discord.mention("Hi")
    await scene.model.wait_for_input("Hi")
    discord.faults.refuse(SEND, 503)
    outage = discord.faults.refuse(failing, 503, times=ALWAYS)
    gate.set()
    await fail_for_long(scene, "Hello")
    enough = outage.hits + 4 * sender.PROBES
    await discord.until(lambda: outage.hits > enough)
    outage.lift()
    await scene.bot.settle()

    assert texts(discord) == ["Hello"]


async def test_a_post_that_arrives_with_its_last_error_is_not_refused(scene, discord):
    discord.nonce_window = 0
    discord.faults.after(DELETE, lambda: (fault.lift(), discord.faults.fail_after(SEND, 503)), skip=1)
    fault = discord.faults.refuse(SEND, 503, containing="Hello", times=ALWAYS)
    discord.mention("Hi")
    await fail_for_long(scene, "Hello")
    await scene.bot.settle()

    assert texts(discord) == ["Hello"]


async def test_a_channel_goes_on_once_a_store_that_refused_a_receipt_is_mended(scene, discord, monkeypatch):
    refusals = []

    def refuse(*_):
        refusals.append(True)
        raise StoreError("The store is damaged.")

    discord.nonce_window = 0
    with monkeypatch.context() as damaged:
        damaged.setattr(outbox, "confirm", refuse)
        damaged.setattr(outbox, "note_fault", refuse)
        discord.mention("Hi")
        await scene.bot.until(lambda tx: len(refusals) > 1)
    await ask(scene, text="Again")

    assert texts(discord) == ["Hello", "Hello"]


async def test_what_could_not_be_sent_before_a_stop_is_sent_after_it(scene, discord):
    discord.faults.refuse(SEND, 503, times=ALWAYS)
    discord.mention("Hi")
    await discord.wait_for_call(SEND)
    await scene.bot.stop()
    discord.faults.clear()
    await scene.bot.start()
    await scene.bot.settle()

    assert texts(discord) == ["Hello"]
