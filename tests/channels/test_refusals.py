"""No single post holds up a channel, and nothing that Discord refuses goes unmentioned."""

import asyncio
from types import SimpleNamespace

import discord as discord_py
import pytest

from bot.channels.discord import refusals, uploads
from bot.core.channel import MessageRefused, TemporaryFailure, Undeliverable
from bot.runtime import pacing, receipts, sender
from bot.sessions import posts
from storage import outbox, runs
from tests.harness import ALWAYS, CREATE_THREAD, DELETE, EDIT, SEND, say, spawn
from tests.harness.acting import ask, hold, slash
from tests.harness.progress import delegate, halting, hurry
from tests.threads.acting import TASK, bound, places_of, reaches_child

LINK, AUTOMOD, BLOCKED_NAME = 240000, 200000, 200001
NOTICE, TOLD = "I could not post a message here", "was refused and not posted"


@pytest.fixture
def discord(scene, monkeypatch):
    hurry(monkeypatch)
    scene.model.script(TASK, say("Two flights"))
    scene.bot.workspace.mkdir(parents=True, exist_ok=True)
    (scene.bot.workspace / "chart.txt").write_text("Figures")
    return scene.discord


def block(discord, words, code=LINK, routes=(SEND, EDIT)):
    return [discord.faults.refuse(it, 400, code=code, containing=words, times=ALWAYS) for it in routes]


async def answered(scene, text, channel=None):
    await ask(scene, say(text), channel=channel)
    await scene.bot.settle()


async def next_prompt(scene, channel=None):
    return (await ask(scene, say("NO_REPLY"), channel=channel)).text


def texts(discord, channel=None):
    return [post.text for post in discord.replies(channel=channel)]


@pytest.mark.parametrize(
    ("status", "code", "meaning"),
    [
        *((*it, TemporaryFailure) for it in [(503, 0), (403, 0), (429, 0), (400, 20016), (400, 40003)]),
        *((*it, MessageRefused) for it in [(400, 0), (413, 0), (400, 50035), (403, LINK), (403, 999999)]),
        *((*it, Undeliverable) for it in [(404, 10003), (403, 50013), (403, 50007), (403, 160005)]),
        (403, 50278, Undeliverable),
    ],
)
def test_each_error_may_pass_or_is_about_the_message_or_about_the_place(status, code, meaning):
    error = discord_py.HTTPException(SimpleNamespace(status=status, reason=""), {"code": code})

    assert type(refusals.classify(error, "send_messages")) is meaning


async def test_each_blocked_answer_is_owned_up_to_and_the_model_is_told_once(scene, discord):
    block(discord, "bad.example")
    await scene.bot.start()
    for _ in range(2):
        await answered(scene, "See https://bad.example")

    assert [NOTICE in it and "link" in it for it in texts(discord)] == [True, True]
    assert (await next_prompt(scene)).count(TOLD) == 2


async def test_a_blocked_part_gives_way_to_a_notice_and_its_file_stays(scene, discord):
    block(discord, "bbb", AUTOMOD)
    await scene.bot.start({"channels": {"discord": {"textChunkLimit": 100}}})
    await answered(scene, "\n\n".join(letter * 80 for letter in "abcb") + "\nMEDIA:chart.txt")

    first, second, third, last = discord.posts()
    assert (first.text, third.text) == ("a" * 80, "c" * 80)
    assert "AutoMod" in second.text
    assert (last.text, [it.filename for it in last.attachments]) == (second.text, ["chart.txt"])


async def test_a_draft_whose_end_is_blocked_leaves_only_the_notice(scene, discord):
    block(discord, "bad.example")
    await scene.bot.start()
    await ask(scene, step := halting("It is phishing. ", "https://bad.example"))
    await discord.wait_for_post("phishing")
    step.midway.set()
    await scene.bot.settle()

    assert [NOTICE in it for it in texts(discord)] == [True]


async def test_a_blocked_answer_keeps_the_binding_and_the_sub_agent_is_told(scene, discord):
    await scene.bot.start()
    thread = await bound(scene)
    block(discord, "bad.example")
    await answered(scene, "See https://bad.example", thread)

    assert places_of(scene, NOTICE) == [thread]
    assert await reaches_child(scene, thread)
    assert TOLD in scene.model.requests[-1].text


async def test_a_blocked_result_counts_as_failed_and_can_be_retried(scene, discord):
    faults = block(discord, "Two flights", AUTOMOD)
    await scene.bot.start()
    await slash(scene, "subagents spawn", task=TASK)
    await scene.bot.settle()
    info = await (await discord.slash("subagents info", target="1")).reply()
    assert "AutoMod" in info.text
    for fault in faults:
        fault.lift()
    await (await discord.click(info, "Retry")).reply()

    assert await discord.wait_for_post("Two flights", discord.general)


async def test_a_place_that_refuses_the_notice_too_is_reported_by_dm(scene, discord):
    discord.faults.refuse(SEND, 403, code=999999, channel=discord.general, times=ALWAYS)
    await scene.bot.start()
    await answered(scene, "Hello")

    assert len(discord.calls(SEND, discord.general)) == 2
    assert discord.posts("error 999999", discord.dm(discord.owner))


async def test_a_blocked_card_keeps_its_buttons_until_its_tasks_end(scene, discord):
    block(discord, "forbidden", AUTOMOD)
    gate = hold(scene, "Dig", "NO_REPLY")
    await scene.bot.start()
    await delegate(scene, spawn("Dig", label="forbidden"))
    card = await discord.wait_for_post("AutoMod")
    assert "Stop" in card.buttons
    gate.set()

    await discord.until(lambda: "Stop" not in card.buttons)


@pytest.mark.parametrize(("status", "code"), [(403, 400001), (400, 20009), (400, 50035), (400, AUTOMOD)])
async def test_the_text_arrives_without_a_refused_file_and_the_model_is_told(scene, discord, status, code):
    discord.faults.refuse(SEND, status, code=code, containing='"filename"', times=ALWAYS)
    discord.faults.lose_response(SEND)  # so the note is read back from Discord
    await scene.bot.start()
    await answered(scene, "Here.\nMEDIA:chart.txt")

    (post,) = discord.posts()
    assert post.text.startswith("Here.\n-# 📎 I could not attach")
    assert "a file was not sent" in await next_prompt(scene)


async def test_an_upload_that_keeps_failing_is_left_out(scene, discord):
    discord.faults.refuse(SEND, 503, containing='"filename"', times=ALWAYS)
    await scene.bot.start()
    await ask(scene, say("Here.\nMEDIA:chart.txt"))
    await discord.until(lambda: len(discord.calls(SEND)) > 1)
    await scene.bot.skip(sender.UPLOAD_SECONDS + 1)

    assert "upload of `chart.txt` failed" in (await discord.wait_for_post("Here.")).text


async def test_a_long_reply_whose_upload_keeps_failing_goes_out_in_parts_and_keeps_its_turn(scene, discord):
    paragraphs = [f"Paragraph {number}. " + "word " * 200 + "end" for number in range(14)]
    discord.faults.refuse(SEND, 503, containing='"filename"', times=ALWAYS)
    await scene.bot.start()
    await ask(scene, say("\n\n".join(paragraphs)))
    await discord.until(lambda: len(discord.calls(SEND)) > 1)
    await ask(scene, say("Next"))
    await scene.bot.until(lambda tx: any("Next" in it.content for it in outbox.all_pending(tx)))
    await scene.bot.skip(sender.UPLOAD_SECONDS + 1)
    await discord.wait_for_post("Next")

    *parts, note, last = texts(discord)
    assert (parts, last) == (paragraphs, "Next")
    assert "upload of `reply.md` failed" in note


async def test_a_long_reply_that_cannot_be_a_file_still_pings(scene, discord):
    discord.set_permissions(discord.general, attach_files=False)
    gate = hold(scene, "Write", "word " * 4000)
    await scene.bot.start()
    discord.mention("Write")
    await scene.bot.until(runs.all_live)
    await scene.bot.skip(posts.LONG_WORK_SECONDS + 1)
    gate.set()

    assert (await discord.wait_for_post("Attach Files")).text.startswith(f"<@{discord.owner.id}>")
    assert discord.calls(SEND)[-1].body["allowed_mentions"]["users"]


async def test_a_message_that_a_proxy_keeps_refusing_gives_way_to_a_notice(scene, discord):
    discord.faults.refuse(SEND, 403, containing="passwd", times=ALWAYS)
    await scene.bot.start()
    await ask(scene, say("cat /etc/passwd"))
    await discord.until(lambda: len(discord.calls(SEND)) > 1)
    await scene.bot.skip(sender.UPLOAD_SECONDS + 1)

    assert NOTICE in (await discord.wait_for_post("proxy or firewall")).text


async def test_a_blocked_reply_to_a_message_is_tried_only_once(scene, discord):
    block(discord, "forbidden", AUTOMOD)
    await scene.bot.start({"channels": {"discord": {"replyToMode": "all"}}})
    await answered(scene, "A forbidden word")

    assert ["forbidden" in it.body["content"] for it in discord.calls(SEND)] == [True, False]


async def test_a_file_is_uploaded_whatever_its_name(scene, discord):
    names = {"a\x1bb.txt": "a_b.txt", 'a"b\\c.txt': "a_b_c.txt", "отчёт 報告.txt": "отчёт 報告.txt"}
    for name in names:
        (scene.bot.workspace / name).write_text("x")
    await scene.bot.start()
    await answered(scene, "\n".join(f"MEDIA:{name}" for name in names))

    assert [it.filename for post in discord.posts() for it in post.attachments] == [*names.values()]
    assert uploads.upload_name("\udcff\n" + "x" * 999 + ".png").endswith("x.png")


@pytest.mark.parametrize("receipt_fails", [False, True])
async def test_a_bug_of_ours_holds_up_no_reply(scene, discord, monkeypatch, receipt_fails):
    with_notes = uploads.with_notes
    monkeypatch.setattr(
        uploads, "with_notes", lambda text, notes: with_notes(text, notes[1] if text == "Bug" else notes)
    )
    if receipt_fails:
        monkeypatch.setattr(receipts, "refused", None)
    await scene.bot.start()
    await answered(scene, "Bug")
    await answered(scene, "Next")

    assert texts(discord)[-1] == "Next"
    assert len(discord.posts(receipts.INTERNAL_ERROR)) == (not receipt_fails)


async def test_a_long_rate_limit_on_edits_holds_up_no_reply(scene, discord, monkeypatch):
    monkeypatch.setattr(sender, "EDIT_SECONDS", 0.05)
    monkeypatch.setattr(sender, "DRAIN_SECONDS", 0)
    discord.faults.refuse(EDIT, 429, retry_after=280, times=ALWAYS)
    discord.faults.hold(DELETE, deleting := asyncio.Event())
    await scene.bot.start()
    await ask(scene, step := halting("First half. ", "Second half."))
    await discord.wait_for_post("First")
    step.midway.set()
    await discord.wait_for_post("Second")
    await ask(scene, say("Next"))
    await discord.wait_for_post("Next")
    deleting.set()
    await scene.bot.settle()

    assert texts(discord) == ["First half. Second half.", "Next"]


async def test_a_card_whose_edit_waits_holds_up_no_draft(scene, discord, monkeypatch):
    monkeypatch.setattr(pacing, "SLOW_WRITE_SECONDS", 0.05)
    discord.faults.refuse(EDIT, 429, retry_after=280, times=ALWAYS)
    gate = hold(scene, "Dig", "NO_REPLY")
    await scene.bot.start()
    await delegate(scene, spawn("Dig"))
    await discord.wait_for_post("Dig")
    gate.set()
    await discord.wait_for_call(EDIT)
    await ask(scene, halting("First half. ", "Second half."))

    assert await discord.wait_for_post("First half")


async def test_a_thread_that_is_slow_to_open_holds_up_no_reply(scene, discord):
    discord.faults.hold(CREATE_THREAD, gate := asyncio.Event())
    await scene.bot.start()
    await slash(scene, "subagents spawn", task=TASK, thread=True)
    await discord.wait_for_call(CREATE_THREAD)
    await ask(scene, say("Meanwhile"))
    await discord.wait_for_post("Meanwhile")
    gate.set()

    assert (await discord.wait_for_post("Two flights")).channel.parent is discord.general


@pytest.mark.parametrize("opened_by", ["spawn", "autoThread"])
async def test_after_a_long_rate_limit_on_threads_the_answer_comes_in_the_channel(
    scene, discord, monkeypatch, opened_by
):
    monkeypatch.setattr(sender, "THREAD_SECONDS", 0.05)
    discord.faults.refuse(CREATE_THREAD, 429, retry_after=280, times=ALWAYS)
    guilds = {str(discord.guild_id): {"autoThread": opened_by == "autoThread"}}
    await scene.bot.start({"channels": {"discord": {"guilds": guilds}}})
    if opened_by == "spawn":
        await slash(scene, "subagents spawn", task=TASK, thread=True)
    else:
        await ask(scene, say("Two flights"))
    await discord.wait_for_post("Two flights", discord.general)
    await scene.bot.settle()

    assert places_of(scene, "limiting new threads") == [discord.general]
    assert not discord.posts("🧵")


async def test_a_thread_whose_answer_is_overdue_is_found(scene, discord, monkeypatch):
    monkeypatch.setattr(sender, "THREAD_SECONDS", 0.3)
    discord.faults.after(CREATE_THREAD, (gate := asyncio.Event()).wait)
    await scene.bot.start()
    thread = await bound(scene)
    gate.set()

    assert places_of(scene, "Two flights") == [thread]


@pytest.mark.parametrize(
    ("route", "code", "in_forum"),
    [(CREATE_THREAD, BLOCKED_NAME, False), (SEND, AUTOMOD, False), (CREATE_THREAD, AUTOMOD, True)],
)
async def test_a_thread_whose_name_is_blocked_gets_a_plain_one(scene, discord, route, code, in_forum):
    here = discord.start_thread("trip", discord.add_forum("ideas")) if in_forum else None
    block(discord, "forbidden", code, [route])
    await scene.bot.start()
    await slash(scene, "subagents spawn", here, task=TASK, label="forbidden", thread=True)
    await scene.bot.settle()

    assert places_of(scene, "Two flights") == discord.threads("Conversation") != []
    assert len(discord.posts("could not have the name")) == 1
    assert "name was refused" in await next_prompt(scene, here)


async def test_a_forum_gets_a_post_for_each_spawn_of_one_name_with_a_tag_that_anyone_may_set(scene, discord):
    forum = discord.add_forum("ideas")
    tags = [
        {"id": str(n), "name": "tag", "moderated": n == 1, "emoji_id": None, "emoji_name": None}
        for n in (1, 2)
    ]
    payload = forum.payload() | {"flags": 16, "available_tags": tags}
    forum.payload = lambda: payload
    here = discord.start_thread("trip", forum)
    discord.faults.refuse(CREATE_THREAD, 503, skip=1)
    await scene.bot.start()
    for _ in range(2):
        await slash(scene, "subagents spawn", here, task=TASK, thread=True)
        await scene.bot.settle()

    assert places_of(scene, "Two flights") == discord.threads(TASK)
    assert len(discord.threads(TASK)) == 2
    assert {tuple(it.body["applied_tags"]) for it in discord.calls(CREATE_THREAD)} == {("2",)}
