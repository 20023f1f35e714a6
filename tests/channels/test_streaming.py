"""A slow reply is one message that grows, and that the finished reply takes over."""

import asyncio
from dataclasses import replace

import pytest

from bot.channels import streaming
from bot.core.routes import Route
from storage import runs
from tests.harness import ALWAYS, DELETE, EDIT, SEND, attempts, call, say, spawn, together
from tests.harness.acting import hold, slash, subagent_defaults
from tests.harness.progress import Typing, halting, hurry

WHOLE = "First half. Second half."


@pytest.fixture(autouse=True)
def _hurried(request, monkeypatch):
    if "scene" in request.fixturenames:
        hurry(monkeypatch)


@pytest.fixture
def reply():
    return halting("First half. ", "Second half.")


async def begin(scene, *steps, config=None, channel=None):
    """Ask, and return the draft."""
    scene.model.script("Tell me", *steps)
    await scene.bot.start(config)
    scene.discord.mention("Tell me", channel)
    return await scene.discord.wait_for_post()


async def finish(scene, step, channel=None):
    """Let the reply end, and return what people are left with."""
    step.midway.set()
    await scene.bot.settle()
    return [post.text for post in scene.discord.posts(channel=channel)]


async def test_a_draft_is_a_discord_reply_since_an_edit_cannot_make_it_one(scene, reply):
    draft = await begin(scene, reply, config={"channels": {"discord": {"replyToMode": "first"}}})

    assert await finish(scene, reply) == [WHOLE]
    assert "Tell me" in draft.reply_to.content


async def test_a_slow_reply_is_one_message_that_grows_and_pings_nobody(scene):
    text = f"@everyone {scene.discord.member.mention} " + "word " * 40 + "end"
    step = say(text, chunks=20, seconds=0.4, midway=asyncio.Event())
    draft = await begin(scene, step)
    await scene.discord.until(lambda: draft.text.count("word") > 10)

    assert await finish(scene, step) == [text]
    assert len(scene.discord.calls(SEND)) == 1
    assert all(text.startswith(version) for version in draft.versions)
    assert not draft.pinged


async def test_a_draft_does_not_give_a_spoiler_away(scene):
    draft = await begin(scene, step := halting("It was ||the butler ", "after all||."))

    assert draft.text == "It was ||the butler||"
    assert await finish(scene, step) == ["It was ||the butler after all||."]


async def test_a_quick_reply_is_simply_sent(scene, monkeypatch):
    monkeypatch.setattr(streaming, "FIRST_PAUSE", 30)
    post = await begin(scene, say(WHOLE, chunks=5, seconds=0.1))
    await scene.bot.settle()

    assert post.versions == [WHOLE]


@pytest.mark.parametrize(("mode", "streams"), [("off", False), ("block", True)])
async def test_only_off_turns_streaming_off(scene, reply, mode, streams):
    config = {"channels": {"discord": {"streaming": {"mode": mode}}}}
    post = await begin(scene, reply if streams else say(WHOLE, chunks=8, seconds=0.4), config=config)

    assert await finish(scene, reply) == [WHOLE]
    assert (post.versions != [WHOLE]) == streams


async def test_an_edit_on_its_way_does_not_land_after_the_final_text(scene, reply):
    discord, lands = scene.discord, asyncio.Event()
    # Until it has seen one edit answered, discord.py itself makes them one at a time.
    await begin(scene, reply)
    await finish(scene, reply)
    discord.faults.hold(EDIT, lands)
    text = "word " * 40 + "end"
    scene.model.script("Again", again := say(text, chunks=20, seconds=0.4, midway=asyncio.Event()))
    discord.mention("Again")
    await discord.wait_for_post("word")
    again.midway.set()
    await discord.wait_for_call(EDIT, containing="word")
    await scene.bot.until(lambda tx: not runs.all_live(tx))
    await slash(scene, "status")
    lands.set()
    await scene.bot.settle()
    await discord.until(lambda: all(edit.status for edit in discord.calls(EDIT)))

    assert [post.text for post in discord.posts()] == [WHOLE, text]


async def test_a_stop_deletes_the_draft(scene, reply):
    draft = await begin(scene, reply)
    await slash(scene, "stop")
    await scene.bot.settle()

    assert draft.deleted


@pytest.mark.parametrize(("again", "left"), [("Afresh.", ["Afresh."]), ("NO_REPLY", [])])
async def test_after_a_dropped_stream_the_retry_replaces_the_draft_or_deletes_it(scene, reply, again, left):
    await begin(scene, attempts(replace(reply, cut=True), say(again)))

    assert await finish(scene, reply) == left
    assert len(scene.discord.calls(SEND)) == 1


async def test_text_before_a_tool_call_stays_and_the_next_text_has_its_own_message(scene, reply):
    looking = together(say("Let me look. " * 2), call("agents_list"), midway=asyncio.Event())
    await begin(scene, looking, reply)
    looking.midway.set()
    await scene.discord.wait_for_post("First half")

    assert await finish(scene, reply) == ["Let me look. Let me look.", WHOLE]


async def test_a_draft_that_somebody_deletes_is_left_alone_and_the_reply_still_comes(scene):
    step = say("word " * 40 + "end", chunks=20, seconds=0.4, midway=asyncio.Event())
    deletion = scene.discord.faults.after(SEND, lambda: scene.discord.delete_message(*scene.discord.posts()))
    scene.model.script("Tell me", step)
    await scene.bot.start()
    scene.discord.mention("Tell me")
    await scene.discord.until(lambda: deletion.hits)

    assert await finish(scene, step) == [step.text]
    assert len(scene.discord.calls(EDIT)) <= 2


async def test_a_draft_that_cannot_be_edited_is_not_doubled_by_a_lost_response(scene, reply):
    thread = scene.discord.start_thread("topic")
    await begin(scene, reply, channel=thread)
    scene.discord.archive(thread)
    scene.discord.faults.lose_response(SEND)

    assert await finish(scene, reply) == [WHOLE]


async def test_a_long_reply_goes_on_from_its_draft(scene):
    parts = [f"{letter} " * 700 + "end" for letter in "abc"]
    step = halting("\n\n".join(parts[:2]), "\n\n" + parts[2])
    draft = await begin(scene, step)

    assert await finish(scene, step) == parts
    assert not draft.deleted


async def test_a_reply_that_goes_out_as_a_file_is_never_shown_beside_its_draft(scene):
    step = halting("Intro. ", "word " * 3000)
    draft = await begin(scene, step)
    seen = []
    scene.discord.faults.after(SEND, lambda: seen.extend(scene.discord.posts()))
    await finish(scene, step)

    assert [list(post.files) for post in seen] == [["reply.md"]]
    assert draft.deleted


async def test_a_sub_agent_streams_in_its_thread_and_nowhere_else(scene, reply):
    scene.model.script("Look", reply)
    await begin(scene, spawn("Look", thread=True), say("NO_REPLY"))
    thread = await scene.discord.wait_for_thread()
    draft = await scene.discord.wait_for_post("First half", thread)
    await finish(scene, reply)

    assert scene.discord.posts("First half") == [draft]
    assert draft.text == WHOLE


async def test_a_result_streams_where_it_is_announced(scene, reply):
    reports = scene.discord.add_text_channel("reports")
    found = hold(scene, "Look")
    scene.model.on_results = reply
    await begin(scene, spawn("Look"), say("Started."), config=subagent_defaults(announceTo=str(reports.id)))
    await scene.discord.wait_for_post("Started.")
    found.set()
    draft = await scene.discord.wait_for_post("First half")
    await finish(scene, reply)

    assert (draft.channel, scene.discord.posts("First half")) == (reports, [draft])
    assert draft.text.startswith(WHOLE)


@pytest.mark.parametrize(
    ("first", "rest"),
    [
        ("<think>Hidden thoughts ", "go on.</think>"),
        ("<thi", "nk>Hidden</think>"),
        ("sk-Hidden3x9", "Zq81Lm0Pa7Rt5Vw2Yb6 "),
        ("Hidden horse ", "battery staple "),
        ("Hiddenä", "ß-1234567 "),
        ("MEDIA: Hidden ", "file.png\n"),
        ("MEDIA: ", "chart.png\n"),
        ("- **MEDIA:** my ", "chart.png\n"),
        ("[[ reply_to: ", "1 ]]"),
        ('[TOOL_CALLS]read[ARGS]{"path": ', '"a"}'),
    ],
)
async def test_what_is_not_for_readers_never_flashes_by(scene, first, rest):
    keys = {"spaced": "Hidden horse battery staple", "accented": "Hiddenäß-1234567"}
    base = scene.bot.config["models"]["providers"]["scripted"]
    providers = {name: base | {"apiKey": key} for name, key in keys.items()}
    draft = await begin(scene, halting(f"Here:\n{first}", rest), config={"models": {"providers": providers}})

    assert draft.versions == ["Here:"]


@pytest.mark.parametrize("text", ["NO_REPLY \n\n\n\n\n\n", "<think>Is it for me?</think> ANNOUNCE_SKIP\n\n"])
async def test_silence_never_flashes_by(scene, text):
    scene.model.script("Tell me", say(text, chunks=len(text), seconds=0.2))
    await scene.bot.start()
    scene.discord.mention("Tell me")
    await scene.drain()

    assert not scene.discord.calls(SEND)


@pytest.mark.parametrize(
    ("written", "answer"),
    [
        *((it, "") for it in ("“NO_REPLY” ", "- **NO_REPLY**. ", "```\nHEARTBEAT_OK\n``` ", "1. no_reply ")),
        ("<think>Hm, a b</think><final>NO_REPLY</final> ", ""),
        ("[[ reply_to: 12 ]] <final>It is 4.</final> ", "It is 4."),
        ("**HEARTBEAT_OK**\nIt is 4. ", "It is 4."),
        ("It is 4.\n\nNO_REPLY ", "It is 4."),
        ("It is 4.\n<think>\nIs it so?\n</think>\n", "It is 4."),
        ("模型先输出<think>标签，然后回答。", "模型先输出<think>标签，然后回答。"),
    ],
)
async def test_every_draft_is_a_start_of_the_answer(scene, written, answer):
    await scene.bot.start()
    config, route = scene.bot.services.config, Route.direct("discord", "default", "1")
    drafts = [streaming.preview(config, route, written[:end])[0] for end in range(len(written) + 1)]

    assert [draft for draft in drafts if not answer.startswith(draft)] == []
    assert drafts[-1] == answer


async def test_the_text_is_not_gone_through_again_for_each_chunk(scene, monkeypatch):
    monkeypatch.setattr(streaming, "FIRST_PAUSE", 0.1)
    swept, sanitise = [], streaming.sanitise
    monkeypatch.setattr(streaming, "sanitise", lambda *it, **how: swept.append(1) or sanitise(*it, **how))
    await begin(scene, halting("<think>" + "hm " * 300 + "</think>Well, ", "yes.", chunks=400, seconds=0.2))

    assert 0 < len(swept) < 50


async def test_typing_gives_way_to_a_draft_since_an_edit_would_not_clear_it(scene, reply, monkeypatch):
    typing = Typing(scene, monkeypatch)
    discord, never = scene.discord, say("Never", gate=asyncio.Event())
    await begin(scene, replace(reply, calls=call("agents_list").calls, chunks=1), never)

    assert not await typing.goes_on_in(discord.general)

    reply.midway.set()
    await discord.until(lambda: discord.general.id in typing.asked_for)


async def test_a_draft_whose_deletion_fails_is_deleted_later(scene, reply):
    draft = await begin(scene, reply)
    scene.discord.faults.refuse(DELETE, 503, times=ALWAYS)
    await slash(scene, "stop")
    await scene.discord.wait_for_call(DELETE)
    await scene.bot.stop()
    scene.discord.faults.clear()
    await scene.bot.start()
    await scene.bot.settle()

    assert draft.deleted


@pytest.mark.proof
async def test_after_a_crash_just_as_the_draft_is_posted_the_final_text_replaces_it(world, reply):
    discord = world.discord
    discord.nonce_window = 0
    discord.faults.after(SEND, world.bot.kill)
    draft = await begin(world, attempts(reply, say("After the crash.")))
    await world.bot.wait_for_exit()
    await world.bot.restart()
    await discord.wait_for_post("After the crash.")

    assert discord.posts() == [draft]


@pytest.mark.proof
async def test_after_a_crash_just_as_the_final_text_lands_it_is_not_posted_again(world, reply):
    discord = world.discord
    draft = await begin(world, reply)
    discord.faults.after(EDIT, world.bot.kill, containing=WHOLE)
    reply.midway.set()
    await world.bot.wait_for_exit()
    await world.bot.restart()
    discord.mention("Hi")
    after = await discord.wait_for_post("OK.")

    assert (discord.posts(), draft.text) == ([draft, after], WHOLE)


async def test_a_model_that_has_thought_without_an_opening_tag_is_not_shown_thinking(scene):
    await begin(scene, say("Musing</think>Hello"))
    await scene.bot.settle()
    scene.model.script("Go on", say("Secret " * 20 + "</think>Fine", chunks=10, seconds=0.1))
    scene.discord.mention("Go on")
    post = await scene.discord.wait_for_post("Fine")

    assert "Secret" not in str(post.versions)
